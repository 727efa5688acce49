"""Sending on, to a directory, to Apache Kafka and to Dovecot."""

import asyncio
import json

import pytest

from router.connectors.directory.sink import DirectorySink
from router.errors import TransientError
from router.web.workspace import Workspace
from tests.support.daemon import decisions_in
from tests.support.dovecot import Dovecot
from tests.support.imap import mail
from tests.support.kafka import broker, headers, unique  # noqa: F401 - a fixture
from tests.support.site import BEARER, Site, mail_with, reviewers_of
from tests.support.toy import story

pytestmark = pytest.mark.slow

SPORT = "goal referee striker league penalty match coach"


def sent_on(site):
    lines = (it for it in decisions_in(site.folder) if it["decided_by"] == "correction")
    return [(it["id"], *(own["topic"] for own in it["topics"])) for it in lines]


def number_of(site, message_id):
    return site.kept.with_id(message_id)[0].number


async def test_one_large_message_is_named_and_holds_up_no_other(site, ann, bo):
    await site.route(mail_with({"film.mp4": bytes(1 << 20)}, SPORT))
    names = "sport-0", "attached@example.org", "sport-1"
    text = await ann.post("/answer", message=[*map(site.seen, names)], topic="billing", send="")
    assert sent_on(site) == [("sport-0", "billing"), ("sport-1", "billing")]
    assert "Sent 2 on, but not 1" in text
    assert "Match report: it is over 1 MiB" in await ann.get("/topics")
    assert "over 1 MiB" not in await ann.post("/send", dismiss="")
    await bo.get("/?kind=unsent")
    assert bo.asked == [site.seen("attached@example.org")]


async def test_a_failed_send_is_remembered_and_tried_again(site, ann, bo):
    lines = site.folder / "out" / "decisions.jsonl"
    lines.rename(lines.with_suffix(".old"))
    lines.mkdir()
    page = f"/messages/{number_of(site, 'sport-0')}"
    for name in "sport-0", "sport-1":
        assert "Not sent on." in await ann.post(
            "/answer", message=site.seen(name), topic="billing", send=""
        )
    text = await ann.post("/undo")
    assert "called back" not in text and "1 message not sent on" in text
    assert "Not sent to billing: cannot write" in await bo.get(page)
    lines.rmdir()
    assert "not sent" not in await ann.post("/send")
    assert "Sent on to billing." in await bo.get(page)
    assert sent_on(site) == [("sport-0", "billing")]


async def test_a_send_that_only_seemed_to_fail_is_not_repeated(site, ann, monkeypatch):
    async def unacknowledged(sink, outgoing, publish=DirectorySink.publish):
        await publish(sink, outgoing)
        raise TransientError("no answer")

    with monkeypatch.context() as patched:
        patched.setattr(DirectorySink, "publish", unacknowledged)
        await ann.post("/answer", message=site.seen("sport-0"), topic="billing", send="")
    await site.catch_up()
    assert "not sent on" not in await ann.get("/")
    await ann.post("/send", message=site.seen("sport-0"))
    assert sent_on(site) == [("sport-0", "billing")]


@pytest.mark.parametrize(
    "keys", [{"output": {"directory": "out", "routes": {"sport": ["desk"], "weather": ["desk"]}}}]
)
async def test_a_destination_that_topics_share_gets_it_once(site, ann):
    await ann.post("/answer", message=site.seen("sport-0"), topic="weather", send="")
    await ann.post("/answer", message=site.seen("billing-0"), topic=["sport", "weather"], send="")
    assert sent_on(site) == [("billing-0", "sport")]


@pytest.mark.parametrize("form", ["/skip", "/undo"])
async def test_the_box_stays_as_it_was_left_without_any_script(site, ann, form):
    await ann.post("/answer", message=site.seen("sport-0"), confirm="", has_send_box="", send="")
    assert 'name="send" checked' in ann.html
    await ann.post(form, message=site.seen("sport-1"), has_send_box="")
    assert 'name="send" checked' not in ann.html


@pytest.fixture
def on_kafka(broker, tmp_path, toy_model):  # noqa: F811
    """A site, and what reads the topic of a name."""
    group = unique("resend")
    inbox = broker.create(f"{group}-inbox")
    site = Site(
        tmp_path,
        toy_model,
        kafka={"bootstrap_servers": broker.address, "group_id": group},
        input={"topics": [inbox]},
        output={"topic": "{group}.{topic}"},
    )
    yield site, inbox, group
    site.kept.close()


async def test_kafka_gets_each_message_once_in_each_topic(broker, on_kafka):  # noqa: F811
    site, inbox, group = on_kafka
    broker.produce(inbox, [json.dumps(story("sport", n)) for n in range(2)])
    await site.route()

    async with reviewers_of(site, "Ann", "Bo") as (ann, bo):

        async def send(reviewer, *topics):
            return await reviewer.post(
                "/answer", message=site.seen("sport-0"), topic=[*topics], send=""
            )

        await asyncio.gather(send(ann, "billing"), send(bo, "billing"))
        await ann.post("/undo")
        await bo.post("/undo")
        assert "Already sent" in await send(ann, "billing")
        both = [site.seen("sport-0"), site.seen("sport-1")]
        await bo.post("/answer", message=both, confirm="", send="")
        assert "Sent on." in await send(bo, "billing", "weather")
        assert "has not been called back" in await bo.post("/undo")
        await send(ann, "sport")

    site.kept.close()
    site.workspace = Workspace(site.config, site.settings)  # a restart
    site.kept = site.workspace.kept
    await site.catch_up()
    async with reviewers_of(site, "Cy") as (cy,):
        body = {"id": "sport-0", "topics": ["weather", "billing"], "resend": True}
        response = await cy.client.post("/api/corrections", json=body, headers=BEARER)
        assert (await response.json())["resent"] is False
    ids = {
        topic: [headers(it)["router.id"] for it in broker.read(f"{group}.{topic}")]
        for topic in ("sport", "billing", "weather")
    }
    assert ids == {"sport": ["sport-0", "sport-1"], "billing": ["sport-0"], "weather": ["sport-0"]}


async def test_two_customers_equal_values_are_each_sent_on(broker, on_kafka):  # noqa: F811
    site, inbox, group = on_kafka
    broker.produce(inbox, [{"value": SPORT, "key": key} for key in ("first", "second")])
    await site.route()
    second, first = site.kept.latest(9)

    def keys_in(topic):
        return sorted(it.key() for it in broker.read(f"{group}.{topic}"))

    async with reviewers_of(site, "Ann") as (ann,):
        await ann.post("/answer", message=f"{first.number}:0", topic="billing", send="")
        assert keys_in("billing") == [b"first"]
        site.workspace.reviews.mirror()
        text = await ann.get(f"/messages/{second.number}")
        assert "<code>second</code>" in ann.html and "Not sent to billing" in text
        await ann.post("/send", message=ann.asked[0])
        body = {"id": first.id, "topics": ["weather"], "resend": True}
        await ann.client.post("/api/corrections", json=body, headers=BEARER)
    assert keys_in("billing") == keys_in("weather") == [b"first", b"second"]


async def test_a_record_that_its_topic_refuses_is_not_called_sent(broker, on_kafka):  # noqa: F811
    site, inbox, group = on_kafka
    broker.create(f"{group}.billing", config={"max.message.bytes": "2000"})
    broker.produce(inbox, [json.dumps(story("sport", 0, 5000))])
    await site.route()
    async with reviewers_of(site, "Ann") as (ann,):
        text = await ann.post("/answer", message=site.seen("sport-0"), topic="billing", send="")
        assert "its topic refused it" in text
        await site.catch_up()
        assert "Not sent to billing" in await ann.get("/messages/1")
    assert (broker.read(f"{group}.billing"), site.kept.volume().total) == ([], 1)


@pytest.fixture
def mailbox(tmp_path, toy_model):
    with Dovecot(tls=False) as server:
        user = server.new_user()
        endpoints = {"input": {"imap": user.account()}, "output": {"imap": {"dry_run": False}}}
        site = Site(tmp_path, toy_model, **endpoints)
        yield site, user
        site.kept.close()
        user.leave()


async def test_mail_of_any_size_is_read_unseen_and_moved_once_and_back(mailbox):
    site, user = mailbox
    stray = b"Message-ID: <stray@example.org>\r\nSubject: Tomatoes\r\n\r\nBeans too.\r\n"
    large = mail_with({"film.mp4": bytes(1 << 20)}, SPORT)
    user.add("INBOX", mail("sport"), large, stray)
    await site.route()
    assert b"\\Seen" not in next(iter(user.fetch("sport", "FLAGS").values()))
    names = "sport-0@example.org", "attached@example.org", "stray@example.org"
    async with reviewers_of(site, "Ann", "Bo") as (ann, bo):
        for reviewer, said in (ann, "Sent 3 on."), (bo, "Already sent"):
            seen = [*map(site.seen, names)]
            assert said in await reviewer.post("/answer", message=seen, topic="weather", send="")
            assert user.mail() == {"weather": [mail("sport"), large, stray]}
        await site.route()  # the daemon does not take the move for another correction
        assert site.corrections() == [(it, ("weather",), "Ann") for it in names]

        for _ in range(2):
            await bo.post(
                "/answer", message=site.seen(names[0]), topic=["billing", "weather"], send=""
            )
        await bo.post("/answer", message=site.seen(names[1]), topic="sport", send="")
        await bo.post("/answer", message=site.seen(names[2]), none="", send="")
        await site.route()
    folders = {"weather": [mail("sport")], "billing": [mail("sport")], "sport": [large]}
    assert user.mail() == {**folders, "INBOX": [stray]}
    assert [topics for _, topics, _ in site.corrections()] == [
        ("billing", "weather"),
        ("sport",),
        (),
    ]
    assert site.kept.volume().total == 3


async def test_mail_that_its_owner_moved_holds_up_no_other_and_counts_as_sent(mailbox):
    site, user = mailbox
    user.add("INBOX", mail("sport"), mail("sport", 1), mail("billing"))
    await site.route()
    user.move(mail("sport"), "sport", "billing")
    async with reviewers_of(site, "Ann") as (ann,):
        seen = [site.seen(f"sport-{n}@example.org") for n in range(2)]
        text = await ann.post("/answer", message=seen, topic="weather", send="")
        assert "Sent 1 on, but not 1" in text and "no longer where the router put it" in text
        assert user.mail()["weather"] == [mail("sport", 1)]
        await site.route()
        site.workspace.reviews.mirror()
        assert "Nothing matches" in await ann.get("/?kind=unsent")


async def test_an_output_that_is_down_gets_the_batch_at_the_retry(mailbox):
    site, user = mailbox
    user.add("INBOX", mail("sport"), mail("sport", 1))
    await site.route()
    async with reviewers_of(site, "Ann") as (ann,):
        user.server.kill()
        seen = [site.seen(f"sport-{n}@example.org") for n in range(2)]
        assert "2 messages not sent on" in await ann.post(
            "/answer", message=seen, topic="weather", send=""
        )
        user.server.start()
        assert "Sent 2 on." in await ann.post("/send")
    assert {name: len(it) for name, it in user.mail().items()} == {"weather": 2}
