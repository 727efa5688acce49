"""The daemon on real Kafka, against its targets."""

from collections.abc import Iterator

from benchmarks import shapes
from benchmarks.corpora import reuters_r90
from benchmarks.figures import MEGABYTES, SHARE, TIMES, Figure, at_least, at_most
from benchmarks.kafka.comparison import measure
from benchmarks.models import fasttext, model_file
from router import Model

_FLAT = 1.1


def figures() -> Iterator[Figure]:
    model, raws = model_file(reuters_r90()), [shapes.news(it.raw) for it in reuters_r90().test]
    decisions = Model.load(model).classify_many(raws)
    topics = [
        [each.topic for each in it.topics] or ["dead-letter" if it.error else "unrouted"]
        for it in decisions
    ]
    found = measure(model, fasttext().file, raws, topics)
    own, peer = found["router_per_cpu_second"], found["quix_per_cpu_second"]
    beside = f"{round(own, -2):,.0f}, against {round(peer, -2):,.0f}"
    name = "Messages a CPU second, against Quix Streams around fastText"
    yield at_least(name, own / peer, 4, TIMES, beside)
    peer = found["passthrough_per_cpu_second"]
    beside = f"{round(own, -2):,.0f}, against {round(peer, -2):,.0f}"
    yield at_least("Messages a CPU second, of the pass-through's", own / peer, 0.4, SHARE, beside)
    own, peer, *medians = (
        found[f"{name}_p{percent}_ms"] for percent in (99, 50) for name in ("router", "passthrough")
    )
    beside = "{:.1f} ms, against {:.1f}; medians {:.1f} and {:.1f}".format(own, peer, *medians)
    name = "99th-percentile latency at 1,000 a second, against it on as many topics"
    yield at_most(name, own / peer, 2, TIMES, beside)
    small, large = found["router_peak_mb_1x"], found["router_peak_mb_10x"]
    yield at_most("The daemon's peak memory", large, 400, MEGABYTES)
    yield at_most("Its peak, ten times the backlog against one", large / small, _FLAT, TIMES)
