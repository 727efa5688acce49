import csv
import json

import pytest

from router.pipeline.classify.words import words
from router.pipeline.read import field_names as names
from router.training.datasets.load import load
from tests.support.reading import read

RECORDS = [
    *({name: "Harvest", "body": "Wheat fell"} for name in names.TITLE),
    *({"title": "Harvest", name: "Wheat fell"} for name in (*names.BODY, *names.PREVIEW)),
    *({"title": "Harvest", name: "<p>Wheat <b>fell"} for name in names.HTML),
    {"Betreff": "Harvest", "Nachricht": "Wheat fell"},
    {"Subject*": "Harvest", "E-Mail Text": "Wheat fell"},
    {"Short description": "Wheat", "text": "fell", "title": "Harvest"},
]


def write_table(file, record, delimiter):
    writer = csv.DictWriter(file, list(record), delimiter=delimiter)
    writer.writeheader()
    writer.writerow(record)


FORMS = {
    "a.csv": lambda file, record: write_table(file, record, ","),
    "a.tsv": lambda file, record: write_table(file, record, "\t"),
    "a.jsonl": lambda file, record: print(json.dumps(record), file=file),
    "a.json": lambda file, record: json.dump([record], file, indent=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_record_gives_the_same_words_in_training_and_in_routing(form, tmp_path):
    for record in RECORDS:
        with (tmp_path / form).open("w", encoding="utf-8", newline="") as file:
            FORMS[form](file, record | {"topic": "grain"})
        (trained,) = load([tmp_path / form]).examples
        for message in trained.message, read(json.dumps(record)):
            assert (message.title, words(message)) == ("Harvest", ["harvest", "wheat", "fell"])


@pytest.mark.parametrize("name", [*sorted(names.TOPIC), "team", "annotations", "Components"])
def test_no_name_that_training_takes_for_a_topic_is_read(name):
    assert read(json.dumps({"feedback": "Wheat fell", name: "grain crops"})).body == "Wheat fell"
