"""The commit sequence, in seven steps. No offset passes a message whose outputs are in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, cast

from aiokafka import TopicPartition

from router.connectors.kafka.client.cluster import together
from router.connectors.kafka.client.group import (
    Committed,
    Group,
    MemberAssignment,
    committed,
    transactional_id,
)
from router.connectors.kafka.client.producer import TRANSACTION_SECONDS, Producer
from router.connectors.kafka.client.protocol import Position, Positions, RefusedError
from router.connectors.kafka.headers import Consumed
from router.pipeline.envelope import Outgoing

NO_STOP = 2**63
_FENCED_AT_ONCE = 8  # each takes a connection


@dataclass(slots=True, eq=False)
class PartitionState:
    """An input partition. Its positions move in turn: first `fetched`, and last `committed`."""

    partition: TopicPartition
    is_transactional: bool
    committed: Position  # the broker knows this
    done: Position  # every output before it is acknowledged
    fetched: Position
    is_new: bool = False  # the group has no offset here, so 0 stands for the log's start
    is_checked: bool = False  # a leader has confirmed that its log has this position
    start_time: datetime | None = None  # where to start, once a leader can tell the offset
    stop: int = NO_STOP  # where --once ends
    end: int = 0  # the log's end, when last heard
    is_damaged: bool = False  # the next batch cannot be read
    failing_since: float | None = None  # when fetches began to fail
    next_fetch_at: float = 0.0  # those that have waited longest go first

    @property
    def name(self) -> str:
        return f"{self.partition.topic}/{self.partition.partition}"

    @property
    def wants_more(self) -> bool:
        return not self.is_damaged and (self.fetched.offset < self.stop or not self.is_checked)

    @property
    def is_settled(self) -> bool:
        return self.fetched == (self.committed if self.is_transactional else self.done)

    def move_to(self, position: Position) -> None:
        self.committed = self.done = self.fetched = position


class OffsetRange(NamedTuple):
    """The part of one partition that a batch covers, records or not."""

    state: PartitionState
    start: Position
    end: Position  # before `start` if the log was cut short or made again


States = dict[TopicPartition, PartitionState]


class Checkpoint(NamedTuple):
    """A member's progress through its partitions, from one rebalance to the next."""

    group: Group
    assignment: MemberAssignment
    states: States
    producer: Producer | None  # under exactly_once, what writes all the outputs


async def take_over(
    group: Group, assignment: MemberAssignment, before: States, *, transactional: bool
) -> Checkpoint:
    """`before` is what this member held until the rebalance."""
    # 1. Under exactly_once, fence the partitions' last holders. Only then are their offsets final.
    producer = await _fence(group, assignment.partitions) if transactional else None
    # 2. Start from the committed offsets. Under at_least_once, a member that keeps a partition
    #    goes on from where it was, and so repeats nothing that failed to commit.
    starts = await committed(group.cluster, group.name, assignment.partitions, stable=transactional)
    states = {}
    for partition in assignment.partitions:
        start, start_time = starts.get(partition, Committed(Position(0)))
        state = before.get(partition)
        if transactional or not (
            state and state.committed.offset <= start.offset <= state.done.offset
        ):
            state = PartitionState(partition, transactional, start, start, start)
            state.is_new, state.start_time = partition not in starts, start_time
        states[partition] = state
    return Checkpoint(group, assignment, states, producer)


def begin_transaction(outgoing: Sequence[Outgoing]) -> Producer:
    # 3. Under exactly_once, the outputs of a batch or a window go into one transaction. It has the
    #    producer that they were fetched under, which a rebalance retires.
    producers = {cast(Consumed, out.envelope).producer for out in outgoing}
    for producer in producers:
        assert producer is not None
        producer.require_current()
    [producer] = cast(set[Producer], producers)
    producer.is_incomplete = True
    return producer


def outputs_are_written(producer: Producer) -> None:
    # 4. The sink sends, and waits until all in-sync replicas hold every output.
    producer.is_incomplete = False


async def acknowledge(checkpoint: Checkpoint, ranges: Sequence[OffsetRange]) -> bool:
    """Returns whether all that was fetched is now done."""
    _, assignment, states, producer = checkpoint
    if producer:
        producer.require_current()
    # 5. A range is done only if all before it is, so that a failed batch is never passed.
    for state, start, end in ranges:
        if state.done == start:
            state.done = end
    if any(state.done != state.fetched for state in states.values()):
        return False
    # 6. Under exactly_once, when the last fetched batch is done, put the offsets into the
    #    transaction and commit both at once. The broker refuses a member that has been replaced.
    if producer and (due := _uncommitted(states)):
        if producer.is_incomplete:
            raise RefusedError(f"the transaction {producer.name} lacks some of its outputs")
        await producer.add_offsets(assignment.generation, due)
        await producer.end_transaction(commit=True)
        _mark_committed(states, due)
    return True


async def commit_offsets(checkpoint: Checkpoint) -> None:
    # 7. Under at_least_once, commit what is done from a task of its own, where it delays no
    #    message; and once more before giving partitions up. A failure only means repeats.
    group, assignment, states, producer = checkpoint
    if not producer and (due := _uncommitted(states)):
        await group.commit(assignment.generation, due)
        _mark_committed(states, due)


def release(checkpoint: Checkpoint, ranges: Sequence[OffsetRange]) -> str | None:
    """After a failure, the ranges are fetched again. Returns the cause if a transaction is lost."""
    for state, _, _ in ranges:
        state.fetched = state.done
    if not (producer := checkpoint.producer) or producer.is_retired:
        return None
    is_settled = all(state.is_settled for state, _, _ in ranges)
    if is_settled and not (producer.has_open_transaction or producer.is_incomplete):
        return None
    late = f"took over {TRANSACTION_SECONDS} s" if producer.has_timed_out else "failed"
    return f"the transaction {producer.name} {late}"


async def _fence(group: Group, partitions: list[TopicPartition]) -> Producer | None:
    """Start each partition's transactional id, and return the first."""
    names, producers = [transactional_id(group.name, it) for it in partitions], []
    for first in range(0, len(names), _FENCED_AT_ONCE):
        some = names[first : first + _FENCED_AT_ONCE]
        producers += await together(Producer.start(group.cluster, name) for name in some)
    return next(iter(producers), None)


def _uncommitted(states: States) -> Positions:
    return {partition: it.done for partition, it in states.items() if it.done != it.committed}


def _mark_committed(states: States, positions: Positions) -> None:
    for partition, position in positions.items():
        states[partition].committed = position
