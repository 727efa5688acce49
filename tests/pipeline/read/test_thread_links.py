import base64
import json

import pytest

from router.pipeline.read.own_fields import RawRecords, thread_links
from tests.support.random_records import records

REPLY = (
    "References: <a@x>\n <b@x>\nMessage-ID: <c@x>\nIN-REPLY-TO: <b@x> (Ann)\n\nReferences: <z@x>"
)
HEADERS = {"Message-Id": "<c@x>", "References": "<a@x> <b@x>"}


def links(*given, paths=()):
    raws = [(it if isinstance(it, str) else json.dumps(it)).encode() for it in given]
    return thread_links(RawRecords(raws), paths)


@pytest.mark.parametrize(
    "record",
    [
        REPLY,
        REPLY.replace("\n", "\r\n"),
        {"raw": base64.b64encode(REPLY.encode()).decode()},
        {"message_id": "c@x", "in_reply_to": "b@x", "references": ["a@x", "b@x"]},
        {"id": 1, "headers": HEADERS},
        {"payload": {"headers": [{"name": name, "value": it} for name, it in HEADERS.items()]}},
    ],
)
def test_a_reply_names_its_parents_nearest_first(record):
    [found] = links(record)
    assert list(dict.fromkeys(found.parents)) == ["b@x", "a@x"]


def test_a_record_names_its_thread():
    found = links({"threadId": 7}, {"data": {"conversation_id": "c1"}}, "Just text", {"a": 1})
    assert [it and it.thread_id for it in found] == ["7", "c1", None, None]
    assert links({"ticket": {"no": 9}}, paths=(("ticket", "no"),))[0].thread_id == "9"


def test_words_in_place_of_an_id_tie_nothing_together():
    assert not links("In-Reply-To: Your message of Monday\n\nHello")[0].parents


def test_any_record_gives_an_answer():
    assert len(links(*records(3, 100, 2))) == 200
