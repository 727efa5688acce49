"""Cost, latency and memory, with all the contenders on one broker in one run."""

import statistics
from collections import defaultdict
from itertools import product
from pathlib import Path

from benchmarks.kafka.contender import Contender
from benchmarks.kafka.tuned_broker import tuned_broker
from benchmarks.kafka.usage import resident_mb

_BACKLOG = 40_000
_RATE = 1000
_ROUNDS, _LATENCY_SECONDS, _WARM_UP_SECONDS = 5, 4, 8


def measure(
    model: Path, fasttext_model: Path, raws: list[bytes], topics: list[list[str]]
) -> dict[str, float]:
    """`topics` are those that the model gives each message. Start-up is never measured."""
    with tuned_broker() as broker:
        daemon, copier, quix, spreader = (Contender(broker, raws) for _ in range(4))
        with daemon.as_daemon(broker.folder, model):
            names = [it.partition(".")[2] for it in broker.topics() if it.startswith(daemon.group)]
            with copier.as_passthrough(["copy"]), quix.as_quix(fasttext_model, names):
                found = _costs({"router": daemon, "passthrough": copier, "quix": quix})
            with spreader.as_passthrough(names):
                headers = [" ".join(own).encode() for own in topics]
                return found | _latencies({"router": daemon, "passthrough": spreader}, headers)


def _costs(contenders: dict[str, Contender]) -> dict[str, float]:
    found = {}
    for contender in contenders.values():
        contender.drain_backlog(_BACKLOG)
    daemon = contenders["router"]
    found["router_peak_mb_1x"] = resident_mb(daemon.process.pid, peak=True)
    daemon.drain_backlog(10 * _BACKLOG)
    found["router_peak_mb_10x"] = resident_mb(daemon.process.pid, peak=True)
    # In turns, so that none has the quieter minute.
    seconds = dict.fromkeys(contenders, 0.0)
    for _, (name, contender) in product(range(_ROUNDS), contenders.items()):
        seconds[name] += contender.drain_backlog(2 * _BACKLOG).cpu_seconds
    messages = _ROUNDS * 2 * _BACKLOG
    return found | {f"{name}_per_cpu_second": messages / it for name, it in seconds.items()}


def _latencies(contenders: dict[str, Contender], topics: list[bytes]) -> dict[str, float]:
    for contender in contenders.values():  # until the broker has compiled its code for this load
        contender.latencies(_RATE, _WARM_UP_SECONDS, topics)
    latencies: dict[str, list[float]] = defaultdict(list)
    for _, (name, contender) in product(range(_ROUNDS), contenders.items()):
        latencies[name] += contender.latencies(_RATE, _LATENCY_SECONDS, topics)
    return {
        f"{name}_p{percent}_ms": 1e3 * statistics.quantiles(samples, n=100)[percent - 1]
        for name, samples in latencies.items()
        for percent in (50, 99)
    }
