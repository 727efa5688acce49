import base64
import json

import pytest
from pydantic import ValidationError

from router.config.reading import Reading
from router.pipeline.read.reader import Reader
from tests.support.reading import READER, body, mail, read, spaced

STORY = {"id": 7, "title": "Harvest", "body": "Wheat fell", "topics": ["grain crops"]}
TEXT = json.dumps(STORY)


@pytest.mark.parametrize(
    "record",
    [
        STORY,
        [STORY],
        {"ID": "7", "Subject": "Harvest", "Text": "Wheat fell", "label": "grain crops"},
        {"guid": 7, "headline": "Harvest", "article_body": "Wheat fell", "category": "grain"},
        {"message_id": "<7>", "subject": "Harvest", "text": "Wheat fell", "html": "<p>Wheat fell"},
        {"id": 7, "title": {"rendered": "Harvest"}, "content": {"rendered": "<p>Wheat fell</p>"}},
        {"id": 7, "subject": "Harvest", "body": {"contentType": "html", "content": "Wheat fell"}},
        {"id": {"long": 7}, "title": {"string": "Harvest"}, "body": ["Wheat", {"text": "fell"}]},
        {"id": 7, "title": "Harvest", "body": None, "summary": "Wheat", "content": "Wheat fell"},
        {"id": 7, "title": "Harvest", "body": "Wheat fell", "source": {"id": 1, "title": "Wire"}},
        {"id": 7, "title": "Harvest", "data": {"text": "Wheat fell"}},
        {"schema": {"type": "struct", "doc": "a b c d"}, "payload": STORY},
        {"status": "all is well", "result": STORY},
        {"message": {"data": base64.urlsafe_b64encode(TEXT.encode()).decode()}},
        {"schema": {"type": "string"}, "payload": TEXT},
        {"schema": {"type": "bytes"}, "payload": base64.b64encode(TEXT.encode()).decode()},
        {"schema": None, "payload": {"before": {"body": "old"}, "after": STORY, "op": "u"}},
        {"specversion": "1.0", "subject": "event 1", "id": "e1", "data": STORY},
        {"_index": "news", "_id": 7, "_source": {"title": "Harvest", "body": "Wheat fell"}},
        {"id": 7, "raw": mail("X-Folder: grain\n\nWheat fell", "Harvest").decode()},
    ],
)
def test_the_usual_shapes(record):
    for message in (read(json.dumps(record)), READER.read_record(record)):
        assert (message.id, message.title, spaced(message.body)) == ("7", "Harvest", "Wheat fell")


@pytest.mark.parametrize(
    "raw",
    [
        b"\0\0\0\0\x01" + TEXT.encode(),
        b"\0\0\0\x7b\x20" + TEXT.encode(),
        b"\0" + (9).to_bytes(8) + TEXT.encode(),
        f"\ufeff \n{TEXT}\n\0",
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.replace("t f", "t\nf"),
        TEXT.replace("]}", ',], "x": NaN,}'),
        TEXT.replace("Wheat", "\\ud83d Wheat"),
        TEXT.replace("Wheat", "«Wheat»").encode("cp1252"),
        json.dumps(TEXT),
        f"```json\n{TEXT}\n```\n",
        f"// exported today\n{TEXT}",
    ],
)
def test_untidy_json(raw):
    assert (read(raw).id, read(raw).title, body(raw)) == ("7", "Harvest", "Wheat fell")


def test_the_fields_of_a_mail_in_json():
    message = READER.read_record(
        {
            "from": {"emailAddress": {"name": "Ann", "address": "Ann@Example.com"}},
            "to": ["Bob <bob@example.com>", {"email": "c@example.com"}],
            "headers": {"List-Id": "<Talk.example.com>", "X-Folder": "label"},
            "date": 1772529300,
            "url": "https://example.com/1",
            "text": "Hi",
        }
    )
    assert (message.sender_name, message.sender) == ("Ann", "ann@example.com")
    assert (message.recipients, message.list_id) == (
        "bob@example.com c@example.com",
        "talk.example.com",
    )
    assert (message.date, message.link, message.body) == (
        "1772529300",
        "https://example.com/1",
        "Hi",
    )


def test_unknown_fields_give_their_prose_and_never_a_label():
    record = {"récit": "Le blé baisse", "x": {"y": ["très fort"]}, "Topic_Name": "a b", "n": "k9"}
    assert body(json.dumps(record)) == "Le blé baisse très fort"
    assert body('{"id": 1, "topics": ["grain crops"], "labels": {"text": "a b"}}') == ""
    assert body('{"title": "Harvest", "body": "", "desk": "the farm and food desk"}') == ""


def test_a_story_keeps_its_tickers_and_control_characters():
    text = "<ABC Corp> said <BR> & co rose\n Reuter\x03"
    assert read(json.dumps({**STORY, "body": text})).body == text


def test_a_row_without_an_id_has_one_that_ignores_its_label():
    ids = {READER.read_record({"text": "Wheat", "label": label, None: 1}).id for label in "ab"}
    assert len(ids) == 1
    assert READER.read_record({"text": "Corn"}).id not in ids


def test_truncated_json_is_refused_with_its_place():
    refusal = READER.read(TEXT[:-9])
    assert refusal.code == "invalid_json"
    assert "line 1, column" in refusal.detail
    assert "Wheat" not in refusal.detail


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_json_is_refused(depth):
    assert READER.read('{"body":' * depth + '"x"' + "}" * depth).code == "too_deep"


NESTED = {
    "k": 5,
    "doc": {"Head": "Harvest", "parts": [{"t": "Wheat"}, {"t": "fell"}]},
    "text": "no",
}


@pytest.mark.parametrize(
    "path",
    [
        "doc.parts.t",
        "$.doc.parts[*].t",
        "doc['parts'][].t",
        ["doc.parts[0].t", "missing", "/doc/parts/1/t"],
    ],
)
@pytest.mark.parametrize("record", [NESTED, {"schema": {}, "payload": NESTED}])
def test_configured_paths(path, record):
    message = Reader(Reading(id="k", title="doc.head", body=path)).read(json.dumps(record))
    assert (message.id, message.title, spaced(message.body)) == ("5", "Harvest", "Wheat fell")


def test_a_record_without_the_paths_is_read_as_usual():
    reader = Reader(Reading(body="a.b"))
    assert reader.read(TEXT).body == "Wheat fell"
    assert reader.read('{"a.b": "flat", "body": "no"}').body == "flat"


@pytest.mark.parametrize("path", ["", "a..b", "a[x]", "a[0", 5, {"a": "b"}])
def test_a_malformed_path_is_a_mistake(path):
    with pytest.raises(ValidationError, match="path"):
        Reading(body=path)
