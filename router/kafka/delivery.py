"""Records to batches, and batches to the broker, keeping each partition's order."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from aiokafka import TopicPartition

from router.kafka.cluster import Cluster
from router.kafka.headers import headers_for
from router.kafka.producer import TOO_LARGE, Producer, together
from router.kafka.topics import DEFAULT_LIMIT, size_limit
from router.stream.protocols import Outgoing

Reason = Literal["too_large", "rejected"]

_BATCH_BYTES = 512 << 10
_ROUND_BYTES = 4 << 20
_ASSUMED_LIMIT = 64 << 20  # a broker hangs up on a request of 100 MB, and gives no reason


class Run(NamedTuple):
    """Records that follow one another in a partition, and that one producer writes."""

    producer: Producer
    records: list[Outgoing]


class Delivery:
    """Goes in rounds, each with at most one batch a partition, so that none overtakes another."""

    def __init__(self, cluster: Cluster, runs: Iterable[tuple[TopicPartition, Run]]) -> None:
        self._cluster = cluster
        self._queues: dict[TopicPartition, deque[Run]] = defaultdict(deque)
        for place, run in runs:
            self._queues[place].append(run)
        self._refused: list[tuple[Outgoing, Reason]] = []

    async def complete(self) -> list[tuple[Outgoing, Reason]]:
        """Returns the records that their topic will never take. All others are acknowledged."""
        while self._queues:
            await self._round()
            self._queues = {place: queue for place, queue in self._queues.items() if queue}
        return self._refused

    async def _round(self) -> None:
        batches: dict[Producer, dict[TopicPartition, bytes]] = defaultdict(dict)
        sent, size = {}, 0
        for place, queue in self._queues.items():
            producer, records = queue.popleft()
            builder = producer.next_batch(place, _BATCH_BYTES, self._cluster.kafka.compression)
            if (count := _fill(builder, records)) < len(records):
                queue.appendleft(Run(producer, records[count:]))
            sent[place] = Run(producer, records[:count])
            batch = builder.build()
            if len(batch) > DEFAULT_LIMIT and not (
                batch := await self._fit(place, sent[place], batch)
            ):
                self._refused.append((records[0], "too_large"))
                continue
            batches[producer][place] = batch
            if (size := size + len(batch)) >= _ROUND_BYTES:
                break
        for rejected in await together(producer.send(own) for producer, own in batches.items()):
            for place, code in rejected.items():
                self._narrow_down(
                    place, sent[place], "too_large" if code in TOO_LARGE else "rejected"
                )

    async def _fit(self, place: TopicPartition, run: Run, batch: bytes) -> bytes | None:
        """A lone, huge record may have come in compressed, and fit only if it leaves so too."""
        limit = await size_limit(self._cluster, [place.topic]) or _ASSUMED_LIMIT
        if len(batch) > limit and self._cluster.kafka.compression == "none":
            builder = run.producer.next_batch(place, _BATCH_BYTES, "gzip")
            _fill(builder, run.records)
            batch = await asyncio.to_thread(builder.build)
        return batch if len(batch) <= min(limit, _ASSUMED_LIMIT) else None

    def _narrow_down(self, place: TopicPartition, run: Run, reason: Reason) -> None:
        """The broker rejects a batch whole, so halve it until the record at fault stands alone."""
        producer, records = run
        if half := len(records) // 2:
            self._queues[place].extendleft(
                [Run(producer, records[half:]), Run(producer, records[:half])]
            )
        else:
            self._refused.append((records[0], reason))


def _fill(builder: Any, records: list[Outgoing]) -> int:
    """How many of them fit. The first always does."""
    now_ms = time.time_ns() // 1_000_000  # retention would soon delete a record with an old time
    append = builder.append
    for count, out in enumerate(records):
        if append(count, now_ms, out.envelope.key, out.value, headers_for(out)) is None:
            return count
    return len(records)
