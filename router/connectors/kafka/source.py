"""Topics as a source."""

import asyncio
import time
from collections.abc import Collection, Iterable
from typing import cast

import structlog

from router.connectors.base import Batch, Health
from router.connectors.kafka import commit, metrics
from router.connectors.kafka.client.admin import find_inputs
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.connection import Quota
from router.connectors.kafka.client.decoding import Chunk, Record
from router.connectors.kafka.client.fetching import Offsets, known_ends, partitions_of, set_start
from router.connectors.kafka.client.producer import TRANSACTION_SECONDS
from router.connectors.kafka.client.tasks import cancel
from router.connectors.kafka.headers import Consumed
from router.connectors.kafka.member import Member
from router.connectors.kafka.partition_state import OffsetRange, PartitionState
from router.connectors.kafka.settings import Settings
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope

# How many bytes of input may be fetched and not yet acknowledged.
#
# They must be published within a transaction's timeout, and before a rebalance stops
# waiting. Under a quota or over a slow link, that is far less than a full batch.

_LEAST, _FIRST, _MOST = 32 << 10, 256 << 10, 128 << 20
_AIM_SECONDS, _SLOW_SECONDS = 3.0, 10.0
_CALM_SECONDS = 10.0  # a broker measures a client's rate over about this long


class BatchSizer:
    def __init__(self, quota: Quota, *, has_window: bool) -> None:
        """A priority window is cut short only once that has proved necessary."""
        self._quota = quota
        self._limit = _MOST if has_window else _FIRST
        self._in_flight = 0
        self._taken_at = 0.0

    @property
    def room(self) -> int:
        return self._limit - self._in_flight

    def take(self, size: int) -> None:
        """Call it for an empty batch too, so that a window's waiting does not count as slowness."""
        self._in_flight += size
        self._taken_at = time.monotonic()

    def settle(self) -> None:
        """All that was in flight is acknowledged or released."""
        size, self._in_flight = self._in_flight, 0
        now, paused_until = time.monotonic(), self._quota.paused_until
        seconds = max(now, paused_until) - self._taken_at
        is_throttled = now - paused_until < _CALM_SECONDS
        if size and seconds > (_AIM_SECONDS if is_throttled else _SLOW_SECONDS):
            self._limit = max(_LEAST, int(size * _AIM_SECONDS / seconds))
        elif 2 * size > self._limit and not is_throttled:
            self._limit = min(2 * self._limit, _MOST)


def gather(
    chunks: Iterable[tuple[PartitionState, Chunk]], most_records: int, most_bytes: int, group: str
) -> tuple[list[Envelope], list[OffsetRange], int]:
    """Returns the envelopes, the offsets that they cover, and their size in bytes."""
    taken: dict[PartitionState, tuple[int, list[Record]]] = {}
    count = size = 0
    for state, (records, position, chunk_size) in chunks:
        if position > state.stop:
            records, position = [it for it in records if it.offset < state.stop], state.stop
        taken.setdefault(state, (state.fetched, []))[1].extend(records)
        state.fetched = position
        count += len(records)
        size += chunk_size
        if count >= most_records or size >= most_bytes:
            break
    envelopes: list[Envelope] = []
    for state, (_, records) in taken.items():
        envelopes += _envelopes(state, records)
    if tombstones := count - len(envelopes):
        metrics.TOMBSTONES.labels(group).inc(tombstones)
    return envelopes, [OffsetRange(it, start, it.fetched) for it, (start, _) in taken.items()], size


def _envelopes(state: PartitionState, records: list[Record]) -> list[Consumed]:
    name, number, producer = state.name, state.partition.partition, state.producer
    return [
        Consumed(
            record.value,
            f"{name}/{record.offset}",
            record.timestamp or 0,
            record.key,
            record.headers,
            number,
            producer,
        )
        for record in records
        if record.value is not None
    ]


log = structlog.get_logger()

_BATCH_RECORDS, _BATCH_BYTES = 4096, 4 << 20
_CAUGHT_UP = 256  # records in a batch
_REFRESH_SECONDS = 2.0
_REJOIN_SECONDS = 0.2  # a member that keeps failing must not keep the group rebalancing
_BLOCKED_SECONDS = 5.0  # a change of leader takes less


class KafkaSource:
    def __init__(
        self,
        settings: Settings,
        *,
        once: bool,
        outputs: Collection[str] = (),
        batch_records: int = _BATCH_RECORDS,
        cluster: Cluster | None = None,
    ) -> None:
        """`outputs` may grow; a pattern never takes them in.

        Sharing the sink's `cluster` lets the source take less while writing is throttled.
        """
        self._settings, self._once, self._outputs = settings, once, outputs
        self._batch_records = batch_records
        self._group = settings.kafka.group_id
        self._cluster = cluster or Cluster(settings.kafka)
        self._topics: dict[str, int] = {}
        self._stops: Offsets = {}
        self._member = Member(self._cluster, self._stops)
        self._sizer = BatchSizer(self._cluster.quota, has_window=bool(settings.priority.window_ms))
        self._tasks: list[asyncio.Task[None]] = []
        metrics.declare_source(self._group)

    async def start(self) -> None:
        wanted = self._settings.input
        self._topics = await find_inputs(self._cluster, self._settings, self._outputs)
        missing = sorted(set(wanted.topics) - self._topics.keys())
        if missing and self._once:
            raise RouterError(f"kafka: there is no input topic {', '.join(missing)}")
        if missing or not self._topics:
            log.warning("waiting for input topics to appear", topics=missing or wanted.pattern)
        partitions = partitions_of(self._topics)
        await set_start(self._cluster, self._group, partitions, wanted.start)
        if self._once:
            self._stops |= await known_ends(self._cluster, partitions)
        self._cluster.watch()
        self._tasks = [*map(asyncio.create_task, (self._keep_serving(), self._keep_refreshing()))]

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
        if not fetcher or fetcher is not self._member.fetcher:
            return Batch([], ends_window=True)  # a rebalance is waiting for what is in hand
        chunks = fetcher.read(one_partition=self._commits_partitions_apart)
        most_bytes = min(self._sizer.room, _BATCH_BYTES)
        envelopes, ranges, size = gather(chunks, self._batch_records, most_bytes, self._group)
        self._sizer.take(size)
        # Prefetch only under a backlog. Otherwise it would return with the first new record,
        # and those that follow would wait for the batch after.
        if len(envelopes) >= _CAUGHT_UP:
            fetcher.request()
        return Batch(
            envelopes, ranges or None, self._commits_partitions_apart or self._sizer.room <= 0
        )

    async def acknowledge(self, batch: Batch) -> None:
        if not (ranges := _ranges(batch)):
            return
        commit.mark_done(ranges)
        if self._member.assignment and all(state.done == state.fetched for state in self._states):
            await commit.commit_transaction(self._member.assignment.generation, self._states)
            self._sizer.settle()

    async def release(self, batch: Batch) -> None:
        for state, _, _ in _ranges(batch):
            state.fetched = state.done
            producer = state.producer
            if not producer or producer.is_retired:
                continue
            if producer.has_open_transaction or producer.is_incomplete or not state.is_settled:
                late = f"took over {TRANSACTION_SECONDS} s" if producer.has_timed_out else "failed"
                self._member.fail(f"the transaction {producer.name} {late}")
        self._sizer.settle()

    async def commit(self) -> None:
        """Under at_least_once, commit what is acknowledged now, and not a moment later."""
        await self._member.commit_offsets(self._cluster.timeout)

    def health(self) -> Health:
        member, states = self._member, self._states
        lag = {state.name: max(0, state.end - state.done) for state in states}
        if not self._cluster.reachable or (self._topics and not member.assignment):
            return Health("disconnected", lag)
        stalled_since = member.paused_since or member.heard_at
        if (self._topics and time.monotonic() - stalled_since > self._cluster.timeout) or any(
            state.is_damaged or state.failing_for > _BLOCKED_SECONDS for state in states
        ):
            return Health("blocked", lag)
        return Health("connected", lag)

    async def close(self) -> None:
        tasks, self._tasks = self._tasks, []
        try:
            await cancel(*tasks)
            await self._member.close()
        finally:
            await self._cluster.close()

    @property
    def _states(self) -> Collection[PartitionState]:
        return self._member.states.values()

    @property
    def _commits_partitions_apart(self) -> bool:
        assignment, delivery = self._member.assignment, self._settings.kafka.delivery
        return delivery == "exactly_once" and not (assignment and assignment.fenced_by_generation)

    def _is_drained(self) -> bool:
        if not self._topics:
            return True
        if not self._member.fetcher or any(state.wants_more for state in self._states):
            return False
        damaged = [f"{state.name}/{state.fetched}" for state in self._states if state.is_damaged]
        if damaged and all(state.done == state.fetched for state in self._states):
            raise RouterError(f"kafka: the rest is done, but {', '.join(damaged)} is damaged")
        return not damaged

    async def _keep_serving(self) -> None:
        last_cause = None
        while True:
            try:
                if self._topics:
                    await self._member.serve(self._topics)
                last_cause = None
            except TransientError as error:
                if last_cause != (last_cause := str(error)):
                    log.warning("cannot join the group yet", cause=last_cause)
            await asyncio.sleep(_REJOIN_SECONDS)

    async def _keep_refreshing(self) -> None:
        was_failing = False
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            try:
                await self._refresh()
            except TransientError as error:
                if not was_failing:
                    log.warning("cannot follow the input topics", cause=str(error))
                was_failing = True
            else:
                was_failing = False

    async def _refresh(self) -> None:
        """Notice new topics, partitions and leaders, and keep the lag up to date."""
        if not self._once:
            self._topics = await find_inputs(self._cluster, self._settings, self._outputs)
            assignment = self._member.assignment
            if assignment and self._member.fetcher and assignment.topics != self._topics:
                self._member.rejoin()
        states = self._member.states
        damaged = sum(state.is_damaged for state in states.values())
        metrics.BLOCKED_PARTITIONS.labels(self._group).set(damaged)
        for partition, end in (await known_ends(self._cluster, states)).items():
            states[partition].end = end
            if self._once:  # it had no leader at the start
                states[partition].stop = self._stops.setdefault(partition, end)


def _ranges(batch: Batch) -> list[OffsetRange]:
    return cast(list[OffsetRange], batch.receipt or [])
