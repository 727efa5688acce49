import json
import re

import pytest

from router.pipeline.read.mail.message import attachment_names
from router.pipeline.read.reader import Reader
from router.pipeline.route.table import enriched
from router.web.intake import plain
from router.web.pages.messages import tidied
from tests.support.daemon import decision
from tests.support.imap import mail
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.site import Site, mail_with
from tests.support.toy import story

pytestmark = pytest.mark.slow

URGENT = {"rules": [{"name": "fire", "when": {"words": ["fire"]}, "urgent": True}]}


@pytest.mark.parametrize("keys", [URGENT])
async def test_the_list_puts_the_urgent_first_and_keeps_its_filters(site, ann):
    await site.route({"id": "fire", "title": "Fire", "body": "Smoke upstairs"}, b'{"body": "cut')
    await ann.get("/")
    assert ann.asked[0] == site.seen("fire")
    priorities = [site.kept.get(int(it.split(":")[0])).routing.priority for it in ann.asked]
    assert priorities == sorted(priorities, reverse=True)
    await ann.get("/?topic=sport&q=sport-1&period=hour&kind=unreviewed")
    assert ann.asked == [site.seen("sport-1")]
    assert "Nothing matches" in await ann.get("/?q=zebra")
    await ann.get("/?kind=unreadable")
    assert "could not read" in await ann.get(re.search(r'href="(/messages/\d+)', ann.html)[1])
    assert "The rule “fire” applied" in await ann.get(f"/messages/{site.seen('fire')[:-2]}")


async def test_a_message_shows_all_its_text_and_where_reading_stopped(site, ann):
    body = "Café — goal, referee & striker!\n\n" + story("sport", 4, 200)["body"] + " <the end>"
    await site.route({"id": "long", "title": "Match 球", "body": body})
    text = await ann.get(f"/messages/{site.seen('long')[:-2]}")
    assert text.count("stopped reading") == 1
    assert " ".join(body.split()) in text.replace("stopped reading", "")
    assert re.search(r'<mark class="for shade-\d"[^>]*>Match</mark>', ann.html)
    assert "Runner-up" in text and "<polyline" in ann.html


async def test_wrapped_lines_are_joined_and_short_or_quoted_ones_are_not(site, ann):
    long = "zzz " * 16 + "end"
    await site.route(
        f"Message-ID: <w>\nSubject: Hi\n\nDear all,\n{long}\nnext\n> {long}\nlast".encode()
    )
    await ann.get(f"/messages/{site.seen('w')[:-2]}")
    assert f"Dear all,\n{long} next\n&gt; {long}\nlast" in re.sub("<[^>]*>", "", ann.html)


async def test_a_restart_or_a_resend_adds_no_second_message(site, ann):
    await ann.post("/answer", message=site.seen("sport-0"), topic="billing", send="on")
    await site.catch_up()
    (kept,) = site.kept.with_id("sport-0")
    assert (kept.routing.topics, kept.topics) == (("sport",), ("billing",))
    assert site.kept.volume().total == 9


async def test_namesakes_in_one_batch_keep_their_own_text(site):
    await site.route(*({**story(topic, 20), "id": "1042"} for topic in ("sport", "billing")))
    texts = {
        it.routing.topics: site.kept.message(it.number).body for it in site.kept.with_id("1042")
    }
    assert texts == {(topic,): story(topic, 20)["body"] for topic in ("sport", "billing")}


@pytest.mark.parametrize("keys", [{"output": {"directory": "out", "value": "decision"}}])
async def test_an_output_of_decisions_is_listed_without_text(site, ann):
    assert "sport-0" in await ann.get("/")
    assert "Its text is not at hand" in await ann.get("/messages/1")


@pytest.mark.parametrize("raw", [mail("sport"), b"caf\xe9 goal", b'{"id":7,"body":"goal","n":1.0}'])
def test_an_enriched_value_gives_its_message_back(raw):
    assert plain(enriched(raw, decision("m", sport=0.5), Reader().read(raw))) == raw


@pytest.mark.parametrize("keys", [{"output": {"directory": "out", "value": "enriched"}}])
async def test_a_value_that_a_second_router_enriched_shows_the_original_message(site, ann):
    raw = mail_with({"terms.pdf": b"%PDF"}, "The referee gave a penalty.")
    given = enriched(raw, decision("m", gardening=0.5), Reader().read(raw))
    await site.route(given)
    (kept,) = site.kept.with_id("attached@example.org")
    assert site.kept.message(kept.number) == Reader().read(raw)
    assert site.kept.attachments(kept.number) == ["terms.pdf"]
    assert json.loads(site.kept.original(kept.number).value) == json.loads(given)


async def test_a_mail_shows_its_date_and_attachments_and_says_when_it_is_cut(site, ann):
    files = {"Übersicht €.xlsx": b"1", "bill\u202efdp.exe": bytes(2 << 20)}
    await site.route(mail_with(files, "goal referee " * 9000))
    text = await ann.get(f"/messages/{site.seen('attached@example.org')[:-2]}")
    assert "Übersicht €.xlsx billfdp.exe" in text
    assert "desk@example.org" in text and "Tue, 03 Mar 2026 09:15:00 +0100" in text
    assert 'datetime="2026-03-03 08:15Z"' in ann.html
    assert "only its first 100,000 characters" in text
    assert "The text is cut" not in await ann.get("/messages/1")


def test_a_logo_is_no_attachment():
    raw = mail_with({"logo.gif": b"GIF", "scan.gif": b"GIF"}, "Hello")
    raw = raw.replace(b"application/octet-stream", b"image/gif\r\nContent-ID: <1>")
    assert attachment_names(raw.replace(b": attachment", b": inline", 1)) == ("scan.gif",)


async def test_direction_marks_are_kept(site, ann):
    body = "\u202bשלום, המספר הוא \u202a+972 3 555 0100\u202c\u202c \u2067תודה\u2069"
    await site.route({"id": "hebrew", "title": "\u202bשאלה\u202c", "body": body})
    assert body in await ann.get(f"/messages/{site.seen('hebrew')[:-2]}")
    assert "\ufffd" not in ann.html + await ann.get("/")


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("\r\n \xa0\t\n" * 131 + "Hello\r\n" + " \n" * 9 + "  - one\n\n", "Hello\n\n  - one"),
        ("word " * 13 + "\r\nnext", "word " * 13 + "next"),
        ("Sale" + "\u200c\xa0" * 150 + "today", "Sale today"),
        ("Our      offer\n    if x:\n" + " " * 30 + "ends", "Our offer\n    if x:\nends"),
        ("می\u200cخواهم 👩\u200d💻", "می\u200cخواهم 👩\u200d💻"),
    ],
)
def test_padding_goes_and_layout_stays(body, shown):
    assert (tidied(body).replace("\0", ""), len(tidied(body))) == (shown, len(body))


async def test_a_long_kafka_backlog_is_skipped_evenly(broker, tmp_path, toy_model):  # noqa: F811
    group = unique("backlog")
    inbox = broker.create(f"{group}-inbox")
    stories = [story("sport", n) for n in range(60)] + [story("billing", n) for n in range(30)]
    broker.produce(inbox, map(json.dumps, stories))
    site = Site(
        tmp_path,
        toy_model,
        kafka={"bootstrap_servers": broker.address, "group_id": group},
        input={"topics": [inbox]},
        output={"topic": "{group}.{topic}", "value": "enriched"},
        serve={"keep_messages": 30},
    )
    await site.route()
    kept = {it.id: json.loads(site.kept.original(it.number).value) for it in site.kept.latest(99)}
    assert kept == {it["id"]: it for it in stories[40:60] + stories[80:]}
