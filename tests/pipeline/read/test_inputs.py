"""Model-written messages in forms that break real readers, through the real tokenizer."""

import json
from pathlib import Path

import pytest

from router.pipeline.classify.words import words
from router.pipeline.read.split import split
from tests.support.reading import read

INPUTS = Path(__file__).with_name("inputs")
CASES = json.loads((INPUTS / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_an_input_gives_its_expected_words(case):
    (item,) = split((INPUTS / case["file"]).read_bytes())
    message = read(item)
    found = words(message)
    remaining = iter(found)
    assert [word for word in case["must_read"] if word not in remaining] == []
    assert not set(case["must_not_read"]) & set(found)
    assert case.get("must_contain", "") in message.body
