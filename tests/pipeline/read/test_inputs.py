"""Model-written messages in forms that break real readers, through the real tokenizer.

To add one, put its file in `inputs/` (mail and feeds) or `payloads/` (services' payloads and
attachments), and a row in the `expected.json` beside it:

- `must_read`: words that are read, in this order. Others may come between them.
- `must_not_read`: words that are not.
- `must_contain`: text that survives decoding, for scripts without spaces.
- `items`: how many messages the file splits into, if not one.
- `config`: the configuration that it needs.
"""

import json
from pathlib import Path

import pytest

from router.config.reading import Reading
from router.pipeline.classify.words import words
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split

FOLDERS = [Path(__file__).with_name(name) for name in ("inputs", "payloads")]
CASES = [
    pytest.param(folder / case["file"], case, id=case["file"])
    for folder in FOLDERS
    for case in json.loads((folder / "expected.json").read_text(encoding="utf-8"))
]


@pytest.mark.parametrize(("path", "case"), CASES)
def test_an_input_gives_its_expected_words(path, case):
    reader = Reader(Reading(**case.get("config", {}).get("read", {})))
    messages = reader.read_many(split(path.read_bytes()))
    assert len(messages) == case.get("items", 1)
    found = [word for message in messages for word in words(message)]
    remaining = iter(found)
    assert [word for word in case["must_read"] if word not in remaining] == []
    assert not set(case["must_not_read"]) & set(found)
    assert case.get("must_contain", "") in messages[0].body
