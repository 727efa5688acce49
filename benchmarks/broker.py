"""The daemon on real Kafka, against its targets."""

from collections.abc import Iterator

from benchmarks.corpora import reuters_r90
from benchmarks.figures import MEGABYTES, SHARE, TIMES, Figure, at_least, at_most
from benchmarks.kafka import measure
from benchmarks.models import model_file

_FLAT = 1.1


def figures() -> Iterator[Figure]:
    found = measure(model_file(reuters_r90()), [it.raw for it in reuters_r90().test])
    own, peer = found["router_per_cpu_second"], found["passthrough_per_cpu_second"]
    beside = f"{round(own, -2):,.0f}, against {round(peer, -2):,.0f}"
    yield at_least("Messages a CPU second, of the pass-through's", own / peer, 0.4, SHARE, beside)
    ratio, beside = _latency(found, "read")
    yield at_most("99th-percentile latency at 1,000 a second, against it", ratio, 2, TIMES, beside)
    ratio, beside = _latency(found, "stored")
    yield Figure("The same until stored, with no consumer", TIMES.format(ratio), beside=beside)
    small, large = found["router_peak_mb_1x"], found["router_peak_mb_10x"]
    yield at_most("The daemon's peak memory", large, 400, MEGABYTES)
    yield at_most("Its peak, ten times the backlog against one", large / small, _FLAT, TIMES)


def _latency(found: dict[str, float], until: str) -> tuple[float, str]:
    own, peer, *medians = (
        found[f"{name}_{until}_p{percent}_ms"]
        for percent in (99, 50)
        for name in ("router", "passthrough")
    )
    return own / peer, "{:.1f} ms, against {:.1f}; medians {:.1f} and {:.1f}".format(
        own, peer, *medians
    )
