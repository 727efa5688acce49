"""An idempotent producer of whole batches, with or without transactions.

It stands in for AIOKafkaProducer, which cannot be stopped during an outage, commits a
transaction whose send has failed, and is left unusable by one rejected batch. This one has no
background task: when a call returns, the broker has answered it.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, Self, TypeVar

from aiokafka import TopicPartition, errors
from aiokafka.protocol import transaction

from router.connectors.kafka.batches import RecordBatch, Stamp
from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.connection import Address
from router.connectors.kafka.errors import check, check_partitions
from router.connectors.kafka.requests import Produce, by_topic

Result = TypeVar("Result")

TOO_LARGE = {errors.MessageSizeTooLargeError.errno, errors.RecordListTooLargeError.errno}
_INVALID_RECORD = 87  # such as one with no key, for a compacted topic
_REJECTIONS = {*TOO_LARGE, _INVALID_RECORD}

_TRANSACTION_TIMEOUT_MS = 60_000
_LINES = 8


class Producer:
    """After any exception its sequence numbers are in doubt, so it must be replaced."""

    def __init__(self, cluster: Cluster, name: str | None, number: int, epoch: int) -> None:
        self._cluster = cluster
        self._name = name
        self._identity = number, epoch
        self._line = _line(name)
        self.sequences: dict[TopicPartition, int] = {}
        self._in_transaction: set[TopicPartition] = set()

    @classmethod
    async def start(cls, cluster: Cluster, name: str | None = None) -> Self:
        """With a transactional name, this fences its last holder and settles what that began."""
        request = transaction.InitProducerIdRequest(name, _TRANSACTION_TIMEOUT_MS)

        async def identify() -> Self:
            if name is None:
                response = await cluster.ask_any(request)
            else:
                response = await cluster.ask_coordinator("transaction", name, request, _line(name))
            check(response.error_code, f"write as the transaction {name}" if name else "write")
            return cls(cluster, name, response.producer_id, response.producer_epoch)

        return await cluster.retry(identify)

    async def send(
        self, batches: Mapping[TopicPartition, RecordBatch]
    ) -> dict[TopicPartition, int]:
        """Return when all replicas hold each batch, except the rejected: those get their code."""
        for place, batch in batches.items():
            batch.seal(Stamp(*self._identity, self.sequences.get(place, 0), bool(self._name)))
        waiting = dict(batches)
        rejected = {}

        async def send_to(leader: Address, places: list[TopicPartition]) -> None:
            data = {place: batches[place].data for place in places}
            request = Produce(self._name, self._cluster.kafka.timeout_ms, data)
            response = await self._cluster.ask(leader, request, self._line)
            failed = {}
            for topic, partitions in response.topics:
                for partition, code, *_ in partitions:
                    place = TopicPartition(topic, partition)
                    if code in _REJECTIONS:
                        rejected[place] = code
                        del waiting[place]
                    elif code:
                        failed[topic] = code
                    else:
                        self._advance(place, waiting.pop(place))
            for topic, code in failed.items():
                check(code, f"write to the topic {topic}")

        async def attempt() -> None:
            await self._enlist(waiting.keys() - self._in_transaction)
            leaders = await self._cluster.leaders(waiting)
            await together(send_to(leader, places) for leader, places in leaders.items())

        # The broker knows a repeated batch by its sequence number, so repeating duplicates nothing.
        await self._cluster.retry(attempt, through_outage=True)
        return rejected

    async def add_offset(self, group: str, place: TopicPartition, offset: int) -> None:
        """Make the group's offset part of the open transaction."""
        enlist = transaction.AddOffsetsToTxnRequest(self._name, *self._identity, group)
        entry = [(place.topic, [(place.partition, offset, "")])]
        commit = transaction.TxnOffsetCommitRequest(self._name, group, *self._identity, entry)

        async def attempt() -> None:
            check((await self._ask_coordinator(enlist)).error_code, f"read as the group {group}")
            response = await self._cluster.ask_coordinator("group", group, commit, self._line)
            check_partitions(response.errors, f"commit as the group {group} in")

        await self._cluster.retry(attempt)

    async def end_transaction(self, *, commit: bool) -> None:
        request = transaction.EndTxnRequest(self._name, *self._identity, commit)

        async def attempt() -> None:
            response = await self._ask_coordinator(request)
            check(response.error_code, f"end the transaction {self._name}")

        # Never repeated after silence: the first copy could arrive late, and end the next one.
        await self._cluster.retry(attempt)
        self._in_transaction.clear()

    async def _enlist(self, places: set[TopicPartition]) -> None:
        if self._name and places:
            entries = by_topic((place, place.partition) for place in places)
            request = transaction.AddPartitionsToTxnRequest(self._name, *self._identity, entries)
            check_partitions((await self._ask_coordinator(request)).errors, "write to the topic")
            self._in_transaction |= places

    async def _ask_coordinator(self, request: Any) -> Any:
        assert self._name is not None
        return await self._cluster.ask_coordinator("transaction", self._name, request, self._line)

    def _advance(self, place: TopicPartition, batch: RecordBatch) -> None:
        self.sequences[place] = (self.sequences.get(place, 0) + batch.record_count) % 2**31


def _line(name: str | None) -> str:
    """Several, so that transactions overlap; few, as there may be a thousand partitions."""
    return f"produce-{hash(name) % _LINES}"


async def together(steps: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run them at once. A failure is raised only when none is running any more."""
    listed = list(steps)
    if len(listed) == 1:  # a task would add two turns of the event loop to the latency
        return [await listed[0]]
    results = []
    for result in await asyncio.gather(*listed, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
