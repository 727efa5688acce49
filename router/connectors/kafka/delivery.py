"""Records to batches, and batches to the broker, keeping each partition's order."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Literal, NamedTuple

from aiokafka import TopicPartition

from router.connectors.kafka.batches import RecordBatch
from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.producer import TOO_LARGE, Producer, together
from router.connectors.kafka.topics import DEFAULT_LIMIT, size_limit
from router.pipeline.envelope import Outgoing

Reason = Literal["too_large", "rejected"]

_BATCH_BYTES = 512 << 10
_ROUND_BYTES = 4 << 20
_MOST_BYTES = 64 << 20  # a broker hangs up on a request of 100 MB, and gives no reason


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
        batches: dict[Producer, dict[TopicPartition, RecordBatch]] = defaultdict(dict)
        sent, size = {}, 0
        for place, queue in self._queues.items():
            producer, records = queue.popleft()
            batch = RecordBatch(records, _BATCH_BYTES, self._cluster.kafka.compression)
            if rest := records[batch.record_count :]:
                queue.appendleft(Run(producer, rest))
            if len(batch.data) > DEFAULT_LIMIT:
                if not (fitted := await self._fit(place.topic, records[0], batch)):
                    self._refused.append((records[0], "too_large"))
                    continue
                batch = fitted
            batches[producer][place] = batch
            sent[place] = Run(producer, records[: batch.record_count])
            size += len(batch.data)
            if size >= _ROUND_BYTES:
                break
        for rejected in await together(producer.send(own) for producer, own in batches.items()):
            for place, code in rejected.items():
                self._narrow_down(
                    place, sent[place], "too_large" if code in TOO_LARGE else "rejected"
                )

    async def _fit(self, topic: str, out: Outgoing, batch: RecordBatch) -> RecordBatch | None:
        """A lone, huge record may have come in compressed, and fit only if it leaves so too."""
        limit = min(await size_limit(self._cluster, [topic]) or _MOST_BYTES, _MOST_BYTES)
        if len(batch.data) > limit and self._cluster.kafka.compression == "none":
            batch = await asyncio.to_thread(RecordBatch, [out], _BATCH_BYTES, "gzip")
        return batch if len(batch.data) <= limit else None

    def _narrow_down(self, place: TopicPartition, run: Run, reason: Reason) -> None:
        """The broker rejects a batch whole, so halve it until the record at fault stands alone."""
        producer, records = run
        if half := len(records) // 2:
            self._queues[place].extendleft(
                [Run(producer, records[half:]), Run(producer, records[:half])]
            )
        else:
            self._refused.append((records[0], reason))
