import gzip
import io
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.pipeline.read.split import messages_in, raw_messages
from tests.support.filing import mail, mbox, write_tree

A, B = b'{"a": 1}', b'{"b": 2}'
ONE, TWO = mail("a").encode(), mail("b").encode()

CUT = {
    "json lines": (A + b"\r\n\n" + B, [A, B]),
    "a broken line": (A + b'\n{"x\nwords\n' + B, [A, b'{"x', b"words", B]),
    "a broken first line": (b'{"x\n' + A + b"\n" + B, [b'{"x', A, B]),
    "a byte-order mark": (b"\xef\xbb\xbf" + A + b"\n" + B, [A, B]),
    "utf-16": ((A + b"\r\n" + B).decode().encode("utf-16"), [A, B]),
    "cr": (A + b"\r" + B + b"\r", [A, B]),
    "a line in another charset": (b'{"a": "\xe9"}\n' + B, [b'{"a": "\xe9"}', B]),
    "an array": (b"[\n" + A + b', "words",\n' + B + b"]", [A, b"words", B]),
    "an empty array": (b"[]", []),
    "jq's output": (b'{\n "a": 1\n}\n{\n "b": 2\n}\n', [b'{\n "a": 1\n}', b'{\n "b": 2\n}']),
    "an mbox": (mbox(mail("a"), mail("b")).encode(), [ONE, TWO]),
    "an emlx": (b"%d\n%b<?xml?><plist/>" % (len(ONE), ONE), [ONE]),
}
WHOLE = {
    "nothing": b"",
    "a mail": ONE,
    "a mail with a From line": mbox(mail("a", body=">From here")).encode(),
    "a mail that quotes json": ONE + (A + b"\n") * 9,
    "pretty json": b'{\n "items": [\n' + A + b",\n" + B + b"\n]}\n",
    "a cut array": b"[" + A + b",",
    "text": b"From here on\nNote: words\n",
    "text with a bracket": b"[1] A footnote",
    "utf-16 text": "Some words\n".encode("utf-16"),
    "deep json": b"[" * 100_000,
}


@pytest.mark.parametrize(("data", "expected"), CUT.values(), ids=CUT)
def test_a_file_of_many_is_cut(tmp_path, data, expected):
    assert list(messages_in(data, "input")) == expected
    assert list(raw_messages(write_tree(tmp_path, {"input": data}) / "input")) == expected


@pytest.mark.parametrize("data", WHOLE.values(), ids=WHOLE)
def test_anything_else_keeps_its_bytes(data):
    assert list(messages_in(data, "input")) == [data]


def test_the_name_marks_json_lines_that_start_with_rubbish():
    assert list(messages_in(b"oops\n" + A, "in.jsonl")) == [b"oops", A]


def test_a_folder_is_read_in_order_without_clutter(tmp_path):
    files = {"b/1": TWO, "a.jsonl": A + b"\n" + B, ".DS_Store": "x", "a.msf": "x", "c.pdf": "%PDF"}
    folder = write_tree(tmp_path / "in", files)
    assert list(raw_messages(folder)) == [A, B, TWO, b"%PDF"]
    archive = shutil.make_archive(tmp_path / "in", "gztar", folder)
    assert list(raw_messages(archive)) == [A, B, TWO, b"%PDF"]


def test_a_compressed_file_is_opened_and_a_damaged_one_goes_on_whole():
    packed = gzip.compress(A + b"\n" + B)
    assert list(messages_in(packed, "in.jsonl.gz")) == [A, B]
    assert list(messages_in(packed[:-5], "in.jsonl.gz")) == [packed[:-5]]


def test_a_line_is_given_before_the_pipe_closes():
    reading, writing = os.pipe()
    with io.FileIO(reading), io.FileIO(writing, "w") as pipe:
        pipe.write(A + b"\n")
        assert next(raw_messages(f"/dev/fd/{reading}")) == A


@pytest.mark.slow
def test_a_dash_is_standard_input_and_nothing_heavy_is_imported():
    script = (
        "import sys; from router.pipeline.read.split import raw_messages;"
        "print(len(list(raw_messages('-'))), {'numpy', 'pydantic', 'sklearn'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=A + b"\n" + B)
    assert output.split() == [b"2", b"set()"]


@pytest.mark.filterwarnings("ignore::router.errors.RouterWarning")
@given(st.lists(st.sampled_from([A, b"\n", b"\r", b"{", b"[", b"]", b",", b"Z", b"\xff", b" "])))
def test_no_text_is_lost(pieces):
    data = b"".join(pieces)
    assert b"".join(messages_in(data, "input")).count(b"Z") == data.count(b"Z")
