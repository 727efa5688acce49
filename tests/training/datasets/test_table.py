import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.errors import RouterError
from router.training.datasets.load import load
from tests.support.filing import filed, write_tree

CLEAN = "text,label\nPay the café,bills\nA late goal,sport\nPay the rent,bills\nA cup tie,sport\n"
HEADLESS = CLEAN.partition("\n")[2]
EXPECTED = [tuple(line.split(",")) for line in HEADLESS.splitlines()]


def table(tmp_path, content, name="data.csv", **options):
    return filed(write_tree(tmp_path, {name: content}) / name, **options)


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header in capitals": " TEXT , Label \n" + HEADLESS,
    "header in another language": "Zeile,Abteilung\n" + HEADLESS,
    "no header": HEADLESS,
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "title": 'The 5" report\nExported, May\n\n' + CLEAN,
    "title and no header": "Report,\n" + HEADLESS,
    "two tables joined": CLEAN.replace("Pay the rent", "text,label\nPay the rent"),
    "code fence": "```\n" + CLEAN.replace(",", "\t") + "```\n",
    "a footer": CLEAN + "4 rows\n",
    "a label typed another way": CLEAN.replace("rent,bills", "rent, Bills."),
}


@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_table_saved_another_way_is_the_same(tmp_path, content, name):
    assert table(tmp_path, content, name) == EXPECTED


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('"Go on\t1\nHe said"\t2\nNo more\t1\n', ['"Go on', 'He said"', "No more"]),
        ('text\tlabel\n"One\ntwo"\tx\n', ["One\ntwo"]),
        ('text,label\n"a \\"b\\", c",x\n', ['a "b", c']),
        ('text,label\n"Go" he said,x\n"a, b",y\n', ["Go he said", "a, b"]),
        (
            "Yes, we won\t1\nNo, we lost\t2\nSo, a draw\t1\n",
            ["Yes, we won", "No, we lost", "So, a draw"],
        ),
    ],
)
def test_quotes_and_commas_in_the_text_swallow_no_row(tmp_path, content, texts):
    assert [row[0] for row in table(tmp_path, content)] == texts


def test_a_very_long_cell_is_read_whole(tmp_path):
    text = "word " * 100_000 + "end"
    assert table(tmp_path, f'text,label\n"{text}",x\n') == [(text, "x")]


def test_named_columns_fill_the_message(tmp_path):
    rows = "ID,Date,From,Subject,Body,Priority,Topics\n7,2024-05-01,a@example.com,Hi,Text,low,x;y\n"
    (example,) = load([write_tree(tmp_path, {"t.csv": rows})]).examples
    message = example.message
    assert (message.id, message.title, message.body) == ("7", "Hi", "Text")
    assert (message.sender, example.topics, example.time) == (
        "a@example.com",
        ("x", "y"),
        1714521600,
    )


def test_a_row_with_no_topic_belongs_to_none(tmp_path):
    assert table(tmp_path, "text,label\na,x\nb,\nc,N/A\n") == [("a", "x"), ("b",), ("c",)]


def test_a_row_a_topic_is_one_example(tmp_path):
    assert table(tmp_path, "id,text,label\n1,a,x\n1,a,y\n2,a,y\n") == [("a", "x", "y"), ("a", "y")]


def test_columns_are_chosen_by_name_or_number(tmp_path):
    rows = "Team,Note,Extra,label\nx,a b,c d,no\n"
    chosen = {"topic_column": "team", "text_columns": ("NOTE", "3")}
    assert table(tmp_path, rows, **chosen) == [("a b\nc d", "x")]
    assert table(tmp_path, "a,b,c\n", topic_column="3", text_columns=("1",)) == [("a", "c")]


@pytest.mark.parametrize(
    ("content", "options", "complaint"),
    [
        ("text,label\na,x\nb, c,y\n", {}, "line 3: has 3 cells where the table has 2"),
        ('text,label\n"a, b",x\n"c,y\n"d, e",z\n', {}, "line 3: a quoted cell is not closed"),
        ("text,category,class\na,x,y\n", {}, "line 1: .*'category' or 'class'"),
        ("id,text,urgency\n1,a,low\n2,b,low\n", {}, "line 1: .*--topic-column .*'urgency'"),
        ("a b,x,p\nc d,x,p\ne f,x,p\n", {}, "line 1: .*--topic-column .*number"),
        ("q,r,label\na b,c d,x\n", {}, "line 1: .*--text-column .*'q', 'r'"),
        (CLEAN, {"topic_column": "lable"}, "line 1: has no 'lable'; did you mean 'label'"),
        (CLEAN, {"topic_column": "3"}, "line 1: has no column 3"),
        (CLEAN, {"text_columns": ("label",)}, "line 1: one column cannot hold both"),
    ],
)
def test_a_doubt_names_the_file_line_and_cause(tmp_path, content, options, complaint):
    with pytest.raises(RouterError, match=f"data.csv, {complaint}"):
        table(tmp_path, content, **options)


@settings(max_examples=60)
@given(st.lists(st.text('ab ,;|"\t\n', max_size=8), min_size=1), st.sampled_from(",;|\t"))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, middles, separator):
    rows = [(f"w{n}{middle}z", "x") for n, middle in enumerate(middles)]
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("text", "label"), *rows])
    found = table(tmp_path_factory.mktemp("table"), written.getvalue())
    assert [(text.split(), topic) for text, topic in found] == [(t.split(), x) for t, x in rows]
