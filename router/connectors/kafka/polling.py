"""A member's records, as batches of bounded size with no gap between them."""

import asyncio
from collections.abc import Iterable
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, errors

from router.connectors.base import Batch
from router.connectors.kafka import metrics
from router.connectors.kafka.member import Member
from router.connectors.kafka.offsets import offsets_at
from router.connectors.kafka.partition_state import Consumed, PartitionState, Span
from router.connectors.kafka.salvage import salvage
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope

log = structlog.get_logger()

BATCH_RECORDS = 4096
_BATCH_BYTES = 4 << 20
_CAUGHT_UP = 256  # records in a batch
_CHUNK_RECORDS = 64  # compressed records have no known size, so a batch is filled in steps

_UNDECODABLE = (
    errors.CorruptRecordException,
    errors.RecordTooLargeError,
    errors.UnsupportedCodecError,
)
_HOPELESS = {
    errors.TopicAuthorizationFailedError: "is not allowed to read an input topic",
    errors.GroupAuthorizationFailedError: "may not be used: grant Read on it",
    errors.InvalidSessionTimeoutError: "needs a session_timeout_ms within the broker's limits",
    errors.InconsistentGroupProtocolError: "has members that are not routers",
    errors.FencedInstanceIdError: "has another member with this instance_id",
}


class Poller:
    def __init__(self, member: Member, most_records: int) -> None:
        self.member = member
        self._most_records = most_records
        self._suspects: list[
            PartitionState
        ] = []  # any of them may hold what aiokafka cannot decode
        self._held: list[PartitionState] = []
        self._starved_seconds = 0.0

    async def poll(self, seconds: float) -> Batch:
        """The batch's receipt is its spans."""
        if self._suspects:
            return await self._salvage(self._suspects.pop())
        self._resume()
        try:
            # `getmany` ignores its own timeout during a rebalance.
            async with asyncio.timeout(seconds + 0.05):
                batch = await self._drain(seconds)
        except Exception as error:
            # Records that were drained before the error are gone, and the positions have moved.
            for claim in self.member.claims.values():
                self.member.seek(claim)
            await self._recover(error)
            return Batch([])
        self._notice_starvation(batch, seconds)
        if 0 < len(batch.envelopes) < _CAUGHT_UP:
            self._hold_back()
        return batch

    def _hold_back(self) -> None:
        """With no backlog, a prefetch brings one record and makes the rest wait a further turn."""
        self._held = [claim for claim in self.member.claims.values() if not claim.lost]
        self.member.consumer.pause(*(claim.place for claim in self._held))

    def _resume(self) -> None:
        held, self._held = self._held, []
        self.member.consumer.resume(*(it.place for it in held if it.wants_more and not it.lost))

    async def _drain(self, seconds: float) -> Batch:
        """Only the first call can suspend, so no rebalance comes between the others."""
        consumer = self.member.consumer
        chunk_size = min(_CHUNK_RECORDS, self._most_records)
        chunk = await consumer.getmany(timeout_ms=seconds * 1000, max_records=chunk_size)
        claims = self.member.claims
        taken: dict[PartitionState, list[Any]] = {
            claim: [] for claim in claims.values() if claim.is_behind
        }
        count = size = 0
        _leave_unwrapped(consumer)
        while chunk:
            for place, records in chunk.items():
                if place in claims:  # if not, the claim will seek back to them
                    taken.setdefault(claims[place], []).extend(records)
                count += len(records)
                size += sum([len(r.value or b"") + len(r.key or b"") for r in records])
            if count >= self._most_records or size >= _BATCH_BYTES:
                break
            chunk = await consumer.getmany(max_records=chunk_size)
        # A position also moves past transaction markers and aborted records.
        return self._batch([(c, taken[c], await consumer.position(c.place)) for c in taken])

    def _batch(self, parts: Iterable[tuple[PartitionState, list[Any], int]]) -> Batch:
        envelopes: list[Envelope] = []
        spans = []
        for claim, records, position in parts:
            end = min(position, claim.stop)
            if end <= claim.fetched:
                continue
            spans.append(Span(claim, claim.fetched, end))
            claim.fetched = end
            if not claim.wants_more:
                records = [record for record in records if record.offset < end]
                self.member.seek(claim)
            wrapped = _envelopes(claim, records)
            if tombstones := len(records) - len(wrapped):
                metrics.TOMBSTONES.labels(self.member.group).inc(tombstones)
            envelopes += wrapped
        return Batch(envelopes, spans or None)

    async def _recover(self, error: Exception) -> None:
        member = self.member
        if isinstance(error, TimeoutError | errors.NoOffsetForPartitionError):
            return  # the partitions are being assigned
        if isinstance(error, errors.OffsetOutOfRangeError):
            for place in error.args[0].keys() & member.claims.keys():
                await self._reset(member.claims[place])
        elif type(error) in _HOPELESS:
            member.fail(RouterError(f"kafka: the group {member.group} {_HOPELESS[type(error)]}"))
        elif isinstance(error, errors.KafkaError) and not isinstance(error, _UNDECODABLE):
            member.fail(TransientError(f"the consumer failed: {error}"))
        else:
            log.warning("cannot decode a batch, so reading it by hand", cause=type(error).__name__)
            self._suspects = [claim for claim in member.claims.values() if claim.wants_more]

    async def _reset(self, claim: PartitionState) -> None:
        """Retention has overtaken us, or the topic is new. Its start is the least that is lost."""
        start = (await offsets_at(self.member.cluster, [claim.place], "earliest"))[claim.place]
        if claim.done != claim.fetched:  # the error will come again once that batch is settled
            return
        log.error("offset out of range", partition=claim.name, offset=claim.fetched, reset_to=start)
        metrics.OFFSET_RESETS.labels(self.member.group).inc()
        claim.done = claim.fetched = start
        if claim.producer:
            claim.committed = claim.in_transaction = start
        self.member.seek(claim)

    async def _salvage(self, claim: PartitionState) -> Batch:
        found = await salvage(self.member.cluster, claim.place, claim.fetched)
        if claim.lost:
            return Batch([])
        batch = self._batch([(claim, found.records, found.position)])
        if found.damage and claim.wants_more:
            claim.blocked = True
            log.error(
                "a batch is damaged, so its partition is paused; to skip it, move the offset",
                partition=claim.name,
                offset=found.position,
                skip_to=found.beyond_damage,
                cause=found.damage,
            )
        self.member.seek(claim)
        return batch

    def _notice_starvation(self, batch: Batch, seconds: float) -> None:
        """`getmany` answers alike whether a topic is idle or the consumer has lost its way."""
        member = self.member
        waiting = not batch.receipt and any(claim.is_behind for claim in member.claims.values())
        starved = waiting and member.cluster.reachable
        self._starved_seconds = self._starved_seconds + seconds if starved else 0.0
        if self._starved_seconds > member.cluster.timeout:
            member.fail(TransientError("records are waiting, but the consumer receives none"))


def _envelopes(claim: PartitionState, records: list[Any]) -> list[Consumed]:
    name, number = claim.name, claim.place.partition
    return [
        Consumed(
            record.value,
            f"{name}/{record.offset}",
            record.timestamp or 0,
            record.key,
            record.headers,
            number,
            claim,
            record.offset,
        )
        for record in records
        if record.value is not None
    ]


def _leave_unwrapped(consumer: AIOKafkaConsumer) -> None:
    """Have what is fetched come as decoded. A ConsumerRecord costs 2 µs, and adds nothing."""
    for fetched in consumer._fetcher._records.values():
        if records := getattr(fetched, "_partition_records", None):
            records._consumer_record = _as_decoded


def _as_decoded(_: object, record: Any) -> Any:
    return record
