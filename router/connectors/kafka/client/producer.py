"""An idempotent producer of whole batches, with or without transactions.

AIOKafkaProducer does not serve: its transactions lack the group's generation, it commits one whose
send has failed, it ignores quotas, and it cannot be stopped in an outage. This one has no
background task: when a call returns, the broker has answered it.
"""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Self

import structlog
from aiokafka import TopicPartition, errors
from aiokafka.protocol import transaction

from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.connection import Address
from router.connectors.kafka.client.encoding import ProducerState, RecordBatch
from router.connectors.kafka.client.errors import RefusedError, check, check_partitions
from router.connectors.kafka.client.fetching import Offsets
from router.connectors.kafka.client.group import Generation
from router.connectors.kafka.client.protocol import (
    FencedTxnOffsetCommit,
    PreferNewer,
    Produce,
    by_topic,
)

# How large a request the brokers take.
#
# A broker that finds a request too large hangs up and gives no reason, so the limit is learned.

log = structlog.get_logger()

_LARGEST = 64 << 20  # Kafka's own limit is 100 MB
_ALWAYS_TAKEN = 16 << 10
_HANG_UPS = 3  # in a row, each on a connection that the broker had just accepted


class RequestLimit:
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
        log.warning(
            "the broker hangs up on requests this large; see its socket.request.max.bytes",
            broker=str(broker),
            bytes=size,
        )
        return True


TRANSACTION_SECONDS = 60
_ALREADY_WRITTEN = errors.DuplicateSequenceNumber.errno


class Producer:
    """A batch that was sent and not acknowledged must be sent again, or the producer replaced."""

    def __init__(self, cluster: Cluster, name: str | None, number: int, epoch: int) -> None:
        self._cluster = cluster
        self.name = name
        self._identity = number, epoch
        self.sequences: dict[TopicPartition, int] = {}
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
            await self._cluster.quota.wait(Produce.API_KEY)
        entries = by_topic((partition, partition.partition) for partition in new)
        request = transaction.AddPartitionsToTxnRequest(self.name, *self._identity, entries)
        check_partitions((await self._ask_coordinator(request)).errors, "write to the topic")
        self._in_transaction |= new

    async def send(
        self, leader: Address, batches: Mapping[TopicPartition, RecordBatch]
    ) -> dict[TopicPartition, int]:
        """One request. Returns each batch's error code, which is 0 if all replicas hold it.

        A batch that is sent again has the same sequence number, so the broker drops a repeat.
        """
        self.require_current()
        for partition, batch in batches.items():
            batch.seal(
                ProducerState(*self._identity, self.sequences.get(partition, 0), bool(self.name))
            )
        data = {partition: batch.data for partition, batch in batches.items()}
        # The broker gives up first, so that its answer names the cause.
        request = Produce(self.name, self._cluster.kafka.timeout_ms * 2 // 3, data)
        response = await self._cluster.ask(leader, request)
        codes = {
            TopicPartition(topic, number): 0 if code == _ALREADY_WRITTEN else code
            for topic, results in response.topics
            for number, code, *_ in results
        }
        for partition, code in codes.items():
            if not code:
                sent = self.sequences.get(partition, 0) + batches[partition].record_count
                self.sequences[partition] = sent % 2**31
        return codes

    async def add_offsets(self, generation: Generation, offsets: Offsets) -> None:
        """Make the group's offsets part of the open transaction."""
        group, identity = generation.group, self._identity
        add_group = transaction.AddOffsetsToTxnRequest(self.name, *identity, group)
        fenced = by_topic((p, (p.partition, offset, -1, "")) for p, offset in offsets.items())
        plain = by_topic((p, (p.partition, offset, "")) for p, offset in offsets.items())
        commit = PreferNewer(
            FencedTxnOffsetCommit(self.name, group, *identity, *generation[1:], fenced),
            transaction.TxnOffsetCommitRequest(self.name, group, *identity, plain),
        )

        async def attempt() -> None:
            check((await self._ask_coordinator(add_group)).error_code, f"read as the group {group}")
            response = await self._cluster.ask_coordinator("group", group, commit)
            check_partitions(response.errors, f"commit as the group {group} in")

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
