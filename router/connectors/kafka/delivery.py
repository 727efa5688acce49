"""Records to batches, and batches to their leaders, keeping each partition's order."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from aiokafka import TopicPartition, errors

from router.connectors.kafka.client import encoding
from router.connectors.kafka.client.admin import DEFAULT_LIMIT, size_limit
from router.connectors.kafka.client.cluster import Cluster, no_leader
from router.connectors.kafka.client.connection import Address
from router.connectors.kafka.client.encoding import Columns, RecordBatch
from router.connectors.kafka.client.errors import (
    INVALID_RECORD,
    HungUpError,
    NotYetError,
    error_for,
)
from router.connectors.kafka.client.producer import Producer, RequestLimit
from router.connectors.kafka.client.tasks import together
from router.connectors.kafka.headers import (
    DECISION,
    NO_DECISION,
    ORIGIN,
    dedupe_keys,
    other_headers,
)
from router.decision import Assignment
from router.kernels.arrays import Longs
from router.pipeline.envelope import Outgoing

# Outgoing records as arrays, for the kernel that encodes them.
#
# Python visits a whole column far faster than it visits each record's fields in turn. So the fields
# of all that is published at once are gathered column by column, and joined into one array of
# bytes.


class _Fields(NamedTuple):
    pieces: Sequence[bytes]  # once joined, they hold the fields in order
    lengths: Longs
    spans: Longs  # from the start of each field to the start of the next


def to_columns(outgoing: Sequence[Outgoing]) -> encoding.Columns:
    """There must be at least one record."""
    envelopes = [out.envelope for out in outgoing]
    decisions = [out.decision or NO_DECISION for out in outgoing]
    assignments = [out.assignment or _no_topic(out) for out in outgoing]
    others = other_headers(outgoing, decisions)
    fields = [
        _NAMES,
        _binary([it for name, value in chain(*others) for it in (name.encode(), value)]),
        _binary([it.key for it in envelopes]),
        _binary([out.value for out in outgoing]),
        _texts([it.id for it in decisions]),
        _texts([it.topic for it in assignments]),
        _numbers([it.priority for it in assignments]),
        _numbers([it.probability for it in assignments]),
        _texts([out.band for out in outgoing]),
        _texts([it.decided_by or "" for it in decisions]),
        _numbers([it.words_read for it in decisions]),
        _texts([it.model for it in decisions]),
        _texts(dedupe_keys(outgoing)),
        _numbers([it.timestamp_ms for it in envelopes]),
        _texts([it.source for it in envelopes]),
    ]
    pieces, lengths, spans = zip(*fields, strict=True)
    data = b"".join(chain(*pieces, [encoding.PADDING]))
    others_before = np.fromiter(accumulate(map(len, others), initial=0), np.int64)
    return encoding.Columns(
        np.frombuffer(data, np.uint8),
        np.concatenate([[0], *spans]).cumsum(),
        np.concatenate(lengths),
        len(_NAMES.lengths) + 2 * others_before,
        np.frombuffer(bytes([it is not NO_DECISION for it in decisions]), np.uint8),
    )


def _no_topic(out: Outgoing) -> Assignment:
    """An urgent message has a priority even so."""
    return Assignment("", 0.0, out.decision.priority if out.decision else 0.0, 0.0)


def _binary(column: Sequence[bytes | None]) -> _Fields:
    null = encoding.NULL
    lengths = np.fromiter([null if it is None else len(it) for it in column], np.int64, len(column))
    return _Fields(list(filter(None, column)), lengths, np.maximum(lengths, 0))


def _texts(column: Sequence[str]) -> _Fields:
    """What is not Unicode, as a file's name may not be, is written with backslashes."""
    fields = _ended_by(b"\0", "\0".join(column).encode(errors="backslashreplace") + b"\0")
    if len(fields.lengths) > len(column):  # one of them holds the separator
        return _binary([it.encode(errors="backslashreplace") for it in column])
    return fields


def _numbers(column: Sequence[float]) -> _Fields:
    """Spelled as in the decision's JSON."""
    return _ended_by(b",", msgspec.json.encode(column)[1:-1] + b",")


def _ended_by(separator: bytes, data: bytes) -> _Fields:
    [ends] = (np.frombuffer(data, np.uint8) == ord(separator)).nonzero()
    spans = ends + 1
    spans[1:] -= ends[:-1] + 1
    return _Fields([data], spans - 1, spans)


_NAMES = _texts((*DECISION, *ORIGIN))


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
