import asyncio
import json

import pytest
from structlog.testing import capture_logs

from router.connectors.configuration import Settings
from router.corrections.file import CorrectionsFile
from router.errors import RouterError
from router.training.learn.feedback import HEADER, Feedback
from tests.support.commands import wait_until
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.toy import story


def record(fields, *topics):
    return {"value": json.dumps(fields), "headers": [(HEADER, topic) for topic in topics]}


def feedback(address, group, topic, store, *, once=True):
    settings = Settings.model_validate({"kafka": {"bootstrap_servers": address, "group_id": group}})
    return Feedback(settings, topic, store, once=once)


async def test_bad_records_are_reported_and_the_rest_are_stored(broker, tmp_path):  # noqa: F811
    group, topic, store = (
        unique("g"),
        broker.create(unique("feedback")),
        CorrectionsFile(tmp_path / "c"),
    )
    bad = [
        b"\xff\0\xfe" * 40,
        b"plain text with no header",
        b"[" * 100_000,
        b'{"router_correction": 99}',
        {**record(story("sport")), "headers": [("router.topic", "sport")]},
        record(story("sport"), b"\xff"),
    ]
    sound = [
        record(story("sport", 1), "billing", "weather"),
        record(story("sport", 2), ""),
        record({**story("sport", 3), "topics": ["new"]}),
        record({**story("sport", 4), "topics": ["new"]}),
        record({"id": "sport-4", "withdraw": True}),
    ]
    broker.produce(topic, [*bad, {"value": None}, *sound])
    with capture_logs() as logs:
        await feedback(broker.address, group, topic, store).follow()

    assert [(it.message.id, it.topics, it.origin) for it in store.read().corrections] == [
        ("sport-1", ("billing", "weather"), "kafka"),
        ("sport-2", (), "kafka"),
        ("sport-3", ("new",), "kafka"),
    ]
    reported = [it["record"] for it in logs if it["event"] == "passed over a feedback record"]
    assert reported == [f"{topic}/0/{offset}" for offset in range(len(bad))]
    assert broker.committed(f"{group}.learn", topic) == [len(bad) + 1 + len(sound)]


async def test_the_offset_waits_until_the_correction_is_stored(broker, tmp_path):  # noqa: F811
    group, topic, store = (
        unique("g"),
        broker.create(unique("feedback")),
        CorrectionsFile(tmp_path / "c"),
    )
    store.path.mkdir()
    broker.produce(topic, [record(story("sport"), "billing")])
    with pytest.raises(RouterError, match=r"cannot .* the corrections"):
        await feedback(broker.address, group, topic, store).follow()
    assert broker.committed(f"{group}.learn", topic) in ([None], [0])

    with capture_logs() as logs:
        live = asyncio.create_task(
            feedback(broker.address, group, topic, store, once=False).follow()
        )

        async def until(event):
            async with asyncio.timeout(60):
                while not any(it["event"].startswith(event) for it in logs):  # noqa: ASYNC110 - logs give no event
                    await asyncio.sleep(0.05)

        await until("cannot take feedback now")
        store.path.rmdir()
        await until("stored corrections")
        await asyncio.to_thread(  # the commit follows the log line
            wait_until, lambda: broker.committed(f"{group}.learn", topic) == [1]
        )
        live.cancel()
        await asyncio.wait([live])
    assert [it.topics for it in store.read().corrections] == [("billing",)]
    assert broker.committed(f"{group}.learn", topic) == [1]


def test_the_daemons_input_cannot_be_the_feedback_topic(tmp_path):
    settings = Settings.model_validate({"input": {"pattern": "mail"}})
    with pytest.raises(RouterError, match="also an input"):
        Feedback(settings, "mail.feedback", CorrectionsFile(tmp_path / "c"), once=True)


async def test_a_routed_message_is_corrected_by_its_id(broker, tmp_path):  # noqa: F811
    group, topic, store = (
        unique("g"),
        broker.create(unique("feedback")),
        CorrectionsFile(tmp_path / "c"),
    )
    told = [story("sport", 1), story("sport", 2), story("weather", 2) | {"id": "sport-2"}]
    broker.produce(
        broker.create(f"{group}.unrouted"),
        [{"value": json.dumps(it), "headers": [("router.id", it["id"])]} for it in told],
    )
    wanted = {"topics": ["billing"], "corrected_by": "ann"}
    broker.produce(topic, [record({"id": f"sport-{number}", **wanted}) for number in (0, 1, 2)])
    with capture_logs() as logs:
        await feedback(broker.address, group, topic, store).follow()
    (stored,) = store.read().corrections
    assert (stored.message.body, stored.topics, stored.by) == (told[0]["body"], ("billing",), "ann")
    assert [it["cause"].split(";")[0] for it in logs if it["log_level"] == "error"] == [
        "no recent message has the id sport-0",
        "different messages have the id sport-2",
    ]


async def test_each_corrections_file_gets_every_record_once(broker, tmp_path):  # noqa: F811
    group, topic = unique("g"), broker.create(unique("feedback"), partitions=4)
    broker.produce(
        topic, [{**record(story("sport", n), "a"), "partition": n % 4} for n in range(20)]
    )
    stores = [CorrectionsFile(tmp_path / name) for name in ("one", "one", "two")]
    for _ in range(2):
        await asyncio.gather(
            *(feedback(broker.address, group, topic, it).follow() for it in stores)
        )
    assert [len(it.read().entries) for it in stores] == [20] * 3

    (tmp_path / "two.offsets").unlink()  # as the last release left it
    broker.produce(topic, [record(story("sport", 20), "a")])
    await feedback(broker.address, group, topic, stores[2]).follow()
    assert len(stores[2].read().entries) == 21
