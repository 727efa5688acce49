"""An input's log is cut short, or its topic is made again, so that old offsets mean new records."""

import asyncio
from contextlib import AsyncExitStack
from itertools import product

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka import Consumer, TopicPartition
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from router.errors import TransientError
from tests.connectors.kafka.conftest import Site
from tests.support.kafka import Broker

DELIVERIES = "at_least_once", "exactly_once"
BOTH_MODES = pytest.mark.parametrize("delivery", DELIVERIES)


def named(stem, count):
    return [b"%s-%d" % (stem, number) for number in range(count)]


def resets(site):
    return REGISTRY.get_sample_value("router_kafka_offset_resets_total", {"group": site.group})


def commit(site, offset, **more):
    """As another program would."""
    consumer = Consumer(site.broker.options(group_id=site.group))
    consumer.commit(offsets=[TopicPartition(site.inbox, 0, offset, **more)], asynchronous=False)
    consumer.close()


def last_commit(site):
    consumer = Consumer(site.broker.options(group_id=site.group))
    [found] = consumer.committed([TopicPartition(site.inbox, 0)], timeout=30)
    consumer.close()
    return found


async def last_note(site):
    """confluent-kafka reads past the end of a commit's metadata, so aiokafka is asked."""
    admin = AIOKafkaAdminClient(bootstrap_servers=site.broker.address)
    await admin.start()
    [found] = (await admin.list_consumer_group_offsets(site.group)).values()
    await admin.close()
    return found.metadata


async def take(site, source, sink, count):
    """A stopped broker may fail an attempt, as the daemon expects."""
    seen = []
    while len(seen) < count:
        batch = await site.next_batch(source)
        try:
            await sink.publish(site.forwarded(batch))
            await source.acknowledge(batch)
        except TransientError:
            await source.release(batch)
        else:
            seen += (envelope.value for envelope in batch.envelopes)
    return seen


@pytest.mark.slow
async def test_a_log_that_is_cut_short_is_read_on_from_the_cut(tmp_path):
    """Ten of 100 records are lost. The new ones end before the old position, or after it.

    All the cases share one restart of the broker.
    """
    async with AsyncExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path))
        cases = []
        for delivery, count, stays_up in product(DELIVERIES, (5, 25), (True, False)):
            site, kafka = Site(broker, tmp_path), {"delivery": delivery}
            stack.push_async_callback(site.close)
            broker.create(site.inbox)
            for values in named(b"old", 90), named(b"lost", 10):
                await asyncio.to_thread(broker.produce, site.inbox, values)
            source, sink = await site.open(kafka=kafka)
            await take(site, source, sink, 100)
            if not stays_up:
                await source.close()
                assert (await asyncio.to_thread(last_commit, site)).leader_epoch == 0
            cases.append((site, kafka, named(b"new", count), stays_up and (source, sink)))

        await asyncio.to_thread(broker.stop)
        for site, *_ in cases:
            broker.cut_log(site.inbox, 0, 90)
        await asyncio.to_thread(broker.start)

        for site, kafka, new, running in cases:
            await asyncio.to_thread(broker.produce, site.inbox, new)
            if running:
                assert await take(site, *running, len(new)) == new
            else:
                assert [it.value for it in await site.drain(kafka=kafka)] == new
            assert resets(site) == 1


@BOTH_MODES
@pytest.mark.parametrize("count", [5, 10, 30])
async def test_a_topic_that_is_made_again_is_read_from_its_start(site, delivery, count):
    site.fill(10)
    source, sink = await site.open(kafka={"delivery": delivery})
    await take(site, source, sink, 10)

    site.broker.delete(site.inbox)
    site.broker.produce(site.broker.create(site.inbox), new := named(b"new", count))

    with capture_logs() as logs:
        assert await take(site, source, sink, count) == new
    assert [it["event"] for it in logs if it["log_level"] == "error"] == [
        "the topic was made again"
    ]
    assert resets(site) == 1


@BOTH_MODES
@pytest.mark.parametrize("count", [10, 30])
async def test_an_offset_from_the_old_topic_is_recognised_after_a_restart(site, delivery, count):
    """Kafka deletes a topic's offsets with it, but a member may commit one just afterwards."""
    site.fill(10)
    await site.drain(kafka={"delivery": delivery})
    late, note = last_commit(site), await last_note(site)
    site.broker.delete(site.inbox)
    site.broker.produce(site.broker.create(site.inbox), new := named(b"new", count))
    commit(site, late.offset, metadata=note, leader_epoch=late.leader_epoch)

    assert [it.value for it in await site.drain(kafka={"delivery": delivery})] == new
    assert await site.drain(kafka={"delivery": delivery}) == []
    assert resets(site) == 1


@pytest.mark.parametrize("note", ["", "router 1: cluster mirrored, topic " + "ab" * 16])
async def test_an_offset_from_an_older_release_or_another_cluster_is_believed(site, note):
    site.fill(3)
    commit(site, 2, metadata=note, leader_epoch=7)
    assert [it.value for it in await site.drain()] == [b"2"]
    assert not resets(site)


async def test_a_bare_offset_beyond_the_end_skips_nothing(site):
    site.fill(3)
    commit(site, 10)
    assert len(await site.drain()) == 3
    assert resets(site) == 1
