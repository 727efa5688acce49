"""The commit sequence, top to bottom. No offset passes a message whose outputs are in doubt."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import cast

from aiokafka import AIOKafkaConsumer

from router.connectors.kafka.partition_state import Consumed, PartitionState, Span
from router.connectors.kafka.producer import Producer, together
from router.errors import TransientError
from router.pipeline.envelope import Outgoing


async def publish_in_transactions(
    outgoing: Sequence[Outgoing], send: Callable[[Sequence[Outgoing]], Awaitable[None]]
) -> None:
    """Under at_least_once the sink simply sends, and the sequence begins at step 3."""
    # 1. Note how far each partition's transaction will reach, before anything is sent.
    claims = set()
    for out in outgoing:
        record = cast(Consumed, out.envelope)
        claim = record.claim
        claim.in_transaction = max(claim.in_transaction, record.offset + 1)
        claims.add(claim)
    try:
        _require_held(claims)
        # 2. Send, and wait until the broker has acknowledged every output.
        await send(outgoing)
    except BaseException:
        # These transactions must never commit. The partitions' next holders abort them.
        for claim in claims:
            claim.lost = True
        raise


async def acknowledge(spans: Sequence[Span], group: str) -> None:
    # 3. Count a span as done only if all before it is, so that a failed batch is never passed.
    for claim, start, end in spans:
        if claim.done == start:
            claim.done = end
    # 4. Under exactly_once, commit now. But a priority window puts the outputs of several
    #    batches into one transaction, which must wait for the last of them.
    await together(
        _commit_transaction(claim, claim.producer, group)
        for claim, _, _ in spans
        if claim.producer and claim.done >= claim.in_transaction and claim.done > claim.committed
    )


async def _commit_transaction(claim: PartitionState, producer: Producer, group: str) -> None:
    _require_held([claim])
    try:
        # 5. Put the offset into the transaction that holds the outputs, and commit both at once.
        #    If another member has taken the partition meanwhile, the broker refuses.
        await producer.add_offset(group, claim.place, claim.done)
        await producer.end_transaction(commit=True)
    except BaseException:
        claim.lost = True  # whether it committed, only the broker can tell the next holder
        raise
    claim.committed = claim.done


async def commit_offsets(consumer: AIOKafkaConsumer, claims: Iterable[PartitionState]) -> None:
    # 6. Under at_least_once, commit what is done from a task of its own, where it delays no
    #    message; and once more before giving a partition up. A failure only means duplicates.
    due = {c: c.done for c in claims if not (c.producer or c.lost) and c.done != c.committed}
    if due:
        await consumer.commit({claim.place: offset for claim, offset in due.items()})
    for claim, offset in due.items():
        claim.committed = offset


def _require_held(claims: Iterable[PartitionState]) -> None:
    for claim in claims:
        if claim.lost:
            raise TransientError(f"{claim.name} was reassigned, and will be read again")
