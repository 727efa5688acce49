from urllib.parse import unquote

import pytest
from lxml import etree

from router.connectors.configuration import Settings
from router.connectors.directory.atom import ENTRIES, AtomSink
from router.connectors.directory.sink import DirectorySink
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.envelope import Envelope, Outgoing
from router.storage.state import State
from tests.support.daemon import decision, decisions_in

NAMES = {"a": "http://www.w3.org/2005/Atom", "router": "urn:skim-router:1"}


@pytest.fixture
def new_sink(tmp_path):
    settings = Settings.model_validate({"output": {"directory": tmp_path / "out", "atom": True}})
    with State(None) as state:
        yield lambda: AtomSink(DirectorySink(tmp_path / "out"), settings, state)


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


async def test_the_oldest_entries_drop_out(new_sink, found):
    await new_sink().publish([routed("old")])
    await new_sink().publish([routed(str(n)) for n in range(ENTRIES)])
    assert found("//a:entry/a:title/text()") == [str(n) for n in reversed(range(ENTRIES))]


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
    with pytest.raises(TransientError, match="cannot write a feed"):
        await sink.publish([routed("one")])
    assert sink.health().state == "blocked"
    obstacle.rmdir()
    await sink.publish([routed("one")])
    assert len(found("//a:entry")) == len(decisions_in(tmp_path)) == 1
    assert sink.health().state == "connected"


async def test_a_topic_that_is_named_like_a_feed_is_refused(new_sink):
    with pytest.raises(RouterError, match="both a feed and a folder"):
        await new_sink().prepare(["sport", "sport.atom"])
