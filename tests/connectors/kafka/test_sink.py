import random
import time
from unittest.mock import ANY

import pytest
from aiokafka import TopicPartition
from confluent_kafka import KafkaError

from router.connectors.kafka.brokers import HEADROOM, open_cluster
from router.connectors.kafka.client.cluster import Connection
from router.connectors.kafka.client.producer import Producer
from router.connectors.kafka.client.protocol import Produce
from router.errors import RouterError
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.daemon import decision
from tests.support.kafka import headers
from tests.support.records import batch_of


def plain(topic, value, **fields):
    return Outgoing(topic, Envelope(value, "test", 0, **fields), value, None, None)


async def test_a_record_keeps_key_value_and_headers_and_gains_the_decision(site):
    came = [("trace", b"1"), ("none", None), ("router.topic", b"forged"), ("router.error", b"old")]
    envelope = Envelope(b"text", "inbox/2/7", 1234, b"key", [*came, ("trace", b"2")])
    made = decision("é-1", "high", grain=0.9, café=0.25)
    sink, before = await site.open_sink(), time.time()

    await sink.publish([Outgoing(site.out, envelope, b"text", made, made.topics[1], "normal")])

    [record] = site.broker.read(site.out)
    assert (record.key(), record.value()) == (b"key", b"text")
    assert record.timestamp()[1] >= int(before * 1000)
    assert record.headers() == [
        ("trace", b"1"),
        ("none", None),
        ("trace", b"2"),
        ("router.id", "é-1".encode()),
        ("router.topic", "café".encode()),
        ("router.priority", b"0.25"),
        ("router.probability", b"0.9"),
        ("router.band", b"normal"),
        ("router.decided_by", b"svm"),
        ("router.words_read", b"10"),
        ("router.model", b"m"),
        ("router.dedupe_key", ANY),
        ("router.timestamp", b"1234"),
        ("router.source", b"inbox/2/7"),
    ]


async def test_a_forwarded_record_says_only_where_it_came_from(site):
    sink = await site.open_sink(input={"directory": "."})
    await sink.publish([Outgoing(site.out, Envelope(b"x", "caf\udce9.eml", 5), b"x", None, None)])
    [record] = site.broker.read(site.out)
    assert headers(record) == {
        "router.dedupe_key": ANY,
        "router.timestamp": "5",
        "router.source": "caf\\udce9.eml",
    }


async def test_keys_land_where_another_client_puts_them(site):
    keys = [random.Random(n).randbytes(n % 23) for n in range(300)]
    site.broker.create(site.out, 7)
    site.broker.create(site.inbox, 7)
    site.broker.produce(site.inbox, [{"key": k, "value": k} for k in keys], partitioner="murmur2")

    await (await site.open_sink()).publish([plain(site.out, key, key=key) for key in keys])

    def partitions(topic):
        return sorted((record.value(), record.partition()) for record in site.broker.read(topic))

    assert partitions(site.out) == partitions(site.inbox)


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_one_input_partition_stays_in_order_over_many_batches(site, compression):
    sink = await site.open_sink(kafka={"compression": compression, "new_topics": {"partitions": 2}})
    values = [b"%05d" % n * 400 for n in range(1500)]

    await sink.publish([plain(site.out, v, partition=n % 3) for n, v in enumerate(values)])

    records = site.broker.read(site.out)
    assert [r.value() for r in records if r.partition() == 1] == values[1::3]
    assert [r.value() for r in records if r.partition() == 0] == sorted(values[::3] + values[2::3])


async def test_outputs_are_created_with_the_inputs_limit_and_dead_letters_never_expire(site):
    site.broker.create(site.inbox, config={"max.message.bytes": 5_000_000})
    await site.open_sink([site.out, site.dead_letter], kafka={"new_topics": {"partitions": 3}})

    assert site.broker.topics()[site.out] == 3
    out, dead_letter = map(site.broker.config, (site.out, site.dead_letter))
    assert out["max.message.bytes"] == dead_letter["max.message.bytes"] == str(5_000_000 + HEADROOM)
    assert dead_letter["retention.ms"] == "-1" != out["retention.ms"]


async def test_topics_that_cannot_be_created_are_named_with_the_cause(site):
    with pytest.raises(RouterError, match=f"may not create {site.out}, {site.unrouted}: .*replica"):
        await site.open_sink([site.out, site.unrouted], kafka={"new_topics": {"replication": 3}})
    assert site.inbox not in site.broker.topics(), "asking about a topic must not create it"


async def test_sequence_numbers_wrap_to_zero(site):
    partition = TopicPartition(site.broker.create(site.out), 0)
    cluster = open_cluster(site.settings().kafka)
    site.opened.append(cluster)
    producer, [leader] = await Producer.start(cluster), await cluster.by_leader([partition])
    producer.sequences[partition] = 2**31 - 3
    for _ in range(3):
        batch = batch_of([plain(site.out, b"x")] * 2)
        assert await producer.send(leader, {partition: batch}) == {partition: 0}
    assert (len(site.values()), producer.sequences[partition]) == (6, 3)


@pytest.mark.parametrize("name", ["NETWORK_EXCEPTION", "INVALID_MSG", "UNKNOWN_TOPIC_ID"])
async def test_a_retriable_error_is_known_by_its_number(site, monkeypatch, name):
    """The broker has written the batch, and its answer is changed on the way."""
    codes, send = [getattr(KafkaError, name)], Connection.send

    async def failing_once(self, request, *more):
        response = await send(self, request, *more)
        if isinstance(request, Produce) and codes:
            response.topics = [(site.out, [(0, codes.pop())])]
        return response

    monkeypatch.setattr(Connection, "send", failing_once)
    await (await site.open_sink()).publish([plain(site.out, b"once")])
    assert (site.values(), codes) == ([b"once"], [])
