import sys
from types import SimpleNamespace

import numpy as np
import pytest

from router.errors import RouterError
from router.training.encoders.base import SentenceEncoder, load_encoder, unit
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import train
from tests.support.samples import DESCRIPTIONS, messages, samples, share_right


class StandIn:
    """Has the interface of SentenceTransformer, which is too large to install for the tests."""

    max_seq_length = 512

    def __init__(self, name, device):
        if name == "offline/model":
            raise OSError("Cannot reach the hub\nand a page of advice")
        words = load_encoder(None).vocabulary()[:3000]
        pieces = {f"▁{word}": index for index, word in enumerate(words)}
        self.tokenizer = SimpleNamespace(get_vocab=lambda: pieces)

    def encode(self, texts, **_):
        return unit(unit(load_encoder(None).encode(texts)) + 0.1)


@pytest.fixture
def stand_in(monkeypatch):
    module = SimpleNamespace(SentenceTransformer=StandIn)
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)


def test_the_built_in_vectors_know_which_words_are_related():
    rain, storm, invoice = unit(load_encoder(None).encode(["rain", "Storm", "invoice"]))
    assert rain @ storm > 0.3 > rain @ invoice
    assert not np.any(load_encoder(None).encode(["", "?!"]))


@pytest.mark.slow
def test_a_sentence_encoder_seeds_the_topics(stand_in):
    model = train([], Hints(DESCRIPTIONS, messages(samples()), "stand/in")).model
    assert share_right(model, samples()) > 0.7


@pytest.mark.slow
def test_a_sentence_encoder_seeds_independent_topics(stand_in):
    hints = Hints(DESCRIPTIONS, messages(samples()), "stand/in", independent=True)
    assert share_right(train([], hints).model, samples()) > 0.5


def test_a_model_that_cannot_be_fetched_is_one_clear_error(stand_in):
    with pytest.raises(RouterError, match="offline/model: Cannot reach the hub\nA name needs the"):
        SentenceEncoder("offline/model")


def test_the_error_for_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(RouterError, match=r"skim-router\[encoders\]"):
        SentenceEncoder("any/model")
