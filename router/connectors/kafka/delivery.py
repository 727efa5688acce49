"""Records to batches, and batches to their leaders, keeping each partition's order."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Literal, NamedTuple

from aiokafka import TopicPartition, errors

from router.connectors.kafka.batches import RecordBatch
from router.connectors.kafka.cluster import Cluster, no_leader
from router.connectors.kafka.columns import to_columns
from router.connectors.kafka.connection import Address
from router.connectors.kafka.errors import INVALID_RECORD, HungUpError, NotYetError, error_for
from router.connectors.kafka.producer import Producer
from router.connectors.kafka.records import Columns
from router.connectors.kafka.request_limit import RequestLimit
from router.connectors.kafka.tasks import together
from router.connectors.kafka.topics import DEFAULT_LIMIT, size_limit
from router.pipeline.envelope import Outgoing

Reason = Literal["too_large", "rejected"]

_BATCH_BYTES = 480_000  # two fill a request of the default size
_REQUEST_OVERHEAD, _PARTITION_OVERHEAD = 1024, 16
_REJECTIONS: dict[int, Reason] = {
    errors.MessageSizeTooLargeError.errno: "too_large",
    errors.RecordListTooLargeError.errno: "too_large",
    INVALID_RECORD: "rejected",  # such as one with no key, for a compacted topic
}


class _Run(NamedTuple):
    """Some records for one partition, in order."""

    outgoing: list[Outgoing]  # all that were added together
    columns: Columns  # the same, ready to be encoded
    rows: range

    def split(self, count: int) -> tuple["_Run", "_Run"]:
        shared = self.outgoing, self.columns
        return _Run(*shared, self.rows[:count]), _Run(*shared, self.rows[count:])


class _Built(NamedTuple):
    batch: RecordBatch
    run: _Run
    size: int  # in a request


class Delivery:
    """Goes in rounds, each with at most one batch a partition, so that none overtakes another.

    After a failure it holds just what is not acknowledged, and `complete` may be called again.
    """

    def __init__(self, cluster: Cluster, limit: RequestLimit) -> None:
        self._cluster, self._limit = cluster, limit
        self._queues: dict[TopicPartition, deque[_Run]] = {}
        self._built: dict[TopicPartition, _Built] = {}
        self.refused: list[tuple[Outgoing, Reason]] = []  # their topic will never take these
        self.acknowledged = 0  # batches
        self._progressed_at = time.monotonic()

    @property
    def partitions(self) -> set[TopicPartition]:
        """Those that still have something to take."""
        return {*self._queues, *self._built}

    @property
    def stalled_for(self) -> float:
        """The seconds with no progress. Waiting for a quota is not a stall."""
        return time.monotonic() - max(self._progressed_at, self._cluster.quota.paused_until)

    def add(self, records: Mapping[TopicPartition, list[Outgoing]]) -> None:
        if not (outgoing := list(chain(*records.values()))):
            return
        columns, start = to_columns(outgoing), 0
        for partition, own in records.items():
            run = _Run(outgoing, columns, range(start, start := start + len(own)))
            self._queues.setdefault(partition, deque()).append(run)

    async def complete(self, producer: Producer) -> None:
        while self._queues or self._built:
            await self._cluster.retry(lambda: self._round(producer), through_outage=True)

    async def _round(self, producer: Producer) -> None:
        for partition in [it for it in self._queues if it not in self._built]:
            await self._build(partition)
        await producer.add_partitions(self._built)
        leaders = await self._cluster.by_leader(self._built)
        await together(self._send_to(producer, leader, led) for leader, led in leaders.items())

    async def _build(self, partition: TopicPartition) -> None:
        queue, compression = self._queues[partition], self._cluster.kafka.compression
        run, overhead = queue[0], len(partition.topic) + _PARTITION_OVERHEAD
        room = min(_BATCH_BYTES, self._limit.usual - 2 * _REQUEST_OVERHEAD)
        batch = RecordBatch(run.columns, run.rows, room, compression)
        most = self._limit.largest - _REQUEST_OVERHEAD - overhead
        if len(batch.data) > min(DEFAULT_LIMIT, most):
            # A lone, huge record may have come in compressed, and fit only if it leaves so too.
            most = min(await size_limit(self._cluster, [partition.topic]) or most, most)
            if len(batch.data) > most and compression == "none":
                batch = await asyncio.to_thread(
                    RecordBatch, run.columns, run.rows[:1], room, "gzip"
                )
        taken, queue[0] = run.split(batch.record_count)
        if not queue[0].rows:
            queue.popleft()
        if not queue:
            del self._queues[partition]
        self._built[partition] = _Built(batch, taken, len(batch.data) + overhead)
        if len(batch.data) > most:
            self._narrow_down(partition, "too_large")

    async def _send_to(
        self, producer: Producer, leader: Address | None, led: list[TopicPartition]
    ) -> None:
        if leader is None:
            raise no_leader(led)
        failures = []
        for request in list(self._requests(led)):
            for partition, code in (await self._send(producer, leader, request)).items():
                if not code:
                    del self._built[partition]
                    self.acknowledged += 1
                    self._progressed_at = time.monotonic()
                elif code in _REJECTIONS:
                    self._narrow_down(partition, _REJECTIONS[code])
                else:
                    failures.append(error_for(code, f"write to the topic {partition.topic}"))
        if failures:
            raise min(failures, key=lambda it: isinstance(it, NotYetError))  # the gravest

    def _requests(self, partitions: list[TopicPartition]) -> Iterator[dict[TopicPartition, _Built]]:
        request: dict[TopicPartition, _Built] = {}
        size = _REQUEST_OVERHEAD
        for partition in partitions:
            built = self._built[partition]
            if request and size + built.size > self._limit.usual:
                yield request
                request, size = {}, _REQUEST_OVERHEAD
            request[partition] = built
            size += built.size
        yield request

    async def _send(
        self, producer: Producer, leader: Address, request: dict[TopicPartition, _Built]
    ) -> dict[TopicPartition, int]:
        size = _REQUEST_OVERHEAD + sum(built.size for built in request.values())
        try:
            codes = await producer.send(leader, {p: built.batch for p, built in request.items()})
        except HungUpError:
            is_one_record = sum(len(built.run.rows) for built in request.values()) == 1
            if self._limit.is_cause_of_hang_up(leader, size, is_one_record=is_one_record):
                for partition in request:
                    self._put_back(partition, self._built.pop(partition).run)
            raise
        self._limit.taken(leader, size)
        return codes

    def _narrow_down(self, partition: TopicPartition, reason: Reason) -> None:
        """A batch is refused whole, so halve it until the record at fault stands alone."""
        run = self._built.pop(partition).run
        if half := len(run.rows) // 2:
            for part in reversed(run.split(half)):
                self._put_back(partition, part)
        else:
            self.refused.append((run.outgoing[run.rows[0]], reason))

    def _put_back(self, partition: TopicPartition, run: _Run) -> None:
        self._queues.setdefault(partition, deque()).appendleft(run)
