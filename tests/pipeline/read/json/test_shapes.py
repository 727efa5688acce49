"""Reading many records of a shape together must give what reading each alone gives."""

import json

import pytest
from msgspec.structs import replace

from router.config.reading import Reading
from router.pipeline.read.json.parsing import parse_json
from router.pipeline.read.limits import Memo
from router.pipeline.read.reader import Reader
from tests.pipeline.read.json import plain_reader
from tests.support.random_records import records
from tests.support.reading import READER


def test_a_mixed_batch_is_read_as_the_plain_reader_reads_each_record():
    batch = [json.dumps(it).encode() for it in records(seed=1, shapes=400, each=4)]
    messages = READER.read_many(batch)
    assert sum(bool(it.body) for it in messages) > len(batch) / 2
    for record, message in zip(batch, messages, strict=True):
        expected = plain_reader.read(parse_json(record))
        assert message == replace(expected, id=expected.id or message.id), record


@pytest.mark.parametrize(
    "paths",
    [
        {"title": "data.title", "body": ["text", "data.*", "parts.text", "result.0"]},
        {"id": "extra", "sender": "note", "date": "value.date", "title": ["note", "name"]},
    ],
)
def test_with_paths_a_record_does_not_depend_on_its_batch(paths):
    reader, raws = Reader(Reading(**paths)), [json.dumps(it) for it in records(2, 150, 4)]
    assert reader.read_many(raws) == [reader.read(raw) for raw in raws]


def test_a_bad_record_spoils_no_other_of_its_shape():
    deep = '{"body":' * 150 + '"x"' + "}" * 150
    found = READER.read_many(['{"body": {"body": "a"}}', deep, '{"body": {"body": "b"}}'])
    assert (found[0].body, found[1].code, found[2].body) == ("a", "too_deep", "b")


def test_a_memo_is_bounded_in_entries_and_in_the_size_of_a_key():
    memo = Memo(str.upper, most=3, entries=10)
    assert [memo[f"a{number}"] for number in range(50)][-1] == "A49"
    assert memo["long"] == "LONG"
    assert 0 < len(memo) <= 10
    assert "long" not in memo
