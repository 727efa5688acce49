"""Topics as a source: keeps one member in the group, and replaces it when it fails."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import Literal, cast

import structlog

from router.connectors.base import Batch, Health
from router.connectors.kafka import commit, metrics
from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.member import Member
from router.connectors.kafka.offsets import Offsets, offsets_at, partitions_of, set_start
from router.connectors.kafka.partition_state import PartitionState, Span
from router.connectors.kafka.polling import BATCH_RECORDS, Poller
from router.connectors.kafka.settings import Settings
from router.connectors.kafka.topics import find_inputs
from router.errors import RouterError, TransientError

log = structlog.get_logger()

_TEND_EVERY_SECONDS = 1.5
_PAUSE_SECONDS = 0.5  # a member that keeps failing must not keep the group rebalancing


class KafkaSource:
    def __init__(
        self,
        settings: Settings,
        *,
        once: bool,
        outputs: Collection[str] = (),
        batch_records: int = BATCH_RECORDS,
    ) -> None:
        """`outputs` may grow; a pattern never takes them in."""
        self._settings, self._once, self._outputs = settings, once, outputs
        self._batch_records = batch_records
        self._group = settings.kafka.group_id
        self._cluster = Cluster(settings.kafka)
        self._topics: dict[str, int] = {}
        self._stops: Offsets | None = None
        self._poller: Poller | None = None
        self._tending: asyncio.Task[None] | None = None
        self._needs_tending = asyncio.Event()
        self._in_touch = False
        metrics.declare_source(self._group)

    async def start(self) -> None:
        wanted = self._settings.input
        self._topics = await find_inputs(self._cluster, self._settings, self._outputs)
        missing = sorted(set(wanted.topics) - self._topics.keys())
        if missing and self._once:
            raise RouterError(f"kafka: there is no input topic {', '.join(missing)}")
        if missing or not self._topics:
            log.warning("waiting for input topics to appear", topics=missing or wanted.pattern)
        places = partitions_of(self._topics)
        await set_start(self._cluster, self._group, places, wanted.start)
        if self._once:
            self._stops = await offsets_at(self._cluster, places, "latest")
        await self._renew_member()
        self._cluster.watch()
        self._in_touch = True
        self._tending = asyncio.create_task(self._keep_tending())

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        if self._tending and self._tending.done():
            self._tending.result()  # raises what ended it
        if self._once and self._is_drained():
            return None
        if self._poller and not self._poller.member.failure:
            return await self._poller.poll(timeout)
        if self._poller and self._in_touch:
            self._needs_tending.set()
        await asyncio.sleep(min(timeout, 0.05))
        return Batch([])

    async def acknowledge(self, batch: Batch) -> None:
        await commit.acknowledge(_spans(batch), self._group)

    async def release(self, batch: Batch) -> None:
        for claim, _, _ in _spans(batch):
            claim.lost = claim.lost or claim.has_open_transaction
            claim.fetched = claim.done
            if self._poller:
                self._poller.member.seek(claim)

    def health(self) -> Health:
        state: Literal["connected", "disconnected", "blocked"] = "connected"
        joined = self._poller.member.has_joined if self._poller else not self._topics
        if not (joined and self._in_touch and self._cluster.reachable):
            state = "disconnected"
        elif any(claim.blocked for claim in self._claims):
            state = "blocked"
        return Health(state, {claim.name: max(0, claim.end - claim.done) for claim in self._claims})

    async def close(self) -> None:
        if self._tending:
            self._tending.cancel()
            await asyncio.wait([self._tending])
        try:
            await self._close_member()
        finally:
            await self._cluster.close()

    @property
    def _claims(self) -> list[PartitionState]:
        return list(self._poller.member.claims.values()) if self._poller else []

    def _is_drained(self) -> bool:
        if self._poller is None:
            return not self._topics
        member = self._poller.member
        if member.waiting_since or member.failure or any(c.wants_more for c in self._claims):
            return False
        blocked = [f"{claim.name}/{claim.fetched}" for claim in self._claims if claim.blocked]
        if blocked and all(claim.done == claim.fetched for claim in self._claims):
            raise RouterError(f"kafka: the rest is done, but {', '.join(blocked)} is damaged")
        return not blocked

    async def _keep_tending(self) -> None:
        while True:
            self._needs_tending.clear()
            try:
                await self._tend()
            except TransientError as error:
                if self._in_touch:
                    log.warning("cannot follow the input topics", cause=str(error))
                self._in_touch = False
            else:
                self._in_touch = True
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_TEND_EVERY_SECONDS):
                    await self._needs_tending.wait()

    async def _tend(self) -> None:
        if not self._once:
            self._topics = await find_inputs(self._cluster, self._settings, self._outputs)
        await self._renew_member()
        claims = self._claims
        metrics.BLOCKED_PARTITIONS.labels(self._group).set(sum(c.blocked for c in claims))
        ends = await offsets_at(self._cluster, [claim.place for claim in claims], "latest")
        for claim in claims:
            claim.end = ends.get(claim.place, claim.end)

    async def _renew_member(self) -> None:
        if self._poller:
            member = self._poller.member
            if member.topics != self._topics.keys():
                member.fail(TransientError("the input topics have changed"))
            if member.failure is None:
                return
            if not isinstance(member.failure, TransientError):
                raise member.failure
            log.warning("joining the group afresh", cause=str(member.failure))
            metrics.REJOINS.labels(self._group).inc()
            await member.settle()
            await self._close_member()
        if self._topics:
            member = Member(self._cluster, self._topics, self._stops)
            try:
                await member.join()
            except BaseException:
                await member.close()
                raise
            self._poller = Poller(member, self._batch_records)

    async def _close_member(self) -> None:
        if poller := self._poller:
            self._poller = None
            await poller.member.close()


def _spans(batch: Batch) -> list[Span]:
    return cast(list[Span], batch.receipt or [])
