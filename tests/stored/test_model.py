"""A model written in each released format still decides as it did. Never rewrite these files."""

import gzip
from pathlib import Path

import pytest

from router.message import Message
from router.model.store import load
from router.pipeline.classify.characters import LETTER, VALUE_SHIFT
from router.pipeline.classify.words import words
from tests.support.models import decide


@pytest.fixture
def model_1(tmp_path):
    packed = Path(__file__).with_name("model-1.gz").read_bytes()
    (tmp_path / "model").write_bytes(gzip.decompress(packed))
    return load(tmp_path / "model")


def test_tokenizer_1(model_1):
    assert model_1.manifest.tokenizer == 1
    table = model_1.characters.table
    for point in map(ord, "학교에서"):  # the file keeps few scripts, so that it is small
        table[point] = LETTER | point << VALUE_SHIFT
    read = words(Message("", body="KAPI kapı 학교에서"), model_1.characters)
    assert read == ["kapi", "kapı", "학교에서"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"body": "股市"}, ("billing", "svm", 0.7081, 0.8666)),
        ({"body": "Überweisung"}, ("billing", "svm", 0.3221, 0.4861)),
        ({"body": "internationalisation"}, ("billing", "svm", 0.4247, 0.4861)),
        (
            {"body": "the match had a goal and a penalty for the striker in the league today"},
            ("sport", "accumulator", 0.6164, 0.9872),
        ),
        ({"sender": "desk@example.com"}, ("billing", "svm", 0.685, 0.8707)),
    ],
)
def test_format_1(model_1, fields, expected):
    decision = decide(model_1, Message("id", **fields), fallback={"min_probability": 0})
    best = decision.topics[0]
    found = best.topic, decision.decided_by, best.confidence, best.probability
    assert found == pytest.approx(expected, abs=2e-4)
