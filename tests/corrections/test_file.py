import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.corrections.correction import BadCorrection, Correction, Withdrawal
from router.corrections.file import CorrectionsFile, encode, parse
from router.errors import RouterError
from router.message import Message
from router.pipeline.read.reader import Reader
from router.training.datasets.load import load
from tests.support.daemon import files_limited_to

MAIL = b"""\
Message-ID: <m1@example.org>
From: Accounts <accounts@example.org>
To: desk@example.org
Cc: audit@example.org
List-Id: <bills.example.org>
Date: Tue, 3 Mar 2026 09:00:00 +0000
Subject: Overdue invoice

Please pay it this week.
"""


@pytest.fixture
def store(tmp_path):
    return CorrectionsFile(tmp_path / "corrections.jsonl")


def note(name, body=None):
    return json.dumps({"id": name, "title": "Note", "body": body or f"about {name}"}).encode()


def standing(store):
    return [(it.message.id, it.topics) for it in store.read().corrections]


def test_everything_that_the_model_reads_is_kept(store):
    store.add(MAIL, ["billing"], "imap")
    (it,), faults = store.read().corrections, store.read().faults
    assert (it.message, it.topics, it.origin) == (Reader().read(MAIL), ("billing",), "imap")
    assert not faults


def test_the_file_is_also_training_data(store):
    store.add(MAIL, ["billing"], "imap")
    store.append([Withdrawal("another", "command")])
    (example,) = load([store.path]).examples
    assert (example.message, example.topics) == (Reader().read(MAIL), ("billing",))


@settings(max_examples=50)
@given(st.text(), st.text(), st.lists(st.text(min_size=1), max_size=2))
def test_any_text_comes_back_as_it_was(title, body, topics):
    written = Correction(Message("m", title, f"<p>&amp;\u2028\n# {body}"), tuple(topics))
    assert parse(encode(written), "file", Reader()) == ([written], [])


def test_the_latest_correction_wins_also_for_a_copy(store):
    store.add(note("a"), ["one"], "command")
    store.add(note("b"), ["one"], "command")
    store.add(note("a", "about a, reworded"), ["two"], "command")
    store.add(note("copy", "about  b"), [], "command")
    assert standing(store) == [("a", ("two",)), ("copy", ())]


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ("Please refund my invoice", "The app crashes at login", ["one", "two"]),
        (
            "Please refund my invoice",
            "Please refund my invoice! It was paid in May and June",
            ["two"],
        ),
        ("请退还我的发票款项", "应用登录时崩溃了", ["one", "two"]),
        ("请退还我的发票款项", "请尽快退还我的发票款", ["two"]),
    ],
)
def test_an_id_is_the_same_message_only_with_a_like_text(store, first, second, kept):
    store.add(note("1042", first), ["one"], "command")
    store.add(note("1042", second), ["two"], "command")
    assert standing(store) == [("1042", (topic,)) for topic in kept]
    store.append([Withdrawal("1042")])
    assert standing(store) == []


def test_a_withdrawn_correction_can_be_made_again(store):
    store.add(note("a"), ["one"], "command")
    store.append([Withdrawal("a")])
    assert standing(store) == []
    store.add(note("a"), ["two"], "command")
    assert standing(store) == [("a", ("two",))]


def test_a_line_torn_at_any_byte_costs_only_itself(store):
    store.add(note("a"), ["one"], "command")
    whole, torn = store.path.read_bytes(), encode(Correction(Message("t", "é", "ü"), ("x",)))
    for tail in [*(torn[:end] for end in range(len(torn) - 1)), b"\0" * 9, torn[:30] + b"\0"]:
        store.path.write_bytes(whole + tail)
        assert store.read().faults == ()
        store.add(note("b"), ["two"], "command")
        assert (standing(store), store.read().faults) == ([("a", ("one",)), ("b", ("two",))], ())


def test_a_last_line_that_an_editor_left_open_is_kept(store):
    store.path.write_text('{"id": "a", "body": "typed", "topics": ["one"]}')
    store.add(note("b"), ["two"], "command")
    assert standing(store) == [("a", ("one",)), ("b", ("two",))]


def test_a_full_disk_is_reported_and_leaves_the_file_whole(store):
    store.add(note("a"), ["one"], "command")
    before = store.path.read_bytes()
    with files_limited_to(len(before) + 20), pytest.raises(RouterError, match="cannot write"):
        store.add(note("b"), ["two"], "command")
    assert store.path.read_bytes() == before


def test_a_wide_file_is_read_but_not_added_to(store):
    store.path.write_text('{"id": "a", "body": "typed", "topics": ["one"]}\n', encoding="utf-16")
    with pytest.raises(RouterError, match="save it as UTF-8"):
        store.add(note("b"), ["two"], "command")
    assert standing(store) == [("a", ("one",))]


@pytest.mark.parametrize(
    ("raw", "topics", "complaint"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), ["one"], "unreadable"),
        (b'{"id": "a", "title": "", "body": " "}', ["one"], "no text|unreadable"),
        (note("a"), [" "], "no name"),
    ],
)
def test_what_cannot_be_learned_is_not_stored(store, raw, topics, complaint):
    with pytest.raises(BadCorrection, match=complaint):
        store.add(raw, topics, "command")
    assert not store.path.exists()


@pytest.mark.slow
def test_processes_can_add_at_once(store):
    script = """if True:
        import sys
        from router.corrections.file import CorrectionsFile
        store = CorrectionsFile(sys.argv[1])
        print(flush=True), sys.stdin.read()
        for n in range(30):
            store.add(f"{sys.argv[2]} {n} ".encode() * 5000, ["one"], "imap")
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", script, store.path, n], **pipes) for n in "ab"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    corrections, faults = store.read().corrections, store.read().faults
    assert (len(corrections), faults) == (60, ())


def test_a_file_with_no_correction_at_all_is_refused(store):
    store.path.write_text("text,topic\nrain,weather\n")
    with pytest.raises(RouterError, match=r"line 1: .* no line of the file is a correction"):
        store.read()


def test_the_file_is_followed_through_appends_and_edits(store):
    assert standing(store) == []
    for name, topic in ("a", "x"), ("b", "x"), ("a", "y"):
        store.add(note(name), [topic], "command")
        assert store.read() is store.read()
    assert standing(store) == [("b", ("x",)), ("a", ("y",))]
    store.append([Withdrawal("b")])
    with store.path.open("a", buffering=1) as file:
        print('junk\n{"id": 7, "body": "seven", "topics"', end="", file=file, flush=True)
        assert standing(store) == [("a", ("y",))]
        print(': "z"}', file=file)
    assert standing(store) == [("a", ("y",)), ("7", ("z",))]
    store.path.write_text(store.path.read_text().replace('"y"', '"w"'))
    store.add(note("c"), [], "command")
    assert standing(store) == [("a", ("w",)), ("7", ("z",)), ("c", ())]
    assert store.read().faults == CorrectionsFile(store.path).read().faults != ()


def test_a_follower_keeps_what_stood_before_a_line_from_a_newer_router(store):
    store.add(note("a"), ["x"], "command")
    before = store.read()
    with store.path.open("a") as file:
        print('{"router_correction":99}', file=file)
    assert store.last_good() is before
    with pytest.raises(RouterError, match="line 2: is from a newer"):
        store.read()
