"""One consumer's time in the group. After any doubt it is closed, and another takes its place."""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.commit import commit_offsets
from router.connectors.kafka.connection import Address
from router.connectors.kafka.offsets import committed, offsets_at
from router.connectors.kafka.partition_state import NO_STOP, PartitionState, transactional_id
from router.connectors.kafka.producer import Producer, together
from router.connectors.kafka.security import client_options
from router.errors import RouterError, TransientError

log = structlog.get_logger()

# Each must exceed the one before: a slow member drains, the group waits, the request outlasts it.
_DRAIN_SECONDS, _REBALANCE_SECONDS, _REQUEST_SECONDS = 15, 30, 40
_COMMIT_EVERY_SECONDS = 0.25
_PARTING_SECONDS = 1.5

_stopping: set[asyncio.Task[None]] = set()  # the event loop keeps only weak references


class Member(ConsumerRebalanceListener):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(
        self, cluster: Cluster, topics: Collection[str], stops: Mapping[TopicPartition, int] | None
    ) -> None:
        """With `stops`, each partition is read only that far."""
        self.cluster, self.topics, self._stops = cluster, set(topics), stops
        self.group = cluster.kafka.group_id
        self.consumer = _consumer(cluster)
        self.claims: dict[TopicPartition, PartitionState] = {}
        self.has_joined = False
        self.waiting_since: float | None = time.monotonic()  # for an assignment
        self._failure: Exception | None = None
        self._committing: asyncio.Task[None] | None = None
        self._closed = False

    async def join(self) -> None:
        """The partitions come later."""
        try:
            async with asyncio.timeout(self.cluster.timeout):
                await self.consumer.start()
        except (errors.KafkaError, TimeoutError):
            raise TransientError("cannot reach Kafka to join the group") from None
        self.consumer.subscribe(sorted(self.topics), listener=self)
        self._committing = asyncio.create_task(self._keep_committing())

    def fail(self, failure: Exception) -> None:
        self._failure = self._failure or failure

    @property
    def failure(self) -> Exception | None:
        """Why this member must be replaced. A RouterError means that no other would do better."""
        if self._failure is None and (lost := [c.name for c in self.claims.values() if c.lost]):
            # Only the group may say whose it is now: a new producer could fence its new holder.
            self.fail(TransientError(f"the transaction for {lost[0]} failed"))
        waited = time.monotonic() - (self.waiting_since or time.monotonic())
        if waited > 2 * _REQUEST_SECONDS:
            self.fail(TransientError("the group has not assigned any partitions"))
        return self._failure

    def seek(self, claim: PartitionState) -> None:
        """Make the consumer go on from `claim.fetched`, dropping what it has prefetched."""
        if not claim.lost:
            self.consumer.seek(claim.place, claim.fetched)
            (self.consumer.resume if claim.wants_more else self.consumer.pause)(claim.place)

    async def settle(self) -> None:
        """Wait for the batches in hand, so that the next holder need not repeat them."""
        for _ in range(_DRAIN_SECONDS * 100):
            if all(claim.lost or claim.is_settled for claim in self.claims.values()):
                break
            await asyncio.sleep(0.01)
        await self._commit(self.cluster.timeout / 2)

    async def close(self) -> None:
        self._closed = True
        if self._committing:
            self._committing.cancel()
        try:
            await self._commit(_PARTING_SECONDS)
            await self._abort_transactions()
        finally:
            self._give_up_claims()
            # In an outage or a rebalance this takes long, so it may finish behind our back.
            _stopping.add(stopping := asyncio.create_task(_stop(self.consumer)))
            stopping.add_done_callback(_stopping.discard)
        await asyncio.wait([stopping], timeout=_PARTING_SECONDS)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.waiting_since = time.monotonic()
        try:
            await self.settle()
        finally:
            self._give_up_claims()

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        if self._closed:
            return
        self.consumer.pause(*assigned)  # fetching has begun, from offsets that may be stale
        try:
            claims = await self._claim(sorted(assigned))
        except Exception as error:  # aiokafka would swallow it, and fetch nothing for ever
            self.fail(error)
            return
        if not self._closed:
            self.claims = {claim.place: claim for claim in claims}
            for claim in claims:
                self.seek(claim)
            self.has_joined, self.waiting_since = True, None
            log.info("partitions assigned", partitions=[claim.name for claim in claims])

    async def _claim(self, places: list[TopicPartition]) -> list[PartitionState]:
        producers: list[Producer | None] = [None] * len(places)
        if self.cluster.kafka.delivery == "exactly_once":
            # First fence each last holder: only then is its offset final.
            names = [transactional_id(self.group, place) for place in places]
            producers = [*await together(Producer.start(self.cluster, name) for name in names)]
        starts = await committed(self.cluster, self.group, places)
        starts |= await offsets_at(self.cluster, set(places) - starts.keys(), "earliest")
        claims = []
        for place, producer in zip(places, producers, strict=True):
            start = starts[place]
            stop = NO_STOP if self._stops is None else self._stops.get(place, 0)
            claims.append(PartitionState(place, producer, start, start, start, stop))
        return claims

    def _give_up_claims(self) -> None:
        for claim in self.claims.values():
            claim.lost = True
        self.claims = {}

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY_SECONDS)
            await self._commit(self.cluster.timeout)

    async def _commit(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await commit_offsets(self.consumer, self.claims.values())
        except (errors.KafkaError, TimeoutError) as error:
            cause = type(error).__name__
            log.warning("could not commit offsets, so some messages may come again", cause=cause)

    async def _abort_transactions(self) -> None:
        """An open one holds up the readers of its outputs until somebody else ends it."""
        producers = [c.producer for c in self.claims.values() if c.has_open_transaction]
        self._give_up_claims()
        with suppress(TransientError, RouterError, TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await together(p.end_transaction(commit=False) for p in producers if p)


def _consumer(cluster: Cluster) -> AIOKafkaConsumer:
    kafka = cluster.kafka
    try:
        options = client_options(kafka)
    except RouterError as error:  # it was readable at the start, so it is being replaced
        raise TransientError(str(error)) from None
    return AIOKafkaConsumer(
        bootstrap_servers=[str(Address(*server)) for server in kafka.servers],
        group_id=kafka.group_id,
        group_instance_id=kafka.instance_id,
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        session_timeout_ms=kafka.session_timeout_ms,
        heartbeat_interval_ms=min(1000, kafka.session_timeout_ms // 4),
        rebalance_timeout_ms=_REBALANCE_SECONDS * 1000,
        request_timeout_ms=_REQUEST_SECONDS * 1000,
        metadata_max_age_ms=10_000,  # how soon a new partition is seen
        fetch_max_bytes=4 << 20,  # from each broker
        fetch_max_wait_ms=100,  # a resumed partition waits this long behind the idle ones
        **options,
    )


async def _stop(consumer: AIOKafkaConsumer) -> None:
    # In an outage, `stop` lets a CancelledError escape before it has closed the connections.
    with suppress(asyncio.CancelledError, errors.KafkaError):
        await consumer.stop()
    await consumer._client.close()
