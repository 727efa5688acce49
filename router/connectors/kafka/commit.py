"""The commit sequence, top to bottom. No offset passes a message whose outputs are in doubt."""

from collections.abc import Collection, Sequence
from typing import cast

from router.connectors.kafka.client.errors import RefusedError
from router.connectors.kafka.client.group import Generation, Group
from router.connectors.kafka.client.producer import Producer
from router.connectors.kafka.headers import Consumed
from router.connectors.kafka.partition_state import OffsetRange, PartitionState
from router.pipeline.envelope import Outgoing


def begin_transaction(outgoing: Sequence[Outgoing]) -> Producer:
    # 1. Under exactly_once, the outputs of a batch or a window go into one transaction, which
    #    cannot commit until the sink says that it is complete.
    producers = {cast(Consumed, out.envelope).producer for out in outgoing}
    for producer in producers:
        assert producer is not None
        producer.require_current()
    [producer] = cast(set[Producer], producers)
    producer.is_incomplete = True
    # 2. The sink sends, and waits until the broker has acknowledged every output.
    return producer


def mark_done(ranges: Sequence[OffsetRange]) -> None:
    # 3. A range is done only if all before it is, so that a failed batch is never passed.
    for state, start, end in ranges:
        if state.producer:
            state.producer.require_current()
        if state.done == start:
            state.done = end


async def commit_transaction(generation: Generation, states: Collection[PartitionState]) -> None:
    # 4. Under exactly_once, when the last fetched batch is done, put the offsets into the
    #    transaction and commit both at once. The broker refuses a member that has been replaced.
    due = {state: state.done for state in states if state.done != state.committed}
    if not due or not (producer := next(iter(due)).producer):
        return
    if producer.is_incomplete:
        raise RefusedError(f"the transaction {producer.name} lacks some of its outputs")
    await producer.add_offsets(generation, {state.partition: at for state, at in due.items()})
    await producer.end_transaction(commit=True)
    for state, offset in due.items():
        state.committed = offset


async def commit_offsets(
    group: Group, generation: Generation, states: Collection[PartitionState]
) -> None:
    # 5. Under at_least_once, commit what is done from a task of its own, where it delays no
    #    message; and once more before giving partitions up. A failure only means repeats.
    due = {s: s.done for s in states if not s.producer and s.done != s.committed}
    if due:
        await group.commit(generation, {state.partition: at for state, at in due.items()})
    for state, offset in due.items():
        state.committed = offset
