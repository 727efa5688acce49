import os
import random
import sqlite3
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from router.errors import RouterError
from router.message import Message
from router.review_store.schema import Arrival, Original, Review, Routing
from router.review_store.search import Filter
from router.review_store.store import KeptMessages, Retention, messages_with_id

NOW = time.time()


def arrival(name, body="some words", topics=("grain",), age=0, original=None, **routing):
    return Arrival(Message(name, body=body), Routing(NOW - age, topics, **routing), original)


def ids(kept, **wanted):
    return [it.id for it in kept.page(Filter(**wanted), 1000).messages]


@pytest.fixture
def kept(tmp_path):
    store = KeptMessages(tmp_path / "kept")
    yield store
    store.close()


def test_the_urgent_come_first_then_the_highest_priority_then_the_latest(kept):
    kept.add([arrival("low", priority=0.1), arrival("urgent", topics=(), urgent=True, priority=1)])
    kept.add([arrival("top", priority=1), arrival("later", priority=0.1)])
    assert ids(kept) == ["urgent", "top", "later", "low"]


def test_pages_cover_every_message_once_in_both_directions(kept):
    draw = random.Random(0).random
    kept.add(arrival(f"m{n}", priority=round(draw(), 1)) for n in range(23))
    pages = [kept.page(Filter(), 5)]
    while pages[-1].after is not None:
        pages.append(kept.page(Filter(), 5, after=pages[-1].after))
    assert [it.id for page in pages for it in page.messages] == ids(kept)
    assert (len(pages), pages[0].before) == (5, None)
    assert [kept.page(Filter(), 5, before=page.before) for page in pages[1:]] == pages[:-1]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("invoices", ["a"]),
        ("CAFE", ["a"]),
        ('"late invoice"', ["a"]),
        ('"invoice late"', []),
        ("发票", ["b"]),
        ("票发", []),
        ("routed", []),
        ('late OR NEAR( tags:* " \0', []),
        ("- *", []),
        ("late -", ["a"]),
        ("£", ["a"]),
        ("£40", ["a"]),
        ("€40", []),
        ("40", ["a"]),
        ("🔥", ["b"]),
        ('"from the cafe"', ["a"]),
        ('"late invoice for"', []),
        ("a " * 20 + "zebra", []),
    ],
)
def test_search_takes_words_and_phrases_and_no_query_language(kept, words, found):
    kept.add(
        [arrival("a", "A late invoice from the café for £40"), arrival("b", "请把发票寄给我🔥")]
    )
    assert ids(kept, words=words) == found


def test_filters_combine(kept):
    kept.add([arrival("a", topics=("a b",)), arrival("b", topics=("a",), band="high")])
    kept.add([arrival("old", topics=("a",), age=3700), arrival("none", topics=())])
    kept.set_reviews({kept.with_id("none")[0].number: Review(("a b",))})
    assert ids(kept, topic="a") == ["old", "b"]
    assert ids(kept, topic="a", period=(NOW - 3600, NOW)) == ["b"]
    assert ids(kept, topic="a", period=(NOW - 7 * 86400, NOW)) == ["old", "b"]
    assert ids(kept, topic="a b") == ["none", "a"]
    assert ids(kept, marks=("corrected", "unrouted")) == ["none"]
    assert ids(kept, marks=("unreviewed", "high")) == ["b"]
    assert ids(kept, marks=("low",)) == ["old", "a"]
    kept.set_reviews({kept.with_id("b")[0].number: Review(("a b",))})
    assert ids(kept, topic="a") == ["old"]


def test_equal_values_stay_apart_under_other_keys_headers_and_input_topics(kept):
    first = Original(b"x", "in/0/1", 5, b"ann", (("router.topic", b"grain"),))
    same = Original(b"x", "in/0/2", 6, b"ann", (("router.topic", b"oil"),))
    others = [replace(first, key=b"bo"), replace(first, source="other/0/1")]
    others.append(replace(first, headers=(("customer", b"7"),)))
    assert [kept.add([arrival("m", original=it)]) for it in (first, same, *others)] == [
        1,
        0,
        1,
        1,
        1,
    ]


def test_every_part_of_the_file_is_private(tmp_path):
    before = os.umask(0o022)
    try:
        with closing(KeptMessages(tmp_path / "kept")) as kept:
            kept.add([arrival("m")])
            modes = {it.name: it.stat().st_mode & 0o777 for it in tmp_path.iterdir()}
    finally:
        os.umask(before)
    assert modes == dict.fromkeys(["kept", "kept-wal", "kept-shm"], 0o600)


def test_the_records_of_one_message_become_one_and_namesakes_stay_apart(kept):
    records = [arrival("m", priority=0.2), arrival("m", topics=("oil",), priority=0.7)]
    assert kept.add(records * 2) == 1
    assert kept.get(1).routing.topics == ("oil", "grain")
    assert not kept.lacks("m", "oil", NOW, up_to=1)
    assert kept.lacks("m", "ships", NOW, up_to=1)
    assert kept.add([arrival("m", "another tenant's"), arrival("m", "")]) == 1
    assert kept.volume().total == 2


def test_a_later_decision_replaces_an_earlier_one(kept):
    kept.add([arrival("m", age=500), arrival("m", topics=("oil",)), arrival("m", age=500)])
    assert kept.get(1).routing.topics == ("oil",)
    assert list(kept.volume().by_topic) == ["oil"]


@pytest.mark.parametrize("retention", [Retention(messages=30), Retention(days=29.9 / 24)])
def test_the_oldest_are_forgotten_and_do_not_come_back(kept, retention):
    arrivals = [arrival(f"m{n}", age=3600 * n) for n in range(250)]
    kept.add(arrivals)
    kept.retention = retention
    kept.prune()
    assert kept.add(arrivals) == 0
    assert sorted(ids(kept, words="words")) == sorted(f"m{n}" for n in range(30))
    assert kept.volume().total == 30


def test_the_file_is_held_to_its_size(tmp_path):
    kept, noise = (
        KeptMessages(tmp_path / "kept", Retention(megabytes=1)),
        random.Random(0).randbytes,
    )
    for n in range(60):
        kept.add([arrival(f"m{n}", age=100 - n, original=Original(noise(100_000)))])
        kept.prune()
    assert 5 <= kept.volume().total < 10
    kept.close()
    assert (tmp_path / "kept").stat().st_size < 1_300_000


def test_a_large_original_is_not_kept(kept):
    small = Original(b"x", "t/0/1", 5, b"key", (("h", None),))
    kept.add([arrival("a", original=small), arrival("b", original=Original(bytes(2**20 + 1)))])
    assert [kept.original(1), kept.original(2)] == [small, Original(b"")]


def test_the_sample_takes_in_earlier_reviews_only_when_their_lot_comes_up(kept):
    kept.add(arrival(f"m{n}") for n in range(5))
    order = []
    while drawn := kept.draw(order):
        order.append(drawn.number)
    kept.set_reviews(dict.fromkeys([order[0], order[4]], Review(())))
    assert kept.draw([]).number == order[1]
    kept.set_reviews({order[1]: Review(("grain",))})
    kept.sample_up_to(order[1])
    assert {it.number for it in kept.sample(10)} == set(order[:2])
    kept.set_reviews({order[1]: None})
    assert kept.draw([]).number == order[1]


def test_another_process_finds_messages_by_id(kept, tmp_path):
    kept.add([arrival("m", "first"), arrival("m", "second")])
    assert [it.body for it in messages_with_id(tmp_path / "kept", "m")] == ["second", "first"]
    assert (tmp_path / "kept").stat().st_mode & 0o077 == 0
    assert messages_with_id(tmp_path / "none", "m") == []
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("pragma", "complaint"),
    [("user_version = 99", "upgrade skim-router"), ("application_id = 7", "another program's")],
)
def test_a_newer_or_foreign_file_is_refused(kept, tmp_path, pragma, complaint):
    sqlite3.connect(tmp_path / "kept").execute(f"PRAGMA {pragma}").connection.close()
    with pytest.raises(RouterError, match=complaint):
        KeptMessages(tmp_path / "kept")


def test_a_damaged_file_says_what_to_do(tmp_path):
    (tmp_path / "kept").write_bytes(b"nonsense" * 100)
    with pytest.raises(RouterError, match="delete the file"):
        KeptMessages(tmp_path / "kept")
