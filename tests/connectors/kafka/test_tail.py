import asyncio
import json

import pytest
from confluent_kafka import Producer

from router.connectors.base import Wanted
from router.connectors.configuration import Settings
from router.connectors.kafka.tail import KafkaFollower, output_test
from tests.support.commands import router, wait_until
from tests.support.daemon import write_config
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.needs import free_port
from tests.support.toy import story


@pytest.fixture
def keys(broker):  # noqa: F811 - the fixture imported above
    group = unique("g")
    return {
        "kafka": {"bootstrap_servers": broker.address, "group_id": group},
        "input": {"topics": [f"{group}.inbox"]},
        "output": {"topic": "{group}.{topic}"},
        "metrics": {"port": None},
    }


def record(name):
    headers = {"id": name, "topic": "x", "priority": "0.5", "band": "normal"}
    return {"value": b"text", "headers": [(f"router.{k}", v) for k, v in headers.items()]}


def test_it_shows_what_a_daemon_routed_and_joins_no_group(broker, keys, tmp_path, toy_model):  # noqa: F811 - a fixture
    inbox = broker.create(keys["input"]["topics"][0])
    stories = [story(topic, n) for topic in ("sport", "billing") for n in range(3)]
    broker.produce(inbox, [*(json.dumps(it).encode() for it in stories), bytes(range(256))])
    config = write_config(tmp_path, model=toy_model, **keys)
    router("run", "--config", config, "--once")

    def groups():
        return {it.group_id for it in broker.admin().list_consumer_groups().result(30).valid}

    def tail(*options):
        lines = router("tail", "--config", config, "--once", *options).stdout.splitlines()
        return [line.split("\t") for line in lines]

    before, rows = groups(), tail()
    assert {(row[5], row[7]) for row in rows[:-1]} == {(it["id"], it["title"]) for it in stories}
    assert rows[-1][3] == "(unreadable)"
    assert [row[1] for row in rows] == sorted((row[1] for row in rows), reverse=True)
    assert tail("--topic", "sport") == [row for row in rows if row[3] == "sport"]
    assert groups() == before


async def test_it_finds_new_topics_and_shows_only_committed_records(broker, keys):  # noqa: F811 - a fixture
    group = keys["kafka"]["group_id"]
    broker.produce(broker.create(f"{group}.x"), [*map(record, "abc"), b"not a router's"])
    follower = KafkaFollower(Settings.model_validate(keys), Wanted())
    try:
        assert [entry.id for entry in await follower.read(2)] == ["b", "c"]
        later = broker.create(f"{group}.later")
        producer = Producer(broker.options(transactional_id=group))
        producer.init_transactions(60)
        for name, end in ("no", producer.abort_transaction), ("yes", producer.commit_transaction):
            producer.begin_transaction()
            producer.produce(later, **record(name))
            producer.flush(60)
            end(60)
        wait_until(lambda: broker.read(later))
        async with asyncio.timeout(60):
            while not (entries := await follower.read(None)):  # noqa: ASYNC110 - it has no event
                await asyncio.sleep(0.1)
        assert [entry.id for entry in entries] == ["yes"]
        broker.admin().delete_topics([later])[later].result(30)
        wait_until(lambda: later not in broker.topics())
        broker.produce(f"{group}.x", [record("d")])
        assert [entry.id for entry in await follower.read(None)] == ["d"]
    finally:
        await follower.aclose()


@pytest.mark.slow
def test_a_broker_that_is_down_is_named(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    config = write_config(tmp_path, kafka={"bootstrap_servers": address})
    done = router("tail", "--config", config, check=False)
    assert done.returncode == 1
    assert f"cannot reach Kafka at {address}" in done.stderr


NAMES = "inbox", "sport", "r.sport.high", "r.new.low", "finance", "router.unrouted"


@pytest.mark.parametrize(
    ("template", "wanted", "expected"),
    [
        ("r.{topic}.{band}", Wanted(), NAMES[2:]),
        ("r.{topic}.{band}", Wanted(bands={"high"}), ("r.sport.high", "finance")),
        ("r.{topic}.{band}", Wanted(topics={"billing"}), ("finance",)),
        ("{topic}", Wanted(), ("sport", "finance", "router.unrouted")),
    ],
)
def test_only_outputs_are_read(toy_model, template, wanted, expected):
    output = {"topic": template, "routes": {"billing": "finance"}}
    settings = Settings.model_validate({"model": toy_model, "output": output})
    assert tuple(filter(output_test(settings, wanted), NAMES)) == expected


def test_each_tenants_outputs_are_read_but_not_what_a_replay_keeps():
    output = {"topic": "{input_topic}.{topic}", "unrouted": "{input_topic}.none"}
    settings = Settings.model_validate({"input": {"topics": ["a", "b"]}, "output": output})
    names = "a", "a.sport", "b.none", "b.none.replay", "c.sport"
    assert list(filter(output_test(settings, Wanted()), names)) == ["a.sport", "b.none"]
