"""The kept messages that commit 2338d1d wrote, from model-written samples. Never rewrite that file.

Ann corrected sport-0 to billing and sent it on, corrected sport-1, and spot-checked weather-1.
"""

import gzip
from contextlib import closing
from pathlib import Path

import pytest

from router.review_store.schema import Arrival, Review, Routing
from router.review_store.search import Filter
from router.review_store.store import KeptMessages, Retention


@pytest.fixture
def kept(tmp_path):
    path = tmp_path / "router.messages"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("messages-1.gz").read_bytes()))
    with closing(KeptMessages(path, Retention(days=100_000))) as opened:
        yield opened


def found(kept, **wanted):
    return {it.id for it in kept.page(Filter(**wanted), 40).messages}


def test_messages_and_reviews_open_whole(kept):
    assert kept.volume().total == 9
    assert [(it.id, it.routing.topics, it.review) for it in kept.reviewed()] == [
        ("sport-0", ("sport",), Review(("billing",), "Ann")),
        ("sport-1", ("sport",), Review(("weather",), "Ann")),
        ("weather-1", ("weather",), Review(("weather",), "Ann")),
    ]
    assert [it.id for it in kept.sample(9)] == ["weather-1", "sport-1"]  # drawn before it
    (mail,) = kept.with_id("invoice@example.org")
    assert "is £40" in kept.message(mail.number).body
    assert kept.original(mail.number).value.startswith(b"Message-ID: <invoice@example.org>\n")


def test_they_can_be_searched_and_forgotten(kept):
    assert found(kept, words='"a refund of"') == {"invoice@example.org"}
    assert found(kept, marks=("corrected",)) == {"sport-0", "sport-1"}
    assert found(kept, words="£40", topic="billing") == {"invoice@example.org"}
    kept.retention = Retention(messages=0)
    kept.prune()
    assert (kept.volume().total, found(kept)) == (0, set())


def test_the_output_shows_where_a_message_was_sent_and_adds_no_second_one(kept):
    (sent,), (unsent,) = kept.with_id("sport-0"), kept.with_id("sport-1")
    assert (len(sent.delivered), unsent.delivered) == (2, ("sport",))
    resent = Routing(sent.routing.time + 5, ("billing",), decided_by="correction")
    message, original = kept.message(sent.number), kept.original(sent.number)
    assert kept.add(Arrival(message, it, original) for it in (sent.routing, resent)) == 0
    assert kept.get(sent.number).delivered == ("sport", "billing")
    assert found(kept, marks=("unsent",)) == {"sport-1"}
