"""One member of the group: it joins, holds its partitions, hands them over, and joins again."""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog
from aiokafka import TopicPartition, errors

from router.connectors.kafka import commit, metrics
from router.connectors.kafka.client.cluster import Cluster, no_leader
from router.connectors.kafka.client.connection import Address
from router.connectors.kafka.client.decoding import Chunk, DamageError, read_chunks
from router.connectors.kafka.client.errors import RefusedError, check
from router.connectors.kafka.client.fetching import (
    Fetched,
    Offsets,
    committed,
    fetch,
    offsets_at,
    start_if_gone,
)
from router.connectors.kafka.client.group import REBALANCE_SECONDS, Group, MemberAssignment
from router.connectors.kafka.client.producer import Producer
from router.connectors.kafka.client.tasks import cancel, together
from router.connectors.kafka.partition_state import NO_STOP, PartitionState, transactional_id
from router.errors import RouterError, TransientError

log = structlog.get_logger()

_WAIT_SECONDS = 0.5
_RETRY_SECONDS = 0.2
_CHUNK_RECORDS = 16


@dataclass(slots=True)
class _Unread:
    leader: Address
    state: PartitionState
    position: int  # if the partition's own has moved from this, the rest is of no use
    chunks: Iterator[Chunk]


class Fetcher:
    def __init__(self, cluster: Cluster, states: Mapping[TopicPartition, PartitionState]) -> None:
        self._cluster, self._states = cluster, states
        self._requests: dict[Address, asyncio.Task[None]] = {}
        self._unread: deque[_Unread] = deque()
        self._answered = asyncio.Event()

    @property
    def requests(self) -> Collection[asyncio.Task[None]]:
        return self._requests.values()

    def request(self) -> None:
        """Ask each leader whose last answer has been read. Raises what is not worth a retry."""
        for leader in [leader for leader, task in self._requests.items() if task.done()]:
            self._requests.pop(leader).result()
        busy = {*self._requests, *(unread.leader for unread in self._unread)}
        now, wanted = time.monotonic(), dict[Address, list[PartitionState]]()
        for state in sorted(self._states.values(), key=lambda state: state.next_fetch_at):
            if not state.wants_more or state.next_fetch_at > now:
                continue
            if (broker := self._cluster.leader(state.partition)) is None:
                _note_failure([state], no_leader([state.partition]))
            elif broker not in busy:
                wanted.setdefault(broker, []).append(state)
        for leader, states in wanted.items():
            self._requests[leader] = task = asyncio.create_task(self._fetch(leader, states))
            task.add_done_callback(lambda _: self._answered.set())

    async def wait(self, seconds: float) -> None:
        """Until there may be something to read."""
        self.request()
        if not self._unread:
            self._answered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._answered.wait()

    def read(self, *, one_partition: bool) -> Iterator[tuple[PartitionState, Chunk]]:
        """The caller moves each partition's `fetched` to the chunk's position."""
        while self._unread:
            unread = self._unread[0]
            state = unread.state
            try:
                while unread.position == state.fetched and state.wants_more:
                    if (chunk := next(unread.chunks, None)) is None:
                        break
                    unread.position, state.next_fetch_at = chunk.position, time.monotonic()
                    yield state, chunk
            except DamageError as damage:
                state.is_damaged = True
                log.error(
                    "a batch is damaged, so its partition is paused; to skip it, move the offset",
                    partition=state.name,
                    offset=state.fetched,
                    skip_to=damage.skip_to,
                    cause=str(damage),
                )
            self._unread.popleft()
            if one_partition:
                return

    async def _fetch(self, leader: Address, states: list[PartitionState]) -> None:
        try:
            for state in states:
                if when := state.start_time:
                    found = await offsets_at(self._cluster, [state.partition], when)
                    state.move_to(found[state.partition])
            positions = {state.partition: state.fetched for state in states}
            answers = await fetch(self._cluster, leader, positions, _WAIT_SECONDS)
        except TransientError as error:
            await self._recover(states, error)
            return
        for partition, answer in answers.items():
            await self._accept(leader, self._states[partition], positions[partition], answer)

    async def _accept(
        self, leader: Address, state: PartitionState, position: int, answer: Fetched
    ) -> None:
        try:
            if answer.code == errors.OffsetOutOfRangeError.errno:
                await self._reset(state, position)
                return
            check(answer.code, f"read the topic {state.partition.topic}")
        except TransientError as error:
            await self._recover([state], error)
            return
        state.end, state.failing_since, state.is_new = answer.end, None, False
        if answer.data:
            chunks = read_chunks(answer.data, position, answer.aborted, _CHUNK_RECORDS)
            self._unread.append(_Unread(leader, state, position, chunks))

    async def _recover(self, states: list[PartitionState], error: TransientError) -> None:
        _note_failure(states, error)
        with suppress(TransientError):  # the partitions have probably moved
            await self._cluster.topics({state.partition.topic for state in states})

    async def _reset(self, state: PartitionState, position: int) -> None:
        """Retention has deleted the position, or the topic is new. Go on from the log's start."""
        start = await start_if_gone(self._cluster, state.partition, position)
        if not (state.is_settled and state.fetched == position):
            state.next_fetch_at = time.monotonic() + _RETRY_SECONDS  # the error will come again
            return
        if not state.is_new:
            log.error("offset out of range", partition=state.name, offset=position, reset_to=start)
            metrics.OFFSET_RESETS.labels(self._cluster.kafka.group_id).inc()
        state.move_to(start)


def _note_failure(states: list[PartitionState], error: TransientError) -> None:
    now = time.monotonic()
    if fresh := [state.name for state in states if state.failing_since is None]:
        log.warning("cannot fetch just now", partitions=fresh, cause=str(error))
    for state in states:
        state.failing_since, state.next_fetch_at = state.failing_since or now, now + _RETRY_SECONDS


States = dict[TopicPartition, PartitionState]

_FENCED_AT_ONCE = 8  # each takes a connection


async def take_over(
    cluster: Cluster, assignment: MemberAssignment, before: Mapping[TopicPartition, PartitionState]
) -> States:
    """`before` is what this member held in its last generation."""
    is_transactional = cluster.kafka.delivery == "exactly_once"
    # First fence the last holders: only then are their offsets final.
    producers = await _fence(cluster, assignment) if is_transactional else {}
    group = assignment.generation.group
    starts = await committed(cluster, group, assignment.partitions, stable=is_transactional)
    states = {}
    for partition in assignment.partitions:
        offset, start_time = starts.get(partition, (0, None))
        state = before.get(partition)
        # Under at_least_once, going on from where we were repeats nothing that failed to commit.
        if is_transactional or not state or not state.committed <= offset <= state.done:
            state = PartitionState(partition, producers.get(partition))
            state.move_to(offset)
            state.is_new, state.start_time = partition not in starts, start_time
        states[partition] = state
    return states


async def _fence(cluster: Cluster, assignment: MemberAssignment) -> dict[TopicPartition, Producer]:
    """Start each partition's transactional id, and return the producer that is to serve it.

    One serves them all, unless the group has members that rely on each partition's own id.
    """
    limit = asyncio.Semaphore(_FENCED_AT_ONCE)
    failures: list[BaseException] = []

    async def start(partition: TopicPartition) -> Producer:
        async with limit:
            if failures:  # in an outage each would wait out its own timeout
                raise failures[0]
            try:
                name = transactional_id(assignment.generation.group, partition)
                return await Producer.start(cluster, name)
            except Exception as error:
                failures.append(error)
                raise

    producers = await together(map(start, assignment.partitions))
    if assignment.fenced_by_generation:
        producers = producers[:1] * len(producers)
    return dict(zip(assignment.partitions, producers, strict=True))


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
