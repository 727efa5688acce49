import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.config.reading import Reading
from router.config.settings import Settings
from router.errors import RouterError
from router.training.datasets.example import Options
from router.training.datasets.load import load
from tests.support.filing import filed, write_tree

ROWS = [{"body": "café", "topics": ["x", "y"]}, {"body": "b", "topics": "x"}, {"body": "c"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FASTTEXT = "__label__x __label__y café\nb __label__x\n\nc\n"


def data(tmp_path, content, name="data"):
    return write_tree(tmp_path, {name: content}) / name


SAME = {
    "json lines": LINES,
    "utf-16": LINES.encode("utf-16"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n" + LINES.replace("\n", "\r\n\r\n"),
    "other key": LINES.replace("topics", "Label"),
    "pandas' gaps": LINES.replace('"c"}', '"c", "topics": NaN}'),
    "array": json.dumps(ROWS, indent=2),
    "wrapped array": json.dumps({"data": ROWS}),
    "jq's output": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "fasttext": FASTTEXT,
    "fasttext in utf-16": FASTTEXT.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_records_are_known_by_their_content(tmp_path, content):
    assert filed(data(tmp_path, content)) == [("café", "x", "y"), ("b", "x"), ("c",)]


def test_keys_are_chosen_by_option(tmp_path):
    path = data(tmp_path, '{"doc": {"words": "a"}, "meta": {"desk": "x"}, "body": "no"}')
    assert filed(path, text_columns=("doc.words",), topic_column="meta.desk") == [("a", "x")]


def test_configured_paths_apply_to_json_and_not_to_tables(tmp_path):
    write_tree(tmp_path, {"a.jsonl": '{"p": {"q": "a"}, "label": "x"}', "b.csv": "text,label\nb,y"})
    assert filed(tmp_path, settings=Settings(read=Reading(body="p.q"))) == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize(("key", "column"), [("topics", None), ("summary", "summary")])
def test_the_label_stays_out_of_the_message(tmp_path, key, column):
    path = data(tmp_path, json.dumps({"title": "a", key: "zebra"}))
    (example,) = load([path], Options(topic_column=column)).examples
    assert example.topics == ("zebra",)
    assert "zebra" not in repr(example.message)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (LINES + '{"body": "cut\n' + LINES, ", line 4: broken JSON"),
        (LINES + '{"body": "a"\n' + LINES, ", line 4: broken JSON"),
        (LINES + "\n7\n", ", line 5: is not an object"),
        ('{"body": "a", "desk": "x"}\n' * 2, ": no record has .*--topic-column .*'desk'"),
        ('{"label": "x", "labels": []}', ": the topics could be in 'label' or 'labels'"),
    ],
)
def test_a_mistake_names_the_file_line_and_cause(tmp_path, content, complaint):
    with pytest.raises(RouterError, match=f"data.jsonl{complaint}"):
        load([data(tmp_path, content, "data.jsonl")])


def test_the_summary_counts_what_was_read_and_what_was_not(tmp_path):
    write_tree(tmp_path, {"a": LINES + '{"body": "d", "date": "1/2/2024"}', ".a": "", ".b": ""})
    assert load([tmp_path]).summary() == (
        "4 examples in 2 topics, 1 with several, 2 with none, 1 with an unclear date; "
        "passed over: hidden files (2)"
    )


PIECES = [*'{}[]",;\t\n\r\0 a1', "From ", "__label__", "text", "label", '"topics":', "<REUTERS "]


@pytest.mark.filterwarnings("ignore::router.errors.RouterWarning")
@settings(max_examples=100)
@given(
    st.binary() | st.lists(st.sampled_from(PIECES)).map("".join),
    st.sampled_from(["d", "d.csv", "d.jsonl", "d.gz"]),
)
def test_any_file_gives_examples_or_an_error_that_names_it(tmp_path_factory, content, name):
    path = data(tmp_path_factory.getbasetemp() / "any", content, name)
    try:
        assert load([path]).examples
    except RouterError as error:
        assert str(error).startswith(str(path))
