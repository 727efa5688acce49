"""Topics as a source, read as one member of a consumer group."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import structlog
from prometheus_client import Counter, Gauge

from router.connectors.base import BATCH_BYTES, Batch, Health
from router.connectors.kafka import commit
from router.connectors.kafka.brokers import find_inputs, open_cluster, require_transactions
from router.connectors.kafka.client import fetching, group
from router.connectors.kafka.client.cluster import Address, Cluster, cancel, no_leader
from router.connectors.kafka.client.fetching import BatchSizer, Chunk, Offsets, Record
from router.connectors.kafka.client.group import Group
from router.connectors.kafka.client.producer import Producer
from router.connectors.kafka.client.protocol import Position, RefusedError
from router.connectors.kafka.commit import NO_STOP, Checkpoint, OffsetRange, PartitionState, States
from router.connectors.kafka.headers import Consumed
from router.connectors.kafka.settings import Kafka, Settings
from router.connectors.kafka.sink import KafkaSink
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope
from router.retrying import wait_at_most

log = structlog.get_logger()

_CAUGHT_UP = 256  # records in a batch
_REFRESH_SECONDS = 2.0
_REJOIN_SECONDS = 0.2  # a member that keeps failing must not keep the group rebalancing
_BLOCKED_SECONDS = 5.0  # a change of leader takes less
_DRAIN_SECONDS = group.REBALANCE_SECONDS / 2  # the group must still be waiting when this has passed
_COMMIT_EVERY_SECONDS = 0.25
_CLOSE_SECONDS = 1.0
_FETCH_WAIT_SECONDS, _FETCH_RETRY_SECONDS, _QUICK_SECONDS = 0.5, 0.2, 1.0

_TOMBSTONES = Counter("router_kafka_tombstones", "Records with no value, passed over", ["group"])
_REJOINS = Counter(
    "router_kafka_rejoins", "Times that the group was joined after a failure", ["group"]
)
_OFFSET_RESETS = Counter(
    "router_kafka_offset_resets", "Times that a log had lost the group's position", ["group"]
)
_BLOCKED_PARTITIONS = Gauge(
    "router_kafka_blocked_partitions", "Partitions paused at a damaged batch", ["group"]
)

_Receipt = tuple[Checkpoint, list[OffsetRange]]


@dataclass(slots=True)
class _Unread:
    leader: Address
    state: PartitionState
    position: Position  # if the partition's own has moved from this, the rest is of no use
    chunks: Iterator[Chunk]
    rest: Chunk | None = None  # of a chunk that was cut

    def take(self, most_records: int, most_bytes: int) -> Chunk | None:
        """A chunk that holds any record gives at least one."""
        chunk, self.rest = self.rest or next(self.chunks, None), None
        if chunk is None:
            return None
        records, end, size = chunk
        most = max(1, min(most_records, 1 + most_bytes * len(records) // max(1, size)))
        if len(records) <= most:
            return chunk
        share = size * most // len(records)
        self.rest = Chunk(records[most:], end, size - share)
        return Chunk(records[:most], end._replace(offset=records[most].offset), share)


class Fetcher:
    """Keeps a fetch under way at each leader, and hands over its answers in small chunks."""

    def __init__(self, cluster: Cluster, group_id: str, states: States) -> None:
        self._cluster, self._group, self._states = cluster, group_id, states
        self.requests: dict[Address, asyncio.Task[None]] = {}
        self._unread: deque[_Unread] = deque()
        self._answered = asyncio.Event()
        self._quick: set[Address] = set()  # the leaders whose last answer came at once

    def request(self) -> None:
        """Ask each leader whose last answer has been read. Raises what is not worth a retry."""
        for leader in [leader for leader, task in self.requests.items() if task.done()]:
            self.requests.pop(leader).result()
        busy = {*self.requests, *(unread.leader for unread in self._unread)}
        now, wanted = time.monotonic(), dict[Address, list[PartitionState]]()
        for state in sorted(self._states.values(), key=lambda state: state.next_fetch_at):
            if not state.wants_more or state.next_fetch_at > now:
                continue
            if (broker := self._cluster.leader(state.partition)) is None:
                _note_failure([state], no_leader([state.partition]))
            elif broker not in busy:
                wanted.setdefault(broker, []).append(state)
        for leader, states in wanted.items():
            self.requests[leader] = task = asyncio.create_task(self._fetch(leader, states))
            task.add_done_callback(lambda _: self._answered.set())

    async def wait(self, seconds: float) -> None:
        """Until there may be something to read."""
        self.request()
        if not self._unread:
            self._answered.clear()
            await wait_at_most(seconds, self._answered)

    def read(self, records: int, size: int) -> Iterator[tuple[PartitionState, Chunk]]:
        """Up to so many records or bytes. The caller moves `fetched` to each chunk's position."""
        while self._unread:
            unread = self._unread[0]
            state = unread.state
            try:
                while unread.position == state.fetched and state.wants_more:
                    if (chunk := unread.take(records, size)) is None:
                        break
                    unread.position, state.next_fetch_at = chunk.position, time.monotonic()
                    yield state, chunk
                    records, size = records - len(chunk.records), size - chunk.size
                    if records <= 0 or size <= 0:
                        return
            except fetching.DamageError as damage:
                state.is_damaged = True
                log.error(
                    "a batch is damaged, so its partition is paused; to skip it, move the offset",
                    partition=state.name,
                    offset=state.fetched.offset,
                    skip_to=damage.skip_to,
                    cause=str(damage),
                )
            self._unread.popleft()

    async def _fetch(self, leader: Address, states: list[PartitionState]) -> None:
        # A large batch costs less for each message, but over a slow link it would time out.
        size = BATCH_BYTES if leader in self._quick else fetching.RESPONSE_BYTES
        self._quick.discard(leader)
        began = time.monotonic()
        try:
            for state in states:
                if when := state.start_time:
                    found = await fetching.offsets_at(self._cluster, [state.partition], when)
                    state.move_to(Position(found[state.partition]))
                    state.start_time = None
            positions = {state.partition: state.fetched for state in states}
            seconds = _FETCH_WAIT_SECONDS if all(state.is_checked for state in states) else 0
            answers = await fetching.fetch(self._cluster, leader, positions, seconds, size)
        except TransientError as error:
            await self._recover(states, error)
            return
        if time.monotonic() - began < _QUICK_SECONDS:
            self._quick.add(leader)
        for partition, answer in answers.items():
            await self._accept(leader, self._states[partition], positions[partition], answer)

    async def _accept(
        self, leader: Address, state: PartitionState, position: Position, answer: fetching.Fetched
    ) -> None:
        try:
            reset = await fetching.find_reset(self._cluster, state.partition, position, answer)
        except TransientError as error:
            await self._recover([state], error)
            return
        state.failing_since = None
        if reset:
            self._unread.append(_Unread(leader, state, position, self._jump(state, reset)))
            return
        state.end, state.is_new, state.is_checked = answer.end, False, True
        if not position.topic_id and state.fetched == state.committed == position:
            # It was only an offset, as at a first start. From now on it can be checked.
            state.move_to(position := self._cluster.position(state.partition, position.offset))
        if answer.data:
            chunks = fetching.read_chunks(answer.data, position, answer.aborted)
            self._unread.append(_Unread(leader, state, position, chunks))

    def _jump(self, state: PartitionState, reset: fetching.Reset) -> Iterator[Chunk]:
        """As a chunk with no records, a reset is committed in its turn like any other progress."""
        if reset.cause and not state.is_new:
            old, new = state.fetched.offset, reset.position.offset
            log.error(reset.cause, partition=state.name, offset=old, reset_to=new)
            _OFFSET_RESETS.labels(self._group).inc()
        yield Chunk([], reset.position)

    async def _recover(self, states: list[PartitionState], error: TransientError) -> None:
        _note_failure(states, error)
        with suppress(TransientError):  # the partitions have probably moved
            await self._cluster.topics({state.partition.topic for state in states})


def _note_failure(states: list[PartitionState], error: TransientError) -> None:
    now = time.monotonic()
    if fresh := [state.name for state in states if state.failing_since is None]:
        log.warning("cannot fetch just now", partitions=fresh, cause=str(error))
    for state in states:
        state.failing_since = state.failing_since or now
        state.next_fetch_at = now + _FETCH_RETRY_SECONDS


class KafkaSource:
    batch_limit = 8192

    def __init__(self, settings: Settings, sink: KafkaSink | None, *, once: bool) -> None:
        """Sharing the sink's cluster lets the source take less while writing is throttled."""
        self._settings, self._once = settings, once
        self._outputs = sink.destinations if sink else ()  # they grow; a pattern never takes them
        self._group = settings.kafka.group_id
        self._cluster = sink.cluster if sink else open_cluster(settings.kafka)
        self._topics: dict[str, int] = {}
        self._stops: Offsets = {}
        self._member = Member(self._cluster, settings.kafka, self._stops)
        self._sizer = BatchSizer(self._cluster.quota, has_window=bool(settings.priority.window_ms))
        self._tasks: list[asyncio.Task[None]] = []
        for metric in _TOMBSTONES, _OFFSET_RESETS, _REJOINS, _BLOCKED_PARTITIONS:
            metric.labels(self._group)  # a series that starts at zero shows its first increase

    async def start(self) -> None:
        wanted = self._settings.input
        if self._member.is_transactional:
            await require_transactions(self._cluster)
        self._topics = await find_inputs(self._cluster, self._settings, self._outputs)
        missing = sorted(set(wanted.topics) - self._topics.keys())
        if missing and self._once:
            raise RouterError(f"kafka: there is no input topic {', '.join(missing)}")
        if missing or not self._topics:
            log.warning("waiting for input topics to appear", topics=missing or wanted.pattern)
        partitions = fetching.partitions_of(self._topics)
        await group.set_start(self._cluster, self._group, partitions, wanted.start)
        if self._once:
            self._stops |= await fetching.known_ends(self._cluster, partitions)
        self._cluster.watch()
        serving = _keep(self._serve, _REJOIN_SECONDS, "cannot join the group yet")
        refreshing = _keep(self._refresh, _REFRESH_SECONDS, "cannot follow the input topics")
        self._tasks = [asyncio.create_task(serving), asyncio.create_task(refreshing)]

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        for task in self._tasks:
            if task.done():
                task.result()  # raises what ended it
        if self._once and self._is_drained():
            return None
        if fetcher := self._member.fetcher:
            await fetcher.wait(timeout)
        else:
            await asyncio.sleep(min(timeout, 0.01))
        checkpoint = self._member.checkpoint
        if not (checkpoint and fetcher and fetcher is self._member.fetcher):
            return Batch([], ends_window=True)  # a rebalance is waiting for what is in hand
        envelopes, ranges = self._gather(fetcher, checkpoint.producer)
        # Prefetch only under a backlog. Otherwise it would return with the first new record,
        # and those that follow would wait for the batch after.
        if len(envelopes) >= _CAUGHT_UP:
            fetcher.request()
        return Batch(envelopes, (checkpoint, ranges) if ranges else None, self._sizer.room <= 0)

    async def acknowledge(self, batch: Batch) -> None:
        if batch.receipt and await commit.acknowledge(*cast(_Receipt, batch.receipt)):
            self._sizer.settle()

    async def release(self, batch: Batch) -> None:
        if batch.receipt and (cause := commit.release(*cast(_Receipt, batch.receipt))):
            self._member.fail(cause)
        self._sizer.settle()

    def health(self) -> Health:
        member, states = self._member, self._member.states.values()
        lag = {state.name: max(0, state.end - state.done.offset) for state in states}
        if not self._cluster.reachable or (self._topics and not member.checkpoint):
            return Health("disconnected", lag)
        now, stalled_since = time.monotonic(), member.paused_since or member.heard_at
        is_stalled = self._topics and now - stalled_since > self._cluster.timeout
        is_failing = any(now - (it.failing_since or now) > _BLOCKED_SECONDS for it in states)
        is_damaged = any(it.is_damaged for it in states)
        return Health("blocked" if is_stalled or is_failing or is_damaged else "connected", lag)

    async def close(self) -> None:
        tasks, self._tasks = self._tasks, []
        try:
            await cancel(*tasks)
            await self._member.close()
        finally:
            await self._cluster.close()

    def _gather(
        self, fetcher: Fetcher, producer: Producer | None
    ) -> tuple[list[Envelope], list[OffsetRange]]:
        """Returns the envelopes, and the offsets that they cover."""
        envelopes: list[Envelope] = []
        starts: dict[PartitionState, Position] = {}
        count = size = 0
        chunks = fetcher.read(self.batch_limit, min(self._sizer.room, BATCH_BYTES))
        for state, (records, position, chunk_size) in chunks:
            if records and position.offset > state.stop:
                records = [it for it in records if it.offset < state.stop]
                position = position._replace(offset=state.stop)
            starts.setdefault(state, state.fetched)
            state.fetched = position
            envelopes += _envelopes(state, records, producer)
            count, size = count + len(records), size + chunk_size
        if tombstones := count - len(envelopes):
            _TOMBSTONES.labels(self._group).inc(tombstones)
        self._sizer.take(size)
        return envelopes, [OffsetRange(it, start, it.fetched) for it, start in starts.items()]

    def _is_drained(self) -> bool:
        if not self._topics:
            return True
        states = self._member.states.values()
        if not self._member.fetcher or any(state.wants_more for state in states):
            return False
        damaged = [f"{it.name}/{it.fetched.offset}" for it in states if it.is_damaged]
        if damaged and all(state.done == state.fetched for state in states):
            raise RouterError(f"kafka: the rest is done, but {', '.join(damaged)} is damaged")
        return not damaged

    async def _serve(self) -> None:
        if self._topics:
            await self._member.serve(self._topics)

    async def _refresh(self) -> None:
        """Notice new topics, partitions and leaders, and keep the lag up to date."""
        if not self._once:
            self._topics = await find_inputs(self._cluster, self._settings, self._outputs)
            checkpoint = self._member.checkpoint
            if checkpoint and self._member.fetcher and checkpoint.assignment.topics != self._topics:
                self._member.rejoin()
        states = self._member.states
        damaged = sum(state.is_damaged for state in states.values())
        _BLOCKED_PARTITIONS.labels(self._group).set(damaged)
        for partition, end in (await fetching.known_ends(self._cluster, states)).items():
            states[partition].end = end
            if self._once:  # it may have had no leader at the start, or been cut short since
                stop = min(end, self._stops.get(partition, end))
                states[partition].stop = self._stops[partition] = stop


async def _keep(work: Callable[[], Awaitable[None]], pause: float, complaint: str) -> None:
    """Repeats it until it fails for good. A failure that may pass is logged when it begins."""
    last_cause = None
    while True:
        try:
            await work()
            last_cause = None
        except TransientError as error:
            if last_cause != (last_cause := str(error)):
                log.warning(complaint, cause=last_cause)
        await asyncio.sleep(pause)


def _envelopes(
    state: PartitionState, records: list[Record], producer: Producer | None
) -> list[Consumed]:
    name, number = f"{state.name}/", state.partition.partition
    return [
        Consumed(
            value, f"{name}{it.offset}", it.timestamp or 0, it.key, it.headers, number, producer
        )
        for it in records
        if (value := it.value) is not None
    ]


class Member:
    """Joins the group, holds its partitions, hands them over, and joins again."""

    def __init__(self, cluster: Cluster, kafka: Kafka, stops: Offsets) -> None:
        """A partition in `stops` is read only that far."""
        self._cluster, self._stops = cluster, stops
        self._group = Group(cluster, kafka.group_id, kafka.instance_id, kafka.session_timeout_ms)
        self.is_transactional = kafka.delivery == "exactly_once"
        self._session_seconds = kafka.session_timeout_ms / 1000
        self.checkpoint: Checkpoint | None = None  # of the latest generation
        self._fetcher: Fetcher | None = None
        self._ending = asyncio.Event()
        self._has_failed = False
        self.heard_at = time.monotonic()  # when the coordinator last confirmed this member
        self.paused_since: float | None = time.monotonic()

    @property
    def states(self) -> States:
        return self.checkpoint.states if self.checkpoint else {}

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
                await wait_at_most(_COMMIT_EVERY_SECONDS, self._ending)
            await self._hand_over()
            if heartbeats.done():
                heartbeats.result()  # raises what no new generation would mend
        finally:
            self.paused_since = self.paused_since or time.monotonic()
            fetcher, self._fetcher = self._fetcher, None
            await cancel(heartbeats, *(fetcher.requests.values() if fetcher else ()))

    def rejoin(self) -> None:
        """Finish the batches in hand, and join the group again."""
        self._ending.set()

    def fail(self, cause: str) -> None:
        """Join again at once, because the partitions may have gone to another member."""
        if not self._has_failed:
            log.warning("joining the group afresh", cause=cause)
            _REJOINS.labels(self._group.name).inc()
        self._has_failed = True
        self._retire_producer()
        self._ending.set()

    async def commit_offsets(self, seconds: float) -> None:
        if not self.checkpoint:
            return
        try:
            async with asyncio.timeout(seconds):
                await commit.commit_offsets(self.checkpoint)
        except (TransientError, TimeoutError) as error:
            cause = str(error) or "no answer"
            log.warning("could not commit offsets, so some messages may come again", cause=cause)

    async def close(self) -> None:
        """`serve` must have ended."""
        await self.commit_offsets(_CLOSE_SECONDS)
        # An open transaction holds up the readers of its outputs until somebody ends it.
        producer = self.checkpoint.producer if self.checkpoint else None
        if producer and producer.has_open_transaction:
            producer.is_retired = False
            with suppress(TransientError, RouterError, TimeoutError):
                await asyncio.wait_for(producer.end_transaction(commit=False), _CLOSE_SECONDS)
        self._retire_producer()
        with suppress(TransientError, RouterError, TimeoutError):
            await asyncio.wait_for(self._group.leave(), _CLOSE_SECONDS)
        self.checkpoint = None

    async def _take_over(self, assignment: group.MemberAssignment) -> None:
        while not self._ending.is_set():
            try:
                self.checkpoint = await commit.take_over(
                    self._group, assignment, self.states, transactional=self.is_transactional
                )
            except TransientError as error:
                log.warning("cannot take the partitions over yet", cause=str(error))
                await asyncio.sleep(_COMMIT_EVERY_SECONDS)
                continue
            for partition, state in self.states.items():
                state.stop = self._stops.get(partition, NO_STOP)
            self.paused_since = None
            self._fetcher = Fetcher(self._cluster, self._group.name, self.states)
            log.info("partitions assigned", partitions=[it.name for it in self.states.values()])
            return

    async def _hand_over(self) -> None:
        """Wait for the batches in hand, so that the next holder need not repeat them."""
        self.paused_since = self.paused_since or time.monotonic()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._fetcher and not self._has_failed and time.monotonic() < deadline:
            if all(state.is_settled for state in self.states.values()):
                break
            await asyncio.sleep(0.01)
        self._retire_producer()
        if self._fetcher:
            await self.commit_offsets(_DRAIN_SECONDS / 3)

    def _retire_producer(self) -> None:
        if self.checkpoint and self.checkpoint.producer:
            self.checkpoint.producer.is_retired = True

    async def _send_heartbeats(self, assignment: group.MemberAssignment) -> None:
        loop, ending = asyncio.get_running_loop(), self._ending

        def heard(is_rebalancing: bool) -> None:  # on the heartbeats' thread
            self.heard_at = time.monotonic()
            if is_rebalancing:
                loop.call_soon_threadsafe(ending.set)

        try:
            await self._group.keep_alive(assignment.generation, heard)
        except RefusedError as error:
            self.fail(str(error))
        finally:
            ending.set()
