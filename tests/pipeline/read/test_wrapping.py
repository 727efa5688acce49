"""Gzip around a message, and Word's optional hyphen inside its words."""

import gzip
import json

import pytest

from router.pipeline.classify.words import words
from router.pipeline.read.batches import BatchReader
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split

RECORD = b'{"id": "7", "subject": "Charged twice", "description": "Please refund it."}'


@pytest.mark.parametrize("raw", [RECORD, b"Message-ID: <7>\nSubject: Charged twice\n\nRefund it"])
def test_a_gzipped_message_is_read_and_keeps_its_bytes(raw):
    packed = gzip.compress(raw)
    assert split(packed) == [packed]
    assert Reader().read(packed) == Reader().read(raw)


def test_several_gzipped_messages_are_split():
    assert split(gzip.compress(RECORD + b"\n" + RECORD)) == [RECORD, RECORD]


@pytest.mark.parametrize(
    ("raw", "code"),
    [
        (gzip.compress(b"a " * 2**22), "too_large"),
        (gzip.compress(RECORD)[:-9], "binary"),
        (gzip.compress(gzip.compress(RECORD)), "binary"),
    ],
    ids=["bomb", "cut", "twice"],
)
def test_gzip_that_cannot_be_read_is_one_refusal(raw, code):
    assert split(raw) == [raw]
    assert Reader().read(raw).code == code


@pytest.mark.parametrize(
    "raw",
    [
        "Re\x1ffund pay\x1fment",
        "Subject: Re\x1ffund\n\npay\x1fment",
        "Subject: =?utf-8?Q?Re=1Ffund?=\nContent-Type: text/html\n\n<p>pay&#31;ment",
        json.dumps({"title": "Re\x1ffund", "body": "pay\x1fment"}),
        "<rss><item><title>Re&#31;fund</title><description>pay&#x1F;ment</description></item></rss>",
    ],
)
def test_an_optional_hyphen_splits_no_word(raw):
    (message,) = BatchReader(records_a_value=0).read([raw])
    assert words(message) == ["refund", "payment"]
