"""Writes whole batches idempotently, with or without transactions.

There is no background task: when a call returns, the broker has answered it.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
import structlog
from aiokafka import TopicPartition, errors
from aiokafka.protocol import transaction

from router.connectors.kafka.client import protocol
from router.connectors.kafka.client.admin import DEFAULT_LIMIT, size_limit
from router.connectors.kafka.client.cluster import Address, Cluster, no_leader, together
from router.connectors.kafka.client.encoding import Packed, RecordBatch
from router.connectors.kafka.client.group import Generation, offset_entries
from router.connectors.kafka.client.protocol import RefusedError, by_topic, check, error_for
from router.kernels.arrays import Longs

log = structlog.get_logger()

Item = TypeVar("Item")  # the caller's form of a record
Reason = Literal["too_large", "rejected"]

TRANSACTION_SECONDS = 60
_ALREADY_WRITTEN = errors.DuplicateSequenceNumber.errno
_BATCH_BYTES = 480_000  # two fill a request of the default size
_REQUEST_OVERHEAD, _PARTITION_OVERHEAD = 1024, 16
_REJECTIONS: dict[int, Reason] = {
    errors.MessageSizeTooLargeError.errno: "too_large",
    errors.RecordListTooLargeError.errno: "too_large",
    protocol.INVALID_RECORD: "rejected",  # such as one with no key, for a compacted topic
}
_LARGEST = 64 << 20  # Kafka's own limit is 100 MB
_ALWAYS_TAKEN = 16 << 10
_HANG_UPS = 3  # in a row, each on a connection that the broker had just accepted


class Producer:
    """A batch that was sent and not acknowledged must be sent again, or the producer replaced."""

    def __init__(self, cluster: Cluster, name: str | None, number: int, epoch: int) -> None:
        self._cluster = cluster
        self.name = name
        self._identity = number, epoch
        self.sequences = Counter[TopicPartition]()
        self._in_transaction: set[TopicPartition] = set()
        self._opened_at: float | None = None
        self.is_incomplete = False  # the transaction lacks some of its outputs
        self.is_retired = False  # its partitions have been given up

    @classmethod
    async def start(cls, cluster: Cluster, name: str | None = None) -> Self:
        """With a transactional id, this fences its last holder and settles what that began."""
        request = transaction.InitProducerIdRequest(name, TRANSACTION_SECONDS * 1000)

        async def identify() -> Self:
            if name is None:
                response = await cluster.ask_any(request)
            else:
                response = await cluster.ask_coordinator("transaction", name, request)
            check(response.error_code, f"write as the transaction {name}" if name else "write")
            return cls(cluster, name, response.producer_id, response.producer_epoch)

        return await cluster.retry(identify)

    @property
    def has_open_transaction(self) -> bool:
        return self._opened_at is not None

    @property
    def has_timed_out(self) -> bool:
        return time.monotonic() - (self._opened_at or time.monotonic()) > TRANSACTION_SECONDS

    def require_current(self) -> None:
        if self.is_retired:
            raise RefusedError("the partitions were reassigned, and the batch will be read again")

    async def add_partitions(self, partitions: Collection[TopicPartition]) -> None:
        """A transaction must know of a partition before anything is sent to it."""
        if not self.name or not (new := set(partitions) - self._in_transaction):
            return
        if not self.has_open_transaction:  # a pause now does not count against its timeout
            await self._cluster.quota.wait(protocol.Produce.API_KEY)
        entries = by_topic((partition, partition.partition) for partition in new)
        request = transaction.AddPartitionsToTxnRequest(self.name, *self._identity, entries)
        response = await self._ask_coordinator(request)
        protocol.check_partitions(response.errors, "write to the topic")
        self._in_transaction |= new

    async def send(
        self, leader: Address, batches: Mapping[TopicPartition, RecordBatch]
    ) -> dict[TopicPartition, int]:
        """One request. Returns each batch's error code, which is 0 if all replicas hold it.

        A batch that is sent again has the same sequence number, so the broker drops a repeat.
        """
        self.require_current()
        for partition, batch in batches.items():
            batch.seal(*self._identity, self.sequences[partition], bool(self.name))
        data = {partition: batch.data for partition, batch in batches.items()}
        # The broker gives up first, so that its answer names the cause.
        request = protocol.Produce(self.name, round(self._cluster.timeout * 1000 * 2 / 3), data)
        response = await self._cluster.ask(leader, request)
        codes = {
            TopicPartition(topic, number): 0 if code == _ALREADY_WRITTEN else code
            for topic, results in response.topics
            for number, code, *_ in results
        }
        for partition, code in codes.items():
            if not code:
                sent = self.sequences[partition] + batches[partition].record_count
                self.sequences[partition] = sent % 2**31
        return codes

    async def add_offsets(self, generation: Generation, positions: protocol.Positions) -> None:
        """Make the group's offsets part of the open transaction."""
        group, identity = generation.group, self._identity
        add_group = transaction.AddOffsetsToTxnRequest(self.name, *identity, group)
        entries = by_topic(offset_entries(self._cluster, positions))
        fields = self.name, group, *identity, *generation[1:], entries
        commit = protocol.PreferNewer(protocol.FencedTxnOffsetCommit(*fields))

        async def attempt() -> None:
            check((await self._ask_coordinator(add_group)).error_code, f"read as the group {group}")
            response = await self._cluster.ask_coordinator("group", group, commit)
            protocol.check_partitions(response.errors, f"commit as the group {group} in")

        await self._cluster.retry(attempt, through_outage=True)

    async def end_transaction(self, *, commit: bool) -> None:
        request = transaction.EndTxnRequest(self.name, *self._identity, commit)

        async def attempt() -> None:
            response = await self._ask_coordinator(request)
            check(response.error_code, f"end the transaction {self.name}")

        # Never repeated after silence: the first copy could arrive late, and end the next one.
        await self._cluster.retry(attempt)
        self._in_transaction.clear()
        self._opened_at = None

    async def _ask_coordinator(self, request: Any) -> Any:
        assert self.name is not None
        self.require_current()
        self._opened_at = self._opened_at or time.monotonic()
        return await self._cluster.ask_coordinator("transaction", self.name, request)


class RequestLimit:
    """A broker that finds a request too large hangs up with no reason, so the limit is learned."""

    def __init__(self, usual: int) -> None:
        self.usual = usual  # requests are filled up to this
        self.largest = _LARGEST  # for a record that goes alone
        self._largest_taken = _ALWAYS_TAKEN
        self._hang_ups = Counter[Address]()

    def taken(self, broker: Address, size: int) -> None:
        self._largest_taken = max(self._largest_taken, size)
        self._hang_ups.pop(broker, None)

    def is_cause_of_hang_up(self, broker: Address, size: int, *, is_one_record: bool) -> bool:
        """If so, the limit has been lowered."""
        if size <= self._largest_taken:
            return False
        self._hang_ups[broker] += 1
        if self._hang_ups[broker] < _HANG_UPS:
            return False
        del self._hang_ups[broker]
        if is_one_record:
            self.largest = min(self.largest, size - 1)
            self.usual = min(self.usual, self.largest)
        else:
            self.usual = min(self.usual, size // 2)
        complaint = "the broker hangs up on requests this large; see its socket.request.max.bytes"
        log.warning(complaint, broker=str(broker), bytes=size)
        return True


class _Run(NamedTuple):
    """Some records for one partition, in order."""

    items: Sequence[Any]  # all that were added together
    packed: Packed  # the same, ready to be encoded
    rows: Longs

    def split(self, count: int) -> tuple["_Run", "_Run"]:
        items, packed, rows = self
        return _Run(items, packed, rows[:count]), _Run(items, packed, rows[count:])


class _Built(NamedTuple):
    batch: RecordBatch
    run: _Run
    size: int  # in a request


class Delivery(Generic[Item]):
    """Sends in rounds, each with at most one batch a partition, so that none overtakes another.

    After a failure it holds just what is not acknowledged, and `complete` may be called again.
    """

    def __init__(self, cluster: Cluster, limit: RequestLimit, compression: str) -> None:
        self._cluster, self._limit, self._compression = cluster, limit, compression
        self._queues: dict[TopicPartition, deque[_Run]] = {}
        self._built: dict[TopicPartition, _Built] = {}
        self.refused: list[tuple[Item, Reason]] = []  # their topic will never take these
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

    def add(
        self, items: Sequence[Item], packed: Packed, rows: Mapping[TopicPartition, Sequence[int]]
    ) -> None:
        """`rows` says which of the items each partition gets."""
        for partition, own in rows.items():
            if own:
                run = _Run(items, packed, np.fromiter(own, np.int64, len(own)))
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
        queue, compression = self._queues[partition], self._compression
        run, overhead = queue[0], len(partition.topic) + _PARTITION_OVERHEAD
        room = min(_BATCH_BYTES, self._limit.usual - 2 * _REQUEST_OVERHEAD)
        batch = RecordBatch(run.packed, run.rows, room, compression)
        most = self._limit.largest - _REQUEST_OVERHEAD - overhead
        if len(batch.data) > min(DEFAULT_LIMIT, most):
            # A lone, huge record may have come in compressed, and fit only if it leaves so too.
            most = min(await size_limit(self._cluster, [partition.topic]) or most, most)
            if len(batch.data) > most and compression == "none":
                batch = await asyncio.to_thread(RecordBatch, run.packed, run.rows[:1], room, "gzip")
        taken, queue[0] = run.split(batch.record_count)
        if not queue[0].rows.size:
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
            raise min(failures, key=lambda it: isinstance(it, protocol.NotYetError))  # the gravest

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
        except protocol.HungUpError:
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
            self.refused.append((run.items[run.rows[0]], reason))

    def _put_back(self, partition: TopicPartition, run: _Run) -> None:
        self._queues.setdefault(partition, deque()).appendleft(run)
