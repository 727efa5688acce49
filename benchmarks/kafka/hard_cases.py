"""The daemon under set-ups that are hard on a Kafka client, against its targets."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import shapes
from benchmarks.corpora import reuters_r90
from benchmarks.figures import MEGABYTES, SHARE, TIMES, Figure, at_least, at_most
from benchmarks.kafka.contender import Contender
from benchmarks.kafka.tuned_broker import tuned_broker
from benchmarks.kafka.usage import resident_mb
from benchmarks.models import model_file
from tests.support.kafka import Broker
from tests.support.kafka_admin import limit_producer

_EXACTLY_ONCE = {"delivery": "exactly_once"}
_BACKLOG, _ROUNDS = 50_000, 3
_QUOTA, _THROTTLED_BYTES = 100_000, 4_000_000
_SECONDS = "{:.2f} s"


def figures() -> Iterator[Figure]:
    raws = [shapes.news(it.raw) for it in reuters_r90().test]
    with tuned_broker() as broker:
        cases = HardCases(broker, model_file(reuters_r90()), raws)
        yield cases.window()
        yield cases.draining_many_partitions()
        yield cases.delay_on_many_partitions()
        yield cases.compressed_records()
        for delivery in "at_least_once", "exactly_once":
            yield from cases.quota(delivery)


class HardCases:
    def __init__(self, broker: Broker, model: Path, raws: list[bytes]) -> None:
        self._broker, self._raws, self._where = broker, raws, (broker.folder, model)

    def window(self) -> Figure:
        ratio, beside = self._drain_ratio(
            6, {"kafka": _EXACTLY_ONCE, "priority": {"window_ms": 1000}}, {"kafka": _EXACTLY_ONCE}
        )
        name = "Draining 6 partitions under `exactly_once`: a window of 1 s, against none"
        return at_most(name, ratio, 1.5, TIMES, beside)

    def draining_many_partitions(self) -> Figure:
        ratio, beside = self._drain_ratio(64, {"kafka": _EXACTLY_ONCE}, {})
        name = "Draining 64 partitions: `exactly_once`, against `at_least_once`"
        return at_most(name, ratio, 2, TIMES, beside)

    def delay_on_many_partitions(self) -> Figure:
        contender = Contender(self._broker, self._raws, 200)
        with contender.as_daemon(*self._where, kafka=_EXACTLY_ONCE):
            contender.drain_backlog(len(self._raws))
            delays = sorted(contender.latencies(100, 15, stored=True))
        name = "Longest delay under `exactly_once`, 200 partitions, 100 messages a second"
        return at_most(name, delays[-1], 2, _SECONDS, f"median {delays[len(delays) // 2]:.2f} s")

    def compressed_records(self) -> Figure:
        story = json.loads(self._raws[0])
        body = story["body"] * (10_000_000 // len(story["body"]))
        contender = Contender(self._broker, [json.dumps(story | {"body": body}).encode()] * 100, 1)
        with contender.as_daemon(*self._where):
            contender.drain_compressed()
            peak = resident_mb(contender.process.pid, peak=True)
        return at_most("Peak memory for 100 zstd records of 10 MB", peak, 600, MEGABYTES)

    def quota(self, delivery: str, size: int = _THROTTLED_BYTES) -> Iterator[Figure]:
        contender = Contender(self._broker, self._raws)
        count = round(size * len(self._raws) / sum(map(len, self._raws)))
        with contender.as_daemon(*self._where, kafka={"delivery": delivery}):
            limit_producer(self._broker.address, "skim-router", _QUOTA, kind="client-id")
            seconds = contender.drain_backlog(count).seconds
            limit_producer(self._broker.address, "skim-router", None, kind="client-id")
        logs = (self._broker.folder / "records").glob(f"{contender.group}.*/*.log")
        written = sum(log.stat().st_size for log in logs)
        name = f"`{delivery}` under a quota of 100 kB a second"
        beside = f"{written / 1e6:.1f} MB written in {seconds:.0f} s"
        yield at_least(f"{name}: share of it used", written / seconds / _QUOTA, 0.9, SHARE, beside)
        yield at_most(f"{name}: repeats", contender.repeats(), 0, "{}", f"of {count:,} messages")

    def _drain_ratio(self, partitions: int, *keys: dict[str, object]) -> tuple[float, str]:
        """The first settings' time against the second's, in turns."""
        first, second = pair = [Contender(self._broker, self._raws, partitions) for _ in keys]
        with first.as_daemon(*self._where, **keys[0]), second.as_daemon(*self._where, **keys[1]):
            _, *rounds = [
                [it.drain_backlog(_BACKLOG).seconds for it in pair] for _ in range(1 + _ROUNDS)
            ]
        own, other = (sum(times) / _ROUNDS for times in zip(*rounds, strict=True))
        return own / other, f"{own:.1f} s, against {other:.1f}"
