"""Labels as tools export them. The files in exports/ are model-written."""

import json
import sys
from pathlib import Path

import pytest

from router.config.reading import Reading
from router.config.settings import Settings
from router.corrections.correction import wording
from router.errors import RouterError
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import raw_messages, split
from router.training.datasets.example import Options
from router.training.datasets.load import load
from tests.support.filing import filed, write_tree
from tests.support.tables import avro, parquet, workbook

EXPORTS = Path(__file__).parent / "exports"
EXPECTED = json.loads((EXPORTS / "expected.json").read_text())
TEXTS = ["Please pay the zebra rent", "A late goal won the cup", "Pay to see the cup tie"]


def saved(tmp_path, content, name="data.csv"):
    return write_tree(tmp_path, {name: content}) / name


def table(header, *cells):
    return "".join(f"{a},{b}\n" for a, b in zip(["text", *TEXTS], [header, *cells], strict=True))


def topics(path, **options):
    return [row[1:] for row in filed(path, **options)]


def assert_routed_as_trained(path):
    routed = [item for raw in raw_messages(path) for item in split(raw)]
    trained = [wording(example.message) for example in load([path]).examples]
    assert [wording(Reader().read(raw)) for raw in routed] == trained
    assert [wording(Reader().read(raw)) for raw in split(path.read_bytes())] == trained
    return trained


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda it: it["file"])
def test_an_export_gives_its_examples_and_topics(expected):
    examples = load([EXPORTS / expected["file"]]).examples
    assert len(examples) == expected["examples"]
    assert sorted({topic for it in examples for topic in it.topics}) == expected["topics"]
    assert sum(len(it.topics) == 2 for it in examples) == expected["examples"] - 36
    assert_routed_as_trained(EXPORTS / expected["file"])


ROWS = [
    {
        "Betreff": f"Rent {n}",
        "Anliegen": text,
        "Kunde": "Ann Lee",
        "team": "Giraffe Support Desk Two",
    }
    for n, text in enumerate(TEXTS)
]
CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv", lambda: "".join(";".join(row) + "\n" for row in CELLS)),
        ("t.xlsx", lambda: workbook(Notes=[["Made in May"]], Data=[["Report"], [], *CELLS])),
        ("t.avro", lambda: avro(ROWS)),
        ("t.parquet", lambda: parquet(ROWS)),
        ("t.json", lambda: json.dumps(ROWS)),
        ("t.jsonl", lambda: "```json\n" + "\n# next\n".join(map(json.dumps, ROWS)) + "\n```"),
    ],
)
def test_every_form_gives_the_same_words_and_never_the_label(tmp_path, name, write):
    trained = assert_routed_as_trained(saved(tmp_path, write(), name))
    assert trained == [
        wording(Reader().read_record({"title": it[0], "body": it[1]})) for it in CELLS[1:]
    ]


@pytest.mark.parametrize(
    "content",
    [
        table("a,b", "1,0", "0,1", "1,1"),
        table("a,b", "1.0,0.0", "0e0,1.0", "1.0,1.0"),
        table("a,b", "TRUE,FALSE", "no,yes", "True,True"),
        table("a,b", "x,", ",x", "X,x"),
        table("a,b,unused", "1,0,0", "0,1,0", "1,1,0"),
        table("label_a,label_b", "1,0", "0,1", "1,1"),
        table("a,b,language", "1,0,en", "0,1,en", "1,1,en"),
        table("Labels,Labels", "a,", ",b", "a,b"),
        table("Labels,Labels.1", "a,", "b,", "a,b"),
        table("Topic 1,Topic 2", "a,", "b,", "a,b"),
        table("label", "a", "b", "a#b"),
        table("label", "a", "b", '"a\r\nb"'),
        table("label", "{a}", "{b}", '"{a,b}"'),
        table("cats", *(f"\"{{'a': {a}, 'b': {b}}}\"" for a, b in [(0.9, 0.1), (0, 1), (1, 1)])),
        table("mood,annotator,annotation_id", "a,1,1", "a,1,2", "a,1,3")
        .replace("a,1,2", "b,1,2")
        .replace("a,1,3", '"{""choices"": [""a"", ""b""]}",1,3'),
    ],
)
def test_several_topics_however_a_table_holds_them(tmp_path, content):
    assert topics(saved(tmp_path, content)) == [("a",), ("b",), ("a", "b")]


def test_flags_can_be_chosen_by_name(tmp_path):
    path = saved(tmp_path, table("a,b,vip", "1,0,1", "0,1,0", "0,0,1"))
    assert topics(path, topic_column="a,B") == [("a",), ("b",), ()]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (table("labels", "[1 0 0]", "[0 1]", "[0 0 1]"), "have 2 places, some 3"),
        ("text,a,b,c\n" + "x y,1,0,0\nx z,0,1,0\n" * 3 + "z z,0,0,?\n", "'c' .* but has '\\?'"),
        (table("desk,late,vip", "a,0,0", "a,1,0", "a,0,1"), "cannot tell which .*'desk'"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, content, complaint):
    with pytest.raises(RouterError, match=complaint):
        load([saved(tmp_path, content)])


def annotation(*choices, question="mood", **fields):
    result = {"from_name": question, "type": "choices", "value": {"choices": choices}}
    return {"result": [result], **fields}


def test_label_studio_counts_what_people_agreed_on(tmp_path):
    taxonomy = {"from_name": "mood", "type": "taxonomy", "value": {"taxonomy": [["a", "b"]]}}
    annotations = [
        [annotation("a", "b"), annotation("a"), annotation("a")],
        [annotation("a"), annotation("Not at all", ground_truth=True)],
        [annotation("a", was_cancelled=True)],
        [],
        [{"result": [taxonomy]}],
        [{"result": []}],
    ]
    tasks = [
        {
            "data": {"review": f"Some words {n}", "category": "c"},
            "annotations": it,
            "predictions": [annotation("p")],
        }
        for n, it in enumerate(annotations)
    ]
    dataset = load([saved(tmp_path, json.dumps(tasks), "tasks.json")])
    assert [it.topics for it in dataset.examples] == [("a",), ("Not at all",), ("a/b",), ()]
    assert dataset.passed_over == {"tasks that are not annotated": 2}
    assert dataset.examples[1].message.body == Reader().read(json.dumps(tasks[1])).body


def said(path, **options):
    return [line.removeprefix(f"{path}: ") for line in load([path], Options(**options)).remarks()]


def test_the_columns_taken_and_the_other_candidates_are_named():
    assert said(EXPORTS / "two-label-columns.csv") == [
        "text from 'Subject', 'Description'; topics from 'Tags'; "
        "--topic-column could also be 'Group'"
    ]
    assert said(EXPORTS / "repeated-label-columns.csv") == [
        "text from 'Summary', 'Description'; topics from 'Labels'"
    ]


def test_text_that_routing_would_not_read_is_pointed_out(tmp_path):
    path = saved(tmp_path, "text,notes,label\na b,c d,x\n")
    assert "read.body" in said(path, text_columns=("notes",))[1]
    assert said(path, settings=Settings(read=Reading(body="notes"))) == [
        "text from 'notes'; topics from 'label'"
    ]


def test_topics_that_look_alike_are_pointed_out(tmp_path):
    path = saved(tmp_path, '{"text": "a", "label": "x"}\n{"text": "b", "label": "X."}', "d.jsonl")
    assert said(path)[1].endswith("separate topics: 'x' and 'X.'")


def test_a_table_with_no_labels_can_be_loaded_as_belonging_to_none(tmp_path):
    path = saved(
        tmp_path, "number,complaint\n" + "".join(f"{n},{t}\n" for n, t in enumerate(TEXTS))
    )
    assert filed(none=[path]) == [(text,) for text in TEXTS]


def test_parquet_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(RouterError, match=r"skim-router\[parquet\]"):
        load([EXPORTS / "parquet.parquet"])
