"""One member of the group: it joins, holds its partitions, hands them over, and joins again."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

import structlog

from router.connectors.kafka import commit, metrics
from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.errors import RefusedError
from router.connectors.kafka.fetcher import Fetcher
from router.connectors.kafka.group import REBALANCE_SECONDS, Group, MemberAssignment
from router.connectors.kafka.offsets import Offsets, committed
from router.connectors.kafka.partition_state import NO_STOP
from router.connectors.kafka.takeover import States, take_over
from router.connectors.kafka.tasks import cancel
from router.errors import RouterError, TransientError

log = structlog.get_logger()

_DRAIN_SECONDS = REBALANCE_SECONDS / 2  # the group must still be waiting when this has passed
_COMMIT_EVERY_SECONDS = 0.25
_CLOSE_SECONDS = 1.0


class Member:
    def __init__(self, cluster: Cluster, stops: Offsets) -> None:
        """A partition in `stops` is read only that far."""
        self._cluster, self._stops = cluster, stops
        self._group = Group(cluster)
        self._session_seconds = cluster.kafka.session_timeout_ms / 1000
        self.assignment: MemberAssignment | None = None
        self.states: States = {}
        self._fetcher: Fetcher | None = None
        self._ending = asyncio.Event()
        self._has_failed = False
        self.heard_at = time.monotonic()  # when the coordinator last confirmed this member
        self.paused_since: float | None = time.monotonic()

    @property
    def fetcher(self) -> Fetcher | None:
        """None while no batch may be started, as when the partitions may have gone to another."""
        in_session = time.monotonic() - self.heard_at < self._session_seconds
        return self._fetcher if in_session and not self._ending.is_set() else None

    async def serve(self, topics: Mapping[str, int]) -> None:
        """Be a member for one generation."""
        assignment = await self._group.join(topics)
        self._ending, self._has_failed, self.heard_at = asyncio.Event(), False, time.monotonic()
        heartbeats = asyncio.create_task(self._send_heartbeats(assignment))
        try:
            await self._take_over(assignment)
            while not self._ending.is_set():
                await self.commit_offsets(self._cluster.timeout)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), _COMMIT_EVERY_SECONDS)
            await self._hand_over()
            if heartbeats.done():
                heartbeats.result()  # raises what no new generation would mend
        finally:
            self.paused_since = self.paused_since or time.monotonic()
            fetcher, self._fetcher = self._fetcher, None
            await cancel(heartbeats, *(fetcher.requests if fetcher else ()))

    def rejoin(self) -> None:
        """Finish the batches in hand, and join the group again."""
        self._ending.set()

    def fail(self, cause: str) -> None:
        """Join again at once, because the partitions may have gone to another member."""
        if not self._has_failed:
            log.warning("joining the group afresh", cause=cause)
            metrics.REJOINS.labels(self._group.name).inc()
        self._has_failed = True
        self._retire_producers()
        self._ending.set()

    async def commit_offsets(self, seconds: float) -> None:
        if not self.assignment:
            return
        try:
            async with asyncio.timeout(seconds):
                await commit.commit_offsets(
                    self._group, self.assignment.generation, self.states.values()
                )
        except (TransientError, TimeoutError) as error:
            cause = str(error) or "no answer"
            log.warning("could not commit offsets, so some messages may come again", cause=cause)

    async def close(self) -> None:
        """`serve` must have ended."""
        await self.commit_offsets(_CLOSE_SECONDS)
        # An open transaction holds up the readers of its outputs until somebody ends it.
        for producer in {state.producer for state in self.states.values()}:
            if producer and producer.has_open_transaction:
                producer.is_retired = False
                with suppress(TransientError, RouterError, TimeoutError):
                    await asyncio.wait_for(producer.end_transaction(commit=False), _CLOSE_SECONDS)
        self._retire_producers()
        with suppress(TransientError, RouterError, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._await_stable_offsets()
        with suppress(TransientError, RouterError, TimeoutError):
            await asyncio.wait_for(self._group.leave(), _CLOSE_SECONDS)
        self.states = {}

    async def _take_over(self, assignment: MemberAssignment) -> None:
        while not self._ending.is_set():
            try:
                self.states = await take_over(self._cluster, assignment, self.states)
            except TransientError as error:
                log.warning("cannot take the partitions over yet", cause=str(error))
                await asyncio.sleep(_COMMIT_EVERY_SECONDS)
                continue
            for partition, state in self.states.items():
                state.stop = self._stops.get(partition, NO_STOP)
            self.assignment, self.paused_since = assignment, None
            self._fetcher = Fetcher(self._cluster, self.states)
            log.info("partitions assigned", partitions=[it.name for it in self.states.values()])
            return

    async def _hand_over(self) -> None:
        """Wait for the batches in hand, so that the next holder need not repeat them."""
        self.paused_since = self.paused_since or time.monotonic()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._fetcher and not self._has_failed and time.monotonic() < deadline:
            if all(state.is_settled for state in self.states.values()):
                with suppress(TransientError, TimeoutError):
                    await asyncio.wait_for(self._await_stable_offsets(), _DRAIN_SECONDS / 3)
                break
            await asyncio.sleep(0.01)
        self._retire_producers()
        if self._fetcher:
            await self.commit_offsets(_DRAIN_SECONDS / 3)

    async def _await_stable_offsets(self) -> None:
        """They show a moment after the commit, and a daemon of version 0.1 would not wait."""
        written = [partition for partition, state in self.states.items() if state.producer]
        await committed(self._cluster, self._group.name, written, stable=True)

    def _retire_producers(self) -> None:
        for state in self.states.values():
            if state.producer:
                state.producer.is_retired = True

    async def _send_heartbeats(self, assignment: MemberAssignment) -> None:
        try:
            while True:
                await asyncio.sleep(min(1.0, self._session_seconds / 4))
                try:
                    if await self._group.heartbeat(assignment.generation):
                        self.rejoin()
                    self.heard_at = time.monotonic()
                except RefusedError as error:
                    self.fail(str(error))
                    return
                except TransientError as error:
                    log.warning("cannot reach the group's coordinator", cause=str(error))
        except Exception:
            self._ending.set()
            raise
