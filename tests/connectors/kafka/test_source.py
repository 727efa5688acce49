import asyncio
import math
import time
from datetime import UTC, datetime

import pytest
from aiokafka.errors import OffsetOutOfRangeError
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions
from prometheus_client import REGISTRY

from router.connectors.kafka.client import fetching
from router.connectors.kafka.client.fetching import Fetched
from router.errors import RouterError, TransientError
from tests.support.commands import wait_until
from tests.support.kafka import unique

BOTH_MODES = pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])


def values(envelopes):
    return [envelope.value for envelope in envelopes]


def counted(site, name):
    return REGISTRY.get_sample_value(f"router_kafka_{name}", {"group": site.group})


@BOTH_MODES
async def test_once_reads_what_is_there_and_the_next_run_goes_on(site, delivery):
    site.fill(9, partitions=3)
    source, sink = await site.open(once=True, kafka={"delivery": delivery})
    site.broker.produce(site.inbox, [{"value": b"late", "partition": 1, "timestamp": 77}])
    assert len(await site.forward(source, sink)) == 9
    await source.close()
    wait_until(lambda: site.committed() == [3, 3, 3])

    [late] = await site.drain(kafka={"delivery": delivery})

    assert (late.value, late.source, late.timestamp_ms) == (b"late", f"{site.inbox}/1/3", 77)
    wait_until(lambda: len(site.values()) == 10)


@BOTH_MODES
async def test_tombstones_and_aborted_records_are_passed_over(site, delivery):
    site.broker.create(site.inbox)
    producer = Producer(site.broker.options(transactional_id=unique("t")))
    producer.init_transactions()
    for value, keep in (b"no", False), (b"yes", True), (None, True), (b"", True), (b"no", False):
        producer.begin_transaction()
        producer.produce(site.inbox, value, key=b"k", headers=[("empty", None)])
        producer.flush()
        producer.commit_transaction() if keep else producer.abort_transaction()
    assert site.values(site.inbox) == [b"yes", None, b""]

    assert values(await site.drain(kafka={"delivery": delivery})) == [b"yes", b""]
    wait_until(lambda: site.committed() == [10])
    assert counted(site, "tombstones_total") == 1


async def test_a_slow_sink_commits_part_of_what_was_produced_together(site):
    site.fill(20, partitions=1)
    source, _ = await site.open(once=True)
    source.batch_limit, taken = 3, []
    while len(taken) < 6:
        batch = await source.fetch(1)
        assert len(batch.envelopes) in (0, 3)
        taken += batch.envelopes
        await source.acknowledge(batch)
    await source.close()
    wait_until(lambda: site.committed() == [6])
    sources = [it.source for it in (*taken, *await site.drain())]
    assert sources == [f"{site.inbox}/0/{offset}" for offset in range(20)]


async def test_latest_applies_only_the_first_time(site):
    site.fill(4, partitions=2)
    latest = {"topics": [site.inbox], "start": "latest"}
    assert await site.drain(input=latest) == []
    site.broker.admin().create_partitions([NewPartitions(site.inbox, 3)])[site.inbox].result()
    site.broker.produce(site.inbox, [{"value": b"new", "partition": n} for n in (0, 2)])
    assert values(await site.drain(input=latest)) == [b"new", b"new"]


async def test_a_time_to_start_at(site):
    site.broker.create(site.inbox, 2)
    now = int(time.time())
    ages = [(0, 300), (0, 100), (0, 50), (1, 300)]
    records = [{"value": b"%d" % a, "partition": p, "timestamp": (now - a) * 1000} for p, a in ages]
    site.broker.produce(site.inbox, records)
    start = datetime.fromtimestamp(now - 100, UTC)
    assert values(await site.drain(input={"topics": [site.inbox], "start": start})) == [
        b"100",
        b"50",
    ]


async def test_a_pattern_takes_in_new_topics_from_their_start_but_never_an_output(site):
    source, sink = await site.open(input={"pattern": rf"{site.group}\.", "start": "latest"})
    assert source.health().state == "connected"
    for count, topic in enumerate((site.inbox, f"{site.inbox}2"), 1):
        site.broker.produce(site.broker.create(topic), [topic.encode()])
        batch = await site.next_batch(source)
        await sink.publish(site.forwarded(batch))
        await source.acknowledge(batch)
        assert values(batch.envelopes) == [topic.encode()]
        assert len(source.health().lag) == count


async def test_a_missing_input_is_an_error_for_once_and_is_never_created(site):
    with pytest.raises(RouterError, match=f"no input topic {site.inbox}"):
        await site.drain()
    source, _ = await site.open()
    assert (await source.fetch(0.2)).envelopes == []
    assert site.inbox not in site.broker.topics()


async def test_an_offset_that_retention_has_passed_is_reset_and_counted(site):
    site.fill(2)
    await site.drain()
    site.fill(6)
    [deleted] = site.broker.admin().delete_records([TopicPartition(site.inbox, 0, 5)]).values()
    deleted.result()
    assert values(await site.drain()) == [b"3", b"4", b"5"]
    assert counted(site, "offset_resets_total") == 1


@BOTH_MODES
async def test_a_replica_that_is_catching_up_does_not_restart_a_partition(
    site, delivery, monkeypatch
):
    site.fill(4)
    await site.drain(kafka={"delivery": delivery})
    site.broker.produce(site.inbox, [b"new"])
    real, answers = fetching.fetch, [Fetched(OffsetOutOfRangeError.errno, -1, [], b"")]

    async def first_from_the_replica(cluster, broker, positions, *limits):
        if answers:
            return dict.fromkeys(positions, answers.pop())
        return await real(cluster, broker, positions, *limits)

    monkeypatch.setattr(fetching, "fetch", first_from_the_replica)
    assert values(await site.drain(kafka={"delivery": delivery})) == [b"new"]
    assert not answers and not counted(site, "offset_resets_total")


async def test_lag_counts_what_is_not_yet_acknowledged(site):
    site.fill(5)
    source, _ = await site.open()
    batch = await site.next_batch(source)
    async with asyncio.timeout(30):
        while source.health().lag != {f"{site.inbox}/0": 5}:
            await source.fetch(0.1)
    await source.acknowledge(batch)
    assert source.health().lag == {f"{site.inbox}/0": 0}


async def test_a_batch_is_bounded_however_well_its_records_compress(site):
    site.broker.create(site.inbox)
    packed = {"compression_type": "zstd", "batch_size": 90_000_000, "linger_ms": 1000}
    site.broker.produce(site.inbox, [b"x" * 100_000] * 300, **packed)
    source, _ = await site.open()
    assert len((await site.next_batch(source)).envelopes) < 100


async def test_a_session_timeout_that_the_broker_refuses_is_named(site):
    site.fill(1)
    with pytest.raises(RouterError, match="session_timeout_ms"):
        await site.drain(kafka={"session_timeout_ms": 3_600_000})


async def test_a_static_member_takes_up_where_it_left_off(site):
    site.fill(2)
    assert values(await site.drain(kafka={"instance_id": "one"})) == [b"0", b"1"]
    site.broker.produce(site.inbox, [b"next"])
    assert values(await site.drain(kafka={"instance_id": "one"})) == [b"next"]
    group = site.broker.admin().describe_consumer_groups([site.group])[site.group].result()
    assert [member.group_instance_id for member in group.members] == ["one"]


async def test_with_no_backlog_a_batch_has_all_that_came_while_the_last_was_in_hand(site):
    site.fill(1)
    source, _ = await site.open()
    first = await site.next_batch(source)
    for value in b"a", b"b", b"c":
        await asyncio.to_thread(site.broker.produce, site.inbox, [value])
        await asyncio.sleep(0.05)  # long enough for a prefetch to take it alone
    await source.acknowledge(first)
    assert values((await site.next_batch(source)).envelopes) == [b"a", b"b", b"c"]


@BOTH_MODES
async def test_work_that_holds_up_the_event_loop_does_not_evict_the_member(site, delivery):
    site.fill(1)
    source, sink = await site.open(kafka={"delivery": delivery, "session_timeout_ms": 2000})
    batch = await site.next_batch(source)

    deadline = time.monotonic() + 4
    while time.monotonic() < deadline:
        pass
    group = site.broker.admin().describe_consumer_groups([site.group])[site.group].result()
    assert len(group.members) == 1

    await sink.publish(site.forwarded(batch))
    await source.acknowledge(batch)
    await source.close()
    wait_until(lambda: site.committed() == [1])
    assert not counted(site, "rejoins_total")


async def test_a_large_fetch_that_gets_no_answer_is_asked_again_smaller(site, monkeypatch):
    site.fill(1)
    real, sizes = fetching.fetch, []

    async def over_a_link_that_slows(cluster, broker, positions, seconds, size):
        sizes.append(size)
        if size > fetching.RESPONSE_BYTES:
            raise TransientError("no answer")
        return await real(cluster, broker, positions, seconds, size)

    monkeypatch.setattr(fetching, "fetch", over_a_link_that_slows)
    monkeypatch.setattr("router.connectors.kafka.source._QUICK_SECONDS", math.inf)
    source, sink = await site.open()
    await site.forward(source, sink, until=lambda: len(sizes) >= 3)
    assert sizes[:3] == [4 << 20, 8 << 20, 4 << 20]


async def test_a_batch_is_cut_from_a_larger_record_batch_and_nothing_is_passed(site):
    site.broker.create(site.inbox)
    written = [b"%4d" % number * 250 for number in range(900)]
    site.broker.produce(site.inbox, written, linger_ms=1000)
    source, sink = await site.open(once=True)
    first = await site.next_batch(source)
    await source.acknowledge(first)
    assert 200 < len(first.envelopes) < 300  # the first batch has room for 256 KiB
    assert values(first.envelopes + await site.forward(source, sink)) == written
