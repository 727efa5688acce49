import base64
import json

import pytest

from router.pipeline.read.own_fields import RawRecords, Thread
from tests.support.random_records import records

REPLY = (
    "Message-ID: <c@x>\nReferences: <a@x>\n <b@x>\nIn-Reply-To: <b@x> (Ann)\n\nReferences: <z@x>"
)
HEADERS = {"Message-Id": "<c@x>", "References": "<a@x> <b@x>"}


def test_a_field_is_found_in_a_record_and_in_its_envelope():
    raws = [
        b'{"meta": {"severity": "P1"}}',
        '{"schema": {}, "payload": {"Meta": {"severity": {"string": " P2"}}}}',
        b'\xef\xbb\xbf {"meta.severity": [1, true, null],}',
        b'{"meta": null}',
        b"Subject: meta\n\nseverity",
        b'{"meta": {"severity": "P',
        b"",
    ]
    found = RawRecords(raws).values_at(("meta", "severity"))
    assert found == [["P1"], ["P2"], ["1", "true"], [], [], [], []]


@pytest.mark.parametrize(
    "record",
    [
        REPLY,
        {"raw": base64.b64encode(REPLY.encode()).decode()},
        {"message_id": "c@x", "in_reply_to": "b@x", "references": ["a@x", "b@x"]},
        {"id": 1, "headers": HEADERS},
        {"payload": {"headers": [{"name": name, "value": it} for name, it in HEADERS.items()]}},
    ],
)
def test_a_reply_names_its_parents_nearest_first(record):
    raw = record if isinstance(record, str) else json.dumps(record)
    assert RawRecords([raw]).threads() == [Thread("", ["b@x", "a@x"], "c@x")]


def test_a_record_names_its_thread():
    raws = ['{"threadId": 7}', '{"data": {"conversation_id": "c1"}}', "Just text"]
    assert [it.id for it in RawRecords(raws).threads()] == ["7", "c1", ""]


def test_any_record_gives_an_answer():
    batch = RawRecords([json.dumps(it) for it in records(3, 100, 2)])
    assert len(batch.threads()) == len(batch.values_at(("data", "*"))) == 200
