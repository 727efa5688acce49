import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.directory.source import Stamp, unrouted
from router.errors import RouterError
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import messages_in, split, split_many
from tests.support.filing import mail, mbox
from tests.support.tables import avro, workbook

A, B = b'{"id":"1","text":"a b"}', b'{"id":"2","text":"c, d"}'
CSV = b'id,text,team\n1,a b,\n2,"c, d",\n'
ROWS = [json.loads(A), json.loads(B)]

SEVERAL = {
    "an array": b"[%b, %b]" % (A, B),
    "arrays in an array": b"[[%b], [%b, %b]]" % (A, B, B),
    "json lines": b"%b\n%b\n" % (A, B),
    "on one line": A + B,
    "comments": b"# May\n%b\n  // next\n%b\n" % (A, B),
    "a fence": b"```jsonl\n%b\n%b\n```\n" % (A, B),
    "a fenced array": b"```json\n[\n%b,\n%b\n]\n```\n" % (A, B),
    "a table": CSV,
    "a table in utf-16": CSV.decode().encode("utf-16"),
    "a table with a declared separator": b"sep=;\nid;text;team\n1;a b\t;\n2;c, d;\n",
    "a workbook": workbook(Data=[["id", "text"], [1, "a b"], [2, "c, d"]]),
    "two sheets": workbook(A=[["id", "text"], [1, "a b"]], B=[["id", "text"], [2, "c, d"]]),
    "avro": avro(ROWS),
    "avro in snappy": avro(ROWS, "snappy"),
}
ONE = {
    "a greeting": b"Hi Ann,\nthanks, Bob\n",
    "prose with a known name": b"Message, received\nThanks, Bob\n",
    "text that quotes a table": b"See below\n\n" + CSV,
    "mail that quotes a table": mail("a", body=CSV.decode()).encode(),
    "markdown that quotes json": b"# Error\n%b\nPlease help\n" % A,
    "braces in a string": b'{"text": "{name} is {age}"}',
    "a tag": b"[EXT] Hello",
    "numbers": b"[1, 2, 3]",
}


def as_a_command_reads(data, name="input"):
    return [item for raw in messages_in(data, name) for item in split(raw)]


@pytest.mark.parametrize("data", SEVERAL.values(), ids=SEVERAL)
def test_a_file_and_a_record_are_split_alike(data):
    assert split_many([A, data]) == {1: as_a_command_reads(data)}
    messages = [Reader().read(item) for item in split(data)]
    assert [(it.id, it.body) for it in messages][:2] == [("1", "a b"), ("2", "c, d")]


@pytest.mark.parametrize("data", ONE.values(), ids=ONE)
def test_one_message_keeps_its_bytes(data):
    assert split(data) == as_a_command_reads(data) == [data]


@pytest.mark.parametrize(
    ("data", "name", "bodies"),
    [
        (b'text\n"a, b"\nc, d\n#e f\n', "t.csv", ["a, b", "c, d", "#e f"]),
        (b"Report\n\nid,text\n1,a b\n", "t.csv", ["a b"]),
        (b"Ticket,Ticket\nnumber,text\n1,a b\n", "t.csv", ["a b"]),
        (b"From Address,text\na@example.com,a b\n", "t.csv", ["a b"]),
        (
            b"we won the cup\tteam\nwe lost the cup\tteam\n",
            "t.tsv",
            ["we won the cup", "we lost the cup"],
        ),
        (
            b"".join(b"item %d won\t7\n" % n for n in range(12)),
            "t.txt",
            [f"item {n} won" for n in range(12)],
        ),
        (b"__label__x a b\n__label__y c d\n", "t.txt", ["a b", "c d"]),
        (avro([{"Body": A}]), "t.avro", ["a b"]),
        (b"# text,team\na b,x\n", "t.csv", ["a b"]),
        (b"id,text\n", "t.csv", []),
    ],
)
def test_a_row_is_a_message(data, name, bodies):
    assert [Reader().read(it).body for it in as_a_command_reads(data, name)] == bodies


def test_a_row_keeps_its_other_columns_for_rules_and_sinks():
    data = workbook(
        Data=[["text", "tier", "date", "tag", "tag"], ["a", 1, datetime(2024, 5, 1, 9), "x", "y"]]
    )
    expected = {"text": "a", "tier": "1", "date": "2024-05-01T09:00:00", "tag": ["x", "y"]}
    assert [json.loads(it) for it in split(data)] == [expected]


def test_a_record_that_is_an_mbox_is_split():
    assert split(mbox(mail("a"), mail("b"))) == [mail("a"), mail("b")]


@pytest.mark.parametrize(
    ("data", "name", "complaint"),
    [
        (b"id,text\n1,a\n2,b, c\n", "t.csv", "line 3: has 3 cells"),
        (SEVERAL["a workbook"][:-99], "t.xlsx", "is damaged"),
        (workbook(Data=[["text"], *[[]] * 99, {16384: "far"}]), "t.xlsx", "stray cell"),
        (SEVERAL["avro"][:-20], "t.avro", "cannot be read as Avro"),
        (b"PAR1\x15 and no more", "t.parquet", "cannot be read as Parquet"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_broken_table_stops_a_command_and_goes_through_the_daemon_whole(data, name, complaint):
    with pytest.raises(RouterError, match=f"{name}.*{complaint}"):
        as_a_command_reads(data, name)
    assert split(data) == [data]


def test_a_stored_mark_that_counted_a_comment_still_holds():
    stamp = Stamp(0, 0, 0)
    *_, (_, mark) = unrouted(lambda: [b"# May", A, b"```"], stamp, None)
    grown = b"# May\n%b\n```\n# June\n%b\n" % (A, B)
    found = unrouted(lambda: messages_in(grown, "in.jsonl", comments=True), stamp, mark)
    assert [message for message, _ in found] == [B, None]


@given(st.lists(st.sampled_from([A, b"\n", b"[", b"]", b",", b"\t", b"# ", b'"', b"text", b"id"])))
def test_split_never_raises_and_never_gives_nothing(pieces):
    assert split(b"".join(pieces))
