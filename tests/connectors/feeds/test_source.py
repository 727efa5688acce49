import asyncio
import re
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from prometheus_client import REGISTRY, generate_latest
from structlog.testing import capture_logs

from router.connectors.feeds.connector import shown
from router.connectors.feeds.source import FULL_EVERY, pause_after
from router.errors import RouterError, TransientError
from router.pipeline.read.reader import Reader
from tests.support.commands import wait_until
from tests.support.daemon import files_limited_to
from tests.support.needs import unpacked
from tests.support.web import redirect, rss, toy_feed, toy_item


def dated(number, moment):
    return toy_item("sport", number) | {"pubDate": formatdate(moment)}


async def test_items_come_oldest_first_and_once_across_restarts(poller, web):
    address = web.serve("/f", toy_feed("sport", [1, 2]))
    assert await poller.once(address) == ["sport-1", "sport-2"]
    assert await poller.once(address) == []
    assert "If-None-Match" in web.requests[-1].headers
    web.serve("/f", toy_feed("sport", [2, 3]))
    assert await poller.once([address, address]) == ["sport-3"]


async def test_dates_decide_the_order_and_the_timestamp(poller, web):
    address = web.serve("/f", rss(dated(1, 1e9), dated(3, 1.2e9), dated(2, 1.1e9)))
    async with poller.running(address) as source:
        batch = await poller.next_batch(source)
    assert [envelope.timestamp_ms for envelope in batch.envelopes] == [1e12, 1.1e12, 1.2e12]


async def test_what_is_not_acknowledged_comes_again_despite_the_etag(poller, web):
    address = web.serve("/f", toy_feed("sport", [1]))
    async with poller.running(address) as source:
        batch = await poller.next_batch(source)
        await source.release(batch)
        assert (await poller.next_batch(source)).envelopes == batch.envelopes
        assert source.health().lag == {"feeds": 1}
    assert await poller.once(address) == ["sport-1"]


async def test_a_full_disk_neither_repeats_nor_loses(poller, web):
    address = web.serve("/f", toy_feed("sport", [1]))
    async with poller.running(address, once=True) as source:
        batch = await poller.next_batch(source)
        with files_limited_to(1):
            await source.acknowledge(batch)
            with pytest.raises(TransientError):
                await source.fetch(0)
        assert await poller.take(source, until=lambda _: False) == []
    assert await poller.once(address) == []


def changing(web):
    """Each poll finds only a new item."""
    return web.serve("/f", lambda _: toy_feed("sport", [len(web.requests)]))


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def test_items_that_come_and_go_while_the_output_is_down_are_kept(poller, web):
    async with poller.running(changing(web), interval_seconds=0.01) as source:
        await source.release(await poller.next_batch(source))
        await until(lambda: source.health().lag["feeds"] >= 5)
    ids = await poller.once(web.serve("/f", rss()))
    assert len(ids) >= 5
    assert ids == [f"sport-{number}" for number in range(1, len(ids) + 1)]


async def test_polling_waits_while_the_backlog_is_full_and_drops_nothing(poller, web):
    options = {"interval_seconds": 0.01, "max_waiting_bytes": 1000}
    with capture_logs() as logs:
        async with poller.running(changing(web), **options) as source:
            await until(lambda: "max_waiting_bytes" in str(logs))
            await asyncio.sleep(0.1)
            assert len(web.requests) == source.health().lag["feeds"] <= 3
            ids = await poller.take(source, until=lambda ids: len(ids) >= 6)
    assert ids[:6] == [f"sport-{number}" for number in range(1, 7)]


async def test_a_poll_that_cannot_be_saved_is_saved_later(poller, web):
    async with poller.running(web.serve("/f", toy_feed("sport", [1])), once=True) as source:
        with files_limited_to(1), pytest.raises(TransientError, match="state file"):
            await poller.take(source, until=bool)
        await until(lambda: source.health().lag["feeds"])
        assert await poller.take(source, until=lambda _: False) == ["sport-1"]


async def test_a_server_that_always_says_unchanged_is_found_out(poller, web):
    def stale(handler):
        numbers = [1, 2] if len(web.requests) > 1 else [1]
        status = 304 if handler.headers["If-None-Match"] else 200
        return status, {"ETag": '"same"'}, toy_feed("sport", numbers) if status == 200 else b""

    async with poller.running(web.serve("/f", stale), interval_seconds=0.001) as source:
        assert await poller.take(source, until=lambda ids: len(ids) == 2) == ["sport-1", "sport-2"]
    full = [n for n, request in enumerate(web.requests) if "If-None-Match" not in request.headers]
    assert full == [0, FULL_EVERY]


async def test_bad_feeds_hold_up_no_other(poller, web):
    bad = web.hang, (500, {}, b""), b"<html>Moved</html>", (429, {"Retry-After": 999}, b""), b""
    addresses = [web.serve(f"/{n}", page) for n, page in enumerate(bad)]
    addresses.append(web.serve("/f", lambda _: toy_feed("sport", [len(web.asked("/f"))])))
    async with poller.running(addresses, interval_seconds=0.01, timeout_seconds=999) as source:
        ids = await poller.take(source, until=lambda ids: len(ids) == 3)
        assert source.health().state == "connected"
    assert ids == ["sport-1", "sport-2", "sport-3"]
    assert len(web.asked("/0")) == len(web.asked("/3")) == 1


async def test_retry_after_outlasts_a_restart(poller, web):
    address = web.serve("/f", (503, {"Retry-After": 999}, b""))
    with pytest.raises(RouterError, match=r"no feed could be read; http://.*/f: HTTP 503"):
        await poller.once(address)
    assert await poller.once(address) == []
    assert len(web.requests) == 1


async def test_links_are_relative_to_the_address_after_redirects(poller, web):
    web.serve("/new/feed?token=secret", rss({"link": "story"}, {"link": "#top"}))
    address = web.serve("/old", redirect("/new/feed?token=secret"))
    async with poller.running(address) as source:
        batch = await poller.next_batch(source)
    found = Reader().read_many(envelope.value for envelope in batch.envelopes)
    folder = address.replace("/old", "/new")
    assert [each.link for each in found] == [f"{folder}/feed?token=-#top", f"{folder}/story"]
    assert {each.feed for each in found} == {address}


@pytest.mark.parametrize("headers", [{}, {"Retry-After": 1}, {"Retry-After": "soon"}])
async def test_a_feed_is_polled_more_slowly_from_a_429_until_it_is_read(poller, web, headers):
    address, pauses = web.serve("/f", (500, {}, b"")), []
    async with poller.running(address) as source:
        await poller.take(source, until=lambda _: source.health().state == "disconnected")
        (feed,) = source._feeds
        for page in (429, headers, b""), (500, {}, b""), rss(), (500, {}, b""):
            web.serve("/f", page)
            await source._poller.poll(feed)
            pauses.append(feed.pause(900))
    assert pauses == pytest.approx([3600, 7200, 900, 60], rel=0.101)


async def test_a_failing_feed_is_tried_ever_later_and_recovers(poller, web):
    address = web.serve(
        "/f", lambda _: toy_feed("sport", [1]) if web.requests[4:] else (500, {}, b"")
    )
    labels = {"group": "router", "feed": address}
    async with poller.running(address, interval_seconds=0.01) as source:
        await poller.take(source, until=lambda _: source.health().state == "disconnected")
        assert REGISTRY.get_sample_value("router_feed_failures", labels) >= 1
        assert await poller.take(source, until=bool) == ["sport-1"]
        assert source.health().state == "connected"
    assert REGISTRY.get_sample_value("router_feed_failures", labels) == 0
    gaps = [later.time - earlier.time for earlier, later in pairwise(web.requests[:5])]
    assert all(gap >= 0.02 * 2**n for n, gap in enumerate(gaps))


@pytest.mark.parametrize(
    ("failures", "interval", "least"),
    [(0, 900, 900), (1, 900, 60), (3, 900, 240), (9999, 900, 14400), (9999, 86400, 86400)],
)
def test_the_pause_doubles_up_to_a_limit(failures, interval, least):
    assert least <= pause_after(failures, interval) <= 1.1 * least


async def test_latest_passes_over_what_a_feed_has_when_first_listed(poller, web):
    first = web.serve("/first", toy_feed("sport", [1]))
    assert await poller.once(first, start="latest") == []
    web.serve("/first", toy_feed("sport", [1, 2]))
    second = web.serve("/second", toy_feed("weather", [1]))
    assert await poller.once([first, second], start="latest") == ["sport-2"]


async def test_latest_keeps_what_appeared_while_the_feed_was_down(poller, web):
    address = web.serve("/f", (500, {}, b""))
    with pytest.raises(RouterError):
        await poller.once(address, start="latest")
    web.serve("/f", rss(dated(2, time.time() + 2), dated(1, 1e9)))
    assert await poller.once(address, start="latest") == ["sport-2"]


async def test_a_start_time_counts_only_the_first_time(poller, web):
    items = [dated(2, 1.7e9), dated(1, 1e9), toy_item("sport", 0)]
    address = web.serve("/f", rss(*items))
    assert await poller.once(address, start="2020-01-01") == ["sport-0", "sport-2"]
    web.serve("/f", rss(dated(3, 1.1e9), *items))
    assert await poller.once(address, start="2020-01-01") == ["sport-3"]


HEADLINE = {"title": "The old bridge closes for repairs", "pubDate": formatdate(1e9)}


@pytest.mark.parametrize(
    ("theirs", "is_collapsed"),
    [
        ({"title": "Other words", "link": "http://www.example.com/sport-1?utm_source=b"}, True),
        (HEADLINE | {"title": "The Old Bridge Closes for Repairs!"}, True),
        (HEADLINE | {"pubDate": formatdate(1e9 + 3 * 86400)}, False),
        ({"guid": "sport-1", "title": "Another story with the same id"}, False),
    ],
)
async def test_collapsing_across_feeds_and_restarts(poller, web, theirs, is_collapsed):
    ours = web.serve("/ours", rss(toy_item("sport", 1) | HEADLINE))
    assert await poller.once(ours, collapse=True) == ["sport-1"]
    routed = await poller.once([ours, web.serve("/theirs", rss(theirs))], collapse=True)
    assert len(routed) == (0 if is_collapsed else 1)


@pytest.mark.parametrize(("options", "copies"), [({}, 3), ({"collapse": True}, 1)])
async def test_one_story_in_three_feeds_at_once(poller, web, options, copies):
    addresses = [web.serve(f"/{n}", toy_feed("sport", [1])) for n in range(3)]
    assert await poller.once(addresses, **options) == ["sport-1"] * copies


async def test_a_link_that_all_of_a_feeds_items_have_collapses_nothing(poller, web):
    def feed(topic):
        return rss(*(toy_item(topic, n) | {"link": "https://example.com/"} for n in (1, 2)))

    addresses = [web.serve(f"/{topic}", feed(topic)) for topic in ("sport", "weather")]
    assert len(await poller.once(addresses, collapse=True)) == 4


async def test_links_in_items_are_never_fetched(poller, web):
    page = web.serve("/page", b"<html></html>")
    item = {"link": page, "title": "Look", "description": f'<img src="{page}">'}
    assert len(await poller.once(web.serve("/f", rss(item)))) == 1
    assert [request.path for request in web.requests] == ["/f"]


async def test_secrets_in_an_address_stay_out_of_items_logs_and_state(poller, web):
    plain = web.serve("/f?id=7&api_key=hunter2", toy_feed("sport", [1]))
    failing = plain.replace("/f", "/missing")
    addresses = [address.replace("//", "//ann:hunter2@") for address in (failing, plain)]
    with capture_logs() as logs:
        async with poller.running(addresses) as source:
            batch = await poller.next_batch(source)
            await source.acknowledge(batch)
            await poller.take(source, until=lambda _: "404" in str(logs))
    assert Reader().read(batch.envelopes[0].value).feed == plain.replace("hunter2", "-")
    assert "hunter2" not in f"{batch}{logs}{poller.path.read_bytes()}"
    assert await poller.once(plain.replace("//", "//ann:changed@")) == []


SECRET = "9f8e7d6c5b4a39281706"


async def test_a_secret_in_the_path_stays_out_of_items_logs_metrics_and_state(poller, web):
    web.serve(f"/new/{SECRET}/rss", rss(toy_item("sport", 1) | {"link": "story"}))
    good = web.serve(f"/u/{SECRET}.xml", redirect(f"/new/{SECRET}/rss"))
    with capture_logs() as logs:
        async with poller.running([good, good.replace("/u/", "/missing/")]) as source:
            batch = await poller.next_batch(source)
            await until(lambda: "404" in str(logs))
    assert SECRET not in f"{batch}{logs}{poller.path.read_bytes()}{generate_latest()}"


@pytest.mark.parametrize(
    "rest",
    [
        f"/feeds/{SECRET}/rss",
        "/feed/3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b.xml",
        "/u/hunter2",
        "/u/xKqPzLmWnRtY",
        "/u/qwhzkdlsmvnbxjrtpwoe",
        "/u/ab12-cd34-ef56-ab78",
        "/u/482913775",
        "/private/swordfish",
        "/u/my-secret-word",
        f"/rss?u={SECRET}",
        f"/rss?{SECRET}",
    ],
)
def test_what_may_be_a_token_is_hidden_for_good(rest):
    hidden = shown(f"https://example.org{rest}")
    assert max(re.split("[/?=]", rest), key=len) not in hidden
    assert shown(hidden) == hidden != shown(f"https://example.org{rest.upper()}")


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "/feed/",
        "/news/science_and_environment/rss.xml",
        "/services/xml/rss/nyt/HomePage.xml",
        "/2026/v2/atom10.xml?format=rss2&page=3",
        "/tag/%E6%97%A5%E6%9C%AC/feed",
        "/@ann.rss",
    ],
)
def test_a_plain_address_is_shown_whole(rest):
    assert shown(f"https://example.org{rest}") == f"https://example.org{rest}"


@pytest.mark.slow
async def test_real_feeds_are_routed_once_however_often_they_are_fetched(poller, web, tmp_path):
    files = sorted(unpacked("formats/feeds.tar.gz", tmp_path / "feeds").rglob("*.xml"))
    pages = [(200, {}, file.read_bytes()) for file in files]
    addresses = [web.serve(f"/{n}", page) for n, page in enumerate(pages)]
    assert len(await poller.once(addresses, per_host=8)) > len(files) > 20
    assert await poller.once(addresses, per_host=8) == []
