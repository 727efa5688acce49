"""The two guides that start from feeds, against a web server that serves the demo's samples."""

import pytest

from router.training.start.topics_file import read_topics
from tests.docs.pages import Page
from tests.support.samples import messages, samples
from tests.support.web import rss, web  # noqa: F401 - a fixture

pytestmark = pytest.mark.slow


def serve(server, *topics):
    """Two feeds, each with items of every topic."""
    items = [
        {"guid": it.id, "title": it.title, "description": it.body}
        for it in messages(samples(*topics))
    ]
    return [server.serve(f"/{half}.xml", rss(*items[half::2])) for half in (0, 1)]


def share_filed(folder, topic):
    feed = (folder / "routed" / f"{topic}.atom").read_text()
    return sum(it.title in feed for it in messages(samples(topic))) / len(samples(topic))


def test_two_commands_route_a_list_of_feeds(tmp_path, web):  # noqa: F811 - imported above
    topics = "markets", "security", "sport", "travel", "weather"
    written = "https://example.com/news.xml", "https://example.org/feed.atom"
    addresses = dict(zip(written, serve(web, *topics, "hiring"), strict=True))
    page = Page("getting-started.md", tmp_path, addresses)

    page.follow("Route some feeds")
    assert min(share_filed(tmp_path, topic) for topic in topics) > 0.7
    assert any((tmp_path / "routed" / "router.unrouted").iterdir())
    assert "Routed to weather" in page.follow("Check the topics")
    page.follow("Find the topics that you left out")
    more = read_topics(tmp_path / "more-topics.yaml")
    assert tuple(more)[:5] == topics
    assert any("interview" in text or "candidate" in text for text in more.values())


def test_an_export_with_no_folders_becomes_a_feed_a_topic(tmp_path, web):  # noqa: F811
    addresses = serve(web, "markets", "sport", "weather")
    outlines = "".join(f'<outline xmlUrl="{address}"/>' for address in addresses)
    (tmp_path / "feeds.opml").write_text(f"<opml><body>{outlines}</body></opml>")

    printed = Page("how-to/feeds.md", tmp_path).follow()
    assert len(read_topics(tmp_path / "found.yaml")) >= 3
    assert min(share_filed(tmp_path, topic) for topic in ("markets", "sport", "weather")) > 0.7
    first, second = (block.split("\n\n")[1] for block in printed.split("Wrote news.model")[1:])
    assert first.count(" messages, ") >= 3 <= second.count(" messages, ")
