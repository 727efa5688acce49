"""Keeps a fetch under way at each leader, and hands over its answers a few records at a time."""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import structlog
from prometheus_client import Counter

from router.connectors.kafka.client.cluster import Cluster, no_leader
from router.connectors.kafka.client.connection import Address
from router.connectors.kafka.client.decoding import Chunk, DamageError, read_chunks
from router.connectors.kafka.client.fetching import Fetched, Reset, fetch, find_reset, offsets_at
from router.connectors.kafka.client.protocol import Position
from router.connectors.kafka.commit import PartitionState, States
from router.errors import TransientError
from router.retrying import wait_at_most

log = structlog.get_logger()

_WAIT_SECONDS = 0.5
_RETRY_SECONDS = 0.2
OFFSET_RESETS = Counter(
    "router_kafka_offset_resets", "Times that a log had lost the group's position", ["group"]
)


@dataclass(slots=True)
class _Unread:
    leader: Address
    state: PartitionState
    position: Position  # if the partition's own has moved from this, the rest is of no use
    chunks: Iterator[Chunk]
    rest: Chunk | None = None  # of a chunk that was cut

    def take(self, most: int) -> Chunk | None:
        chunk, self.rest = self.rest or next(self.chunks, None), None
        if chunk is None or len(chunk.records) <= most:
            return chunk
        records, end, size = chunk
        share = size * most // len(records)
        self.rest = Chunk(records[most:], end, size - share)
        return Chunk(records[:most], end._replace(offset=records[most].offset), share)


class Fetcher:
    def __init__(self, cluster: Cluster, group: str, states: States) -> None:
        self._cluster, self._group, self._states = cluster, group, states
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
            await wait_at_most(seconds, self._answered)

    def read(self, most_records: int) -> Iterator[tuple[PartitionState, Chunk]]:
        """The caller moves each partition's `fetched` to the chunk's position."""
        while self._unread:
            unread = self._unread[0]
            state = unread.state
            try:
                while unread.position == state.fetched and state.wants_more:
                    if (chunk := unread.take(most_records)) is None:
                        break
                    unread.position, state.next_fetch_at = chunk.position, time.monotonic()
                    yield state, chunk
            except DamageError as damage:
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
        try:
            for state in states:
                if when := state.start_time:
                    found = await offsets_at(self._cluster, [state.partition], when)
                    state.move_to(Position(found[state.partition]))
                    state.start_time = None
            positions = {state.partition: state.fetched for state in states}
            seconds = _WAIT_SECONDS if all(state.is_checked for state in states) else 0
            answers = await fetch(self._cluster, leader, positions, seconds)
        except TransientError as error:
            await self._recover(states, error)
            return
        for partition, answer in answers.items():
            await self._accept(leader, self._states[partition], positions[partition], answer)

    async def _accept(
        self, leader: Address, state: PartitionState, position: Position, answer: Fetched
    ) -> None:
        try:
            reset = await find_reset(self._cluster, state.partition, position, answer)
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
            chunks = read_chunks(answer.data, position, answer.aborted)
            self._unread.append(_Unread(leader, state, position, chunks))

    def _jump(self, state: PartitionState, reset: Reset) -> Iterator[Chunk]:
        """As a chunk with no records, a reset is committed in its turn like any other progress."""
        if reset.cause and not state.is_new:
            old, new = state.fetched.offset, reset.position.offset
            log.error(reset.cause, partition=state.name, offset=old, reset_to=new)
            OFFSET_RESETS.labels(self._group).inc()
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
        state.failing_since, state.next_fetch_at = state.failing_since or now, now + _RETRY_SECONDS
