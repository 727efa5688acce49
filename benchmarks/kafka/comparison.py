"""Cost, latency and memory, with both contenders on one broker in one run."""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from benchmarks.kafka.contender import PARTITIONS, Contender
from benchmarks.kafka.usage import resident_mb
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import Broker
from tests.support.needs import ROOT

_BACKLOG = 40_000
_RATE = 1000
_ROUNDS, _LATENCY_SECONDS, _WARM_UP_SECONDS = 5, 8, 15
_APPEND_TIME = {"log.message.timestamp.type": "LogAppendTime"}
# As Kafka's start script has it. The tests' broker starts sooner, but pauses for 200 ms at times.
_KAFKAS_JAVA = {
    "KAFKA_HEAP_OPTS": "-Xms1G -Xmx1G",
    "KAFKA_JVM_PERFORMANCE_OPTS": (
        "-server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 "
        "-XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15"
    ),
}


def measure(model: Path, raws: list[bytes]) -> dict[str, float]:
    """The daemon has its default settings. Start-up is over before anything is measured."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(
            Broker(folder / "kafka", _APPEND_TIME, environment=_KAFKAS_JAVA)
        )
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
        for times in 1, 10:
            contender.drain_backlog(times * _BACKLOG)
            found[f"{name}_peak_mb_{times}x"] = resident_mb(contender.process.pid, peak=True)
    # In turns, so that neither has the quieter minute.
    seconds = dict.fromkeys(contenders, 0.0)
    for _, (name, contender) in product(range(_ROUNDS), contenders.items()):
        seconds[name] += contender.drain_backlog(3 * _BACKLOG)
    found |= {f"{name}_per_cpu_second": _ROUNDS * 3 * _BACKLOG / it for name, it in seconds.items()}

    for contender in contenders.values():  # until the broker has compiled its code for this load
        contender.latencies(_RATE, _WARM_UP_SECONDS)
    latencies: dict[str, list[float]] = defaultdict(list)
    for _, until, name in product(range(_ROUNDS), ("read", "stored"), contenders):
        more = contenders[name].latencies(_RATE, _LATENCY_SECONDS, watched=until == "read")
        latencies[f"{name}_{until}"] += more
    for name, samples in latencies.items():
        percentiles = statistics.quantiles(samples, n=100)
        found |= {f"{name}_p{it}_ms": 1e3 * percentiles[it - 1] for it in (50, 99)}
    return found
