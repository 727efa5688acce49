import asyncio
import random

import pytest
from aiokafka import TopicPartition
from confluent_kafka import Producer

from router.connectors.kafka.client.protocol import Position
from router.errors import TransientError
from tests.support.commands import wait_until

EXACTLY_ONCE = {"delivery": "exactly_once"}
BOTH_MODES = pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])


@BOTH_MODES
async def test_what_was_fetched_or_published_but_not_acknowledged_is_not_committed(site, delivery):
    site.fill(3)
    source, sink = await site.open(kafka={"delivery": delivery})
    await sink.publish(site.forwarded(await site.next_batch(source)))
    await source.close()
    assert site.committed() == [None]

    await site.drain(kafka={"delivery": delivery})

    wait_until(
        lambda: site.values() == [b"0", b"1", b"2"] * (1 if delivery == "exactly_once" else 2)
    )


async def test_a_later_batch_never_commits_past_a_released_one(site):
    site.fill(2)
    source, _ = await site.open()
    first = await site.next_batch(source)
    site.fill(1)
    second = await site.next_batch(source)
    await source.release(first)
    await source.acknowledge(second)
    assert (await site.next_batch(source)).envelopes[0].source == f"{site.inbox}/0/0"
    await source.close()
    assert site.committed() == [None]


async def test_a_window_is_one_transaction_and_keeps_its_order_across_input_partitions(site):
    site.fill(4, partitions=2)
    source, sink = await site.open(kafka=EXACTLY_ONCE)
    batches = []
    for wanted in 4, 8:
        while len(site.forwarded(*batches)) < wanted:
            batches.append(await site.next_batch(source))
        site.fill(4, partitions=2)
    await sink.publish(sorted(site.forwarded(*batches), key=lambda out: out.value, reverse=True))

    await source.acknowledge(batches[0])
    assert (site.values(), site.committed()) == ([], [None, None])
    for batch in batches[1:]:
        await source.acknowledge(batch)

    wait_until(lambda: site.values() == [b"3", b"3", b"2", b"2", b"1", b"1", b"0", b"0"])


async def test_a_window_over_many_partitions_is_one_transaction_in_any_order(site):
    site.fill(640, partitions=32)
    source, sink = await site.open(kafka=EXACTLY_ONCE, priority={"window_ms": 1000})
    batches = []
    while len(outgoing := site.forwarded(*batches)) < 640:
        batches.append(await site.next_batch(source))
    random.Random(0).shuffle(outgoing)

    await sink.publish(outgoing)
    for batch in batches:
        await source.acknowledge(batch)

    wait_until(lambda: site.values() == [out.value for out in outgoing])
    assert site.broker.read(site.out)[-1].offset() == 639, "no transaction's marker lies between"
    assert site.committed() == [20] * 32


async def test_a_member_that_has_lost_a_partition_cannot_commit_for_it(site):
    """Its transactional id is still its own, so only the group's generation can fence it."""
    site.fill(2, partitions=2)
    source, sink = await site.open(kafka=EXACTLY_ONCE)
    batch = await site.next_batch(source)
    await sink.publish(site.forwarded(batch))
    producer, generation = (
        batch.envelopes[0].producer,
        source._member.checkpoint.assignment.generation,
    )
    past = generation._replace(number=generation.number - 1)
    with pytest.raises(TransientError, match="ILLEGAL_GENERATION"):
        await producer.add_offsets(past, {TopicPartition(site.inbox, 1): Position(1)})


@pytest.mark.parametrize("fenced_before", ["publishing", "committing"])
async def test_a_zombie_is_fenced_and_rejoins_without_a_duplicate(site, fenced_before):
    site.fill(3)
    source, sink = await site.open(kafka=EXACTLY_ONCE)
    batch = await site.next_batch(source)
    if fenced_before == "committing":
        await sink.publish(site.forwarded(batch))
    successor = Producer(site.broker.options(transactional_id=f"{site.group}.{site.inbox}.0"))
    await asyncio.to_thread(successor.init_transactions)

    with pytest.raises(TransientError, match="EPOCH"):
        if fenced_before == "committing":
            await source.acknowledge(batch)
        else:
            await sink.publish(site.forwarded(batch))
    await source.release(batch)
    again = await site.next_batch(source)
    await sink.publish(site.forwarded(again))
    await source.acknowledge(again)

    wait_until(lambda: site.values() == [b"0", b"1", b"2"])


async def test_a_transaction_with_a_failed_send_never_commits(site):
    site.fill(2)
    (site.folder / "file").touch()
    source, sink = await site.open(kafka=EXACTLY_ONCE, output={"spool": site.folder / "file" / "x"})
    batch = await site.next_batch(source)
    outgoing = site.forwarded(batch)
    outgoing[1].destination = site.broker.create(site.unrouted, config={"max.message.bytes": 10})
    with pytest.raises(TransientError):
        await sink.publish(outgoing)
    with pytest.raises(TransientError):
        await source.acknowledge(batch)
    await source.close()
    assert (site.values(), site.committed()) == ([], [None])


@BOTH_MODES
async def test_members_hand_partitions_over_without_a_duplicate(site, delivery):
    site.fill(0, partitions=4)
    members, tasks, stop = [], [], asyncio.Event()

    async def feed_until(condition):
        sent = 0
        while not condition():
            await asyncio.to_thread(site.fill, 40, 4)
            sent += 40
        return sent

    def shares():
        return [len(source.health().lag) for source, _ in members]

    total = 0
    for expected in [4], [2, 2]:
        members.append(await site.open(kafka={"delivery": delivery}))
        tasks.append(asyncio.create_task(site.forward(*members[-1], until=stop.is_set)))
        total += await feed_until(lambda expected=expected: shares() == expected)
    stop.set()
    await asyncio.gather(*tasks)
    for source, _ in members:
        await source.close()
    await site.drain(kafka={"delivery": delivery})

    wait_until(lambda: len(site.values()) == total)
