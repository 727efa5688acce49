import json
import time
from html import escape
from urllib.parse import unquote

import pytest
from lxml import etree

from router.connectors.configuration import Settings
from router.connectors.directory.atom import ENTRIES, RECENT_SECONDS, AtomFeeds
from router.connectors.directory.sink import DirectorySink
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split
from router.storage.state import State
from tests.support.daemon import decision, decisions_in
from tests.support.needs import unpacked

NAMES = {"a": "http://www.w3.org/2005/Atom", "router": "urn:skim-router:1"}


@pytest.fixture
def new_sink(tmp_path):
    settings = Settings.model_validate({"output": {"directory": tmp_path / "out", "atom": True}})
    with State(None) as state:
        yield lambda: DirectorySink(tmp_path / "out", AtomFeeds(tmp_path / "out", settings, state))


@pytest.fixture
def found(tmp_path):
    def look(path, name="sport"):
        return etree.parse(tmp_path / "out" / f"{name}.atom").xpath(path, namespaces=NAMES)

    return look


def routed(title, destination="sport", **fields):
    message, made = Message("shared", title, **fields), decision("shared", sport=0.875)
    envelope = Envelope(b"text", "test", 0)
    return Outgoing(destination, envelope, envelope.value, made, made.topics[0], "high", message)


async def test_an_entry_has_its_link_and_priority(new_sink, found, tmp_path):
    fields = {"link": "https://example.com/?a=1&b=2", "date": "2 Mar 2026 09:00 +0100"}
    await new_sink().publish([routed("Cup final", body="A goal.", **fields)])
    assert found("//a:entry/a:link/@href") == [fields["link"]]
    assert found("//router:priority/text()") == ["0.875"]
    assert found("//a:category/@term") == ["sport", "high"]
    assert found("//a:published/text()") == ["2026-03-02T08:00:00Z"]
    assert found("//a:summary/text()") == ["[high 0.88] A goal."]
    assert len(decisions_in(tmp_path)) == 1


async def test_entries_outlast_a_restart_come_once_and_stand_latest_first(new_sink, found):
    await new_sink().publish([routed("one"), routed("two")])
    await new_sink().publish([routed("two"), routed("three")])
    assert found("//a:entry/a:title/text()") == ["three", "two", "one"]
    assert len(set(found("//a:entry/a:id/text()"))) == 3


async def test_entries_stay_for_days_however_many_follow(new_sink, found, monkeypatch):
    await new_sink().publish([routed("old")])
    await new_sink().publish([routed(str(n)) for n in range(ENTRIES + 8)])
    assert len(found("//a:entry")) == ENTRIES + 9
    later = time.time_ns() + (RECENT_SECONDS + 1) * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    await new_sink().publish([routed("new")])
    assert found("//a:entry/a:title/text()") == ["new", *map(str, range(ENTRIES + 7, 8, -1))]


async def test_a_full_feed_gives_up_old_content_before_old_entries(new_sink, found, monkeypatch):
    monkeypatch.setattr("router.connectors.directory.atom.CONTENT_BYTES", 2500)
    monkeypatch.setattr("router.connectors.directory.atom.MOST_ENTRIES", 3)
    for title in "abcd":
        await new_sink().publish([routed(title, body="word " * 200)])
    assert found("//a:entry[a:summary]/a:title/text()") == ["d", "c", "b"]
    assert found("//a:entry[a:content]/a:title/text()") == ["d", "c"]


LONG = "The match went on. " * 50
MARKUP = (
    f'<p onclick="x()">{LONG}<b>Goal</b></p><img src="/goal.png" onerror="x()"/>'
    '<script>x()</script><a href="javascript:x()">more</a><iframe src="/x"></iframe>'
)
RSS = f"""<rss xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel>
<title>The Courier</title><item><link>https://example.com/a/1</link><description>Short</description>
<content:encoded>{escape(MARKUP)}</content:encoded><enclosure url="javascript:x()"/>
<enclosure url="1.mp3" type="audio/mpeg" length="12"/></item></channel></rss>"""
ATOM = f"""<feed xmlns="{NAMES["a"]}"><title>The Courier</title><entry>
<link href="https://example.com/a/1"/><link rel="enclosure" href="1.mp3" type="audio/mpeg"
length="12"/><content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">{MARKUP}</div>
</content></entry></feed>"""
ATTACHED = {"url": "1.mp3", "mime_type": "audio/mpeg", "size_in_bytes": 12}
ITEM = {"url": "https://example.com/a/1", "content_html": MARKUP, "attachments": [ATTACHED]}
JSON = json.dumps({"title": "The Courier", "items": [ITEM]})


def item(raw):
    out = routed("")
    out.value, out.message = raw, Reader().read(raw)
    return out


@pytest.mark.parametrize("feed", [RSS, ATOM, JSON], ids=["rss", "atom", "json"])
async def test_an_item_keeps_its_safe_markup_its_media_and_its_feeds_name(new_sink, found, feed):
    await new_sink().publish([item(feed.encode())])
    (content,) = found("//a:content[@type='html']/text()")
    assert content.startswith("<p>[high 0.88]</p>")
    assert f'<p>{LONG}<b>Goal</b></p><img src="https://example.com/goal.png"' in content
    assert not any(it in content for it in ("x()", "script", "iframe"))
    assert found("//a:entry//a:name/text() | //a:source/a:title/text()") == ["The Courier"] * 2
    enclosure = ["enclosure", "https://example.com/a/1.mp3", "audio/mpeg", "12"]
    assert found("//a:link[@rel]/@*") == enclosure


async def test_a_thumbnail_is_shown_and_plain_text_stays_text(new_sink, found):
    feed = f"""<feed xmlns="{NAMES["a"]}" xmlns:media="http://search.yahoo.com/mrss/"><entry>
    <summary>1 &lt; 2</summary><media:thumbnail url="https://example.com/t.png"/></entry></feed>"""
    await new_sink().publish([item(feed.encode()), routed("Mail", body=f"<b>\n{LONG}")])
    assert [it.removeprefix("<p>[high 0.88]</p>") for it in found("//a:content/text()")] == [
        f"&lt;b&gt;<br>{LONG}",
        '<p><img src="https://example.com/t.png"></p>1 &lt; 2',
    ]


async def test_a_page_nested_beyond_reason_holds_up_nothing(new_sink, found):
    feed = json.dumps({"items": [{"title": "Deep", "content_html": "<div><b>" * 20_000 + "end"}]})
    await new_sink().publish([item(feed.encode())])
    assert found("//a:entry/a:title/text()") == ["Deep"]


@pytest.mark.slow
async def test_every_real_item_gives_a_well_formed_entry(new_sink, found, tmp_path):
    files = unpacked("formats/feeds.tar.gz", tmp_path / "feeds").rglob("*.xml")
    outgoing = [item(raw) for file in files for raw in split(file.read_bytes())]
    await new_sink().publish(outgoing)
    assert len(found("//a:content")) > 20
    assert len(found("//a:link[@rel='enclosure']")) > 5


async def test_every_topic_has_a_feed_from_the_start_and_a_deleted_one_returns(new_sink, tmp_path):
    await new_sink().publish([routed("kept")])
    (tmp_path / "out/sport.atom").unlink()
    await new_sink().prepare(["sport", "a/b", "x" * 255, "router.unrouted", "router.dead-letter"])
    names = sorted(path.name[:10] for path in tmp_path.rglob("*.atom"))
    assert names == ["b.atom", "router.unr", "sport.atom", "x" * 10]
    assert "kept" in (tmp_path / "out/sport.atom").read_text()


async def test_a_messages_text_stays_text(new_sink, found):
    await new_sink().publish([routed("</title><script>\x01&", body="]]><b>", sender_name="<i>")])
    assert found("//a:entry/a:title/text()") == ["</title><script> &"]
    assert found("//a:entry//a:name/text()") == ["<i>"]
    assert not found("//@type")


@pytest.mark.parametrize("link", ["", "javascript:alert(1)"])
async def test_without_a_web_link_an_entry_leads_to_the_stored_file(
    new_sink, found, tmp_path, link
):
    await new_sink().publish([routed("Mail", "work/50% off", link=link)])
    (href,) = found("//a:entry/a:link/@href", "work/50% off")
    assert (tmp_path / "out/work" / unquote(href)).read_bytes() == b"text"


async def test_a_feed_that_cannot_be_written_is_tried_again(new_sink, found, tmp_path):
    sink, obstacle = new_sink(), tmp_path / "out/sport.atom"
    obstacle.mkdir(parents=True)
    with pytest.raises(TransientError, match=r"cannot write to .*sport\.atom"):
        await sink.publish([routed("one")])
    assert sink.health().state == "blocked"
    obstacle.rmdir()
    await sink.publish([routed("one")])
    assert len(found("//a:entry")) == len(decisions_in(tmp_path)) == 1
    assert sink.health().state == "connected"


async def test_a_topic_that_is_named_like_a_feed_is_refused(new_sink):
    with pytest.raises(RouterError, match="both a feed and a folder"):
        await new_sink().prepare(["sport", "sport.atom"])
