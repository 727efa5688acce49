import random

import numpy as np
import pytest

from router.config.settings import Settings
from router.message import Message
from router.pipeline.classify import batch
from router.pipeline.classify import classifier as openings
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.texts import pack
from tests.support.models import model_from

WEIGHTS = np.array([[2, -2], [-2, 2], [1, -1], [0, 0]])
MODEL = model_from(["a", "ab", "é", "the"], WEIGHTS, WEIGHTS, bias=-1)
PIECES = ["the "] * 20 + ["a", "b", "e", "\u0301", " ", " ", "\n", "。", "\xad"]


@pytest.mark.parametrize("fallback", ["svm", "forced_choice"])
def test_a_long_body_gets_the_decision_of_the_whole_text(fallback, monkeypatch):
    monkeypatch.setattr(openings, "OPENING", 40)
    monkeypatch.setattr(openings, "LONG", 80)
    keys = {"skim": {"accept": 2, "reject": 2, "max_words": 99}, "fallback": {"scorer": fallback}}
    classifier, chance = Classifier(MODEL, Settings(**keys)), random.Random(0)
    messages = [Message("", body="".join(chance.choices(PIECES, k=50))) for _ in range(500)]
    scratch = batch.make_scratch(classifier.compiled)

    shortened = openings.shortened(messages, classifier.compiled, scratch)
    assert 20 < sum(len(it.body) <= 40 for it in shortened) < 480
    whole = batch.run(classifier.compiled, pack(messages), scratch)
    expected = classifier.decisions([""] * len(messages), whole), whole.words_unknown.sum()
    assert classifier.classify(messages) == expected
