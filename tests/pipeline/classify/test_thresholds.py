import numpy as np
import pytest

from router.config.settings import Settings
from router.errors import RouterError
from router.message import Message
from router.pipeline.classify import batch
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import pack
from tests.support.models import decide, model_from, topics_of

SPELLINGS = ["a1", "a2", "a3", "b1", "b2", "b3", "the"]
WEIGHTS = np.array([[2, -2]] * 3 + [[-2, 2]] * 3 + [[0, 0]])
MODEL = model_from(SPELLINGS, WEIGHTS, WEIGHTS, bias=-1)
SKIM = {"accept": 2, "reject": 2}


def outcome(text, **keys):
    decision = decide(MODEL, text, **{"skim": SKIM} | keys)
    return topics_of(decision), decision.decided_by, decision.words_read


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"accept": 4}, ("accumulator", 2)),
        ({"accept": 100}, ("svm", 4)),
        ({"min_words": 3}, ("accumulator", 3)),
        ({"accept": 6, "max_words": 2}, ("svm", 4)),
        ({"machine": "random_walk"}, ("random_walk", 1)),
    ],
)
def test_a_topics_own_keys_apply_to_it_alone(own, expected):
    topics = {"t0": {"skim": own}}
    assert outcome("a1 a2 a3 the", topics=topics) == (["t0"], *expected)
    assert outcome("b1 b2 b3 the", topics=topics) == (["t1"], "accumulator", 1)


def test_a_topics_own_svm_threshold_is_obeyed_whatever_the_probability():
    keys = {"skim": {"max_words": 0}, "topics": {"t1": {"fallback": {"threshold": -9}}}}
    assert outcome("a1", **keys) == (["t0", "t1"], "svm", 1)


def test_one_topic_can_be_left_to_forced_choice():
    keys = {
        "skim": {"accept": 99, "max_words": 1},
        "topics": {"t0": {"fallback": {"scorer": "forced_choice"}}},
    }
    assert sorted(outcome("a1 b1 b2 b3", **keys)[0]) == ["t0", "t1"]


def test_forced_choice_reads_no_further_than_max_words():
    keys = {"skim": {"accept": 99, "max_words": 1}, "fallback": {"scorer": "forced_choice"}}
    assert outcome("a1 b1 b2 b3", **keys) == (["t0"], "forced_choice", 1)


def test_the_best_topic_under_its_threshold_needs_min_probability():
    assert outcome("the") == ([], "svm", 1)
    assert outcome("the", fallback={"min_probability": 0}) == (["t0"], "svm", 1)


@pytest.mark.parametrize("scorer", ["svm", "forced_choice"])
@pytest.mark.parametrize("text", ["", "zebra quartz"])
def test_no_known_word_is_never_guessed(text, scorer):
    decision = decide(
        MODEL, text, fallback={"min_probability": 0, "threshold": -9, "scorer": scorer}
    )
    assert (decision.status, decision.priority, decision.band) == ("unrouted", 0, "low")


def test_a_model_of_one_topic_a_message_gives_only_the_best():
    model = model_from(["a", "b"], [[1, 0], [0, 2]], [[1, 0], [0, 2]], exclusive=True)
    assert topics_of(decide(model, "a b")) == ["t1"]


@pytest.mark.parametrize(
    ("keys", "band"),
    [
        ({}, "normal"),
        ({"priority": {"high": 0.5}}, "high"),
        ({"priority": {"low": 0.7}}, "low"),
        ({"topics": {"t0": {"priority": {"high": 0.5}}}}, "high"),
        ({"topics": {"t1": {"priority": {"high": 0.5}}}}, "normal"),
    ],
)
def test_band_edges(keys, band):
    decision = decide(MODEL, "a1 b1 a2", **keys)
    assert (decision.priority, decision.band) == (0.6666, band)


def test_an_unknown_topic_is_refused_with_the_nearest_name():
    with pytest.raises(RouterError, match=r"topics\.t00.*t0"):
        decide(MODEL, "", topics={"t00": {}})


def test_text_after_the_halting_word_is_never_tokenized():
    plan = compile_model(MODEL, Settings.model_validate({"skim": SKIM}))
    scratch = batch.make_scratch(plan)
    scratch.bag.rows[:] = -1
    found = batch.run(plan, pack([Message("", body="a1 b1 b2 unknown")]), scratch)
    assert scratch.bag.rows[scratch.bag.rows >= 0].tolist() == [SPELLINGS.index("a1")]
    assert found.words_unknown.tolist() == [0]
