"""Cost, latency and memory, with both contenders on one broker in one run."""

import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.kafka.contender import PARTITIONS, Contender
from benchmarks.kafka.usage import resident_mb
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import Broker
from tests.support.needs import ROOT

_BACKLOG = 40_000
_RATE = 1000
_LATENCY_ROUNDS, _LATENCY_SECONDS = 3, 8


def measure(model: Path, raws: list[bytes]) -> dict[str, float]:
    """The daemon has its default settings. Start-up is over before anything is measured."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(folder / "kafka"))
        daemon, peer = Contender(broker, raws), Contender(broker, raws)
        config = write_config(
            folder,
            model=model.absolute(),
            kafka={"bootstrap_servers": broker.address, "group_id": daemon.group},
            input={"topics": [daemon.inbox]},
            output={"topic": "{group}.{topic}"},
            metrics={"port": 0},
        )
        daemon.process = stack.enter_context(Daemon(config)).ready().process
        target = broker.create(f"{peer.group}.copy", PARTITIONS)
        program = [sys.executable, "-m", "benchmarks.kafka.passthrough", broker.address]
        peer.process = subprocess.Popen([*program, peer.group, peer.inbox, target], cwd=ROOT)
        stack.callback(peer.process.wait)
        stack.callback(peer.process.kill)
        return _compare({"router": daemon, "passthrough": peer})


def _compare(contenders: dict[str, Contender]) -> dict[str, float]:
    found = {}
    for name, contender in contenders.items():
        for times in 1, 10:  # the first also warms it up
            seconds = contender.drain_backlog(times * _BACKLOG)
            found[f"{name}_peak_mb_{times}x"] = resident_mb(contender.process.pid, peak=True)
        found[f"{name}_per_cpu_second"] = 10 * _BACKLOG / seconds

    latencies: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(_LATENCY_ROUNDS):  # in turns, so that neither has the quieter minute
        for name, contender in contenders.items():
            latencies[name] += contender.latencies(_RATE, _LATENCY_SECONDS)
    for name, samples in latencies.items():
        percentiles = statistics.quantiles(samples, n=100)
        found[f"{name}_p50_ms"], found[f"{name}_p99_ms"] = (
            1e3 * percentiles[49],
            1e3 * percentiles[98],
        )
    return found
