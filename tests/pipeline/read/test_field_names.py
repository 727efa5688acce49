import csv
import io
import json
from pathlib import Path

import pytest

from router.pipeline.classify.words import words
from router.pipeline.read import field_names as names
from router.pipeline.read.split import raw_messages, split
from router.training.datasets.load import load
from tests.support.reading import read
from tests.support.tables import avro, parquet, workbook

RECORDS = [
    *({name: "Harvest", "body": "Wheat fell"} for name in names.TITLE),
    *({"title": "Harvest", name: "Wheat fell"} for name in (*names.BODY, *names.PREVIEW)),
    *({"title": "Harvest", name: "<p>Wheat <b>fell"} for name in names.HTML),
    {"Betreff": "Harvest", "Nachricht": "Wheat fell"},
    {"Subject*": "Harvest", "E-Mail Text": "Wheat fell"},
    {"Short description": "Wheat", "text": "fell", "title": "Harvest"},
]


def delimited(rows, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


FORMS = {
    "a.csv": delimited,
    "a.tsv": lambda rows: delimited(rows, "\t"),
    "a.jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "array.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "page.json": lambda rows: json.dumps({"has_more": False, "data": rows}).encode(),
    "a.xlsx": lambda rows: workbook(Data=[list(rows[0]), *(list(it.values()) for it in rows)]),
    "a.avro": avro,
    "a.parquet": parquet,
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_record_gives_the_same_words_in_training_and_in_routing(form, tmp_path):
    """It is routed from the file that it was trained from, and as a JSON record."""
    path = tmp_path / form
    for record in RECORDS[:: 5 if form == "a.xlsx" else 1]:  # workbooks are slow to write
        path.write_bytes(FORMS[form]([record | {"topic": "grain"}]))
        (trained,) = load([path]).examples
        (raw,) = raw_messages(path)
        for message in trained.message, read(raw), read(json.dumps(record)):
            assert (message.title, words(message)) == ("Harvest", ["harvest", "wheat", "fell"])


@pytest.mark.parametrize("name", ["api-page", "gmail-api-full", "jira-webhook", "ninjs-subject"])
def test_a_services_record_gives_the_same_words_in_training_and_in_routing(name, tmp_path):
    raw = split(Path(__file__).with_name("payloads").joinpath(f"{name}.json").read_bytes())[0]
    (tmp_path / "a.jsonl").write_text(json.dumps(json.loads(raw) | {"topic": "grain"}))
    (trained,) = load([tmp_path / "a.jsonl"]).examples
    assert words(trained.message) == words(read(raw))


@pytest.mark.parametrize("name", [*sorted(names.TOPIC), "team", "annotations", "Components"])
def test_no_name_that_training_takes_for_a_topic_is_read(name):
    assert read(json.dumps({"feedback": "Wheat fell", name: "grain crops"})).body == "Wheat fell"
