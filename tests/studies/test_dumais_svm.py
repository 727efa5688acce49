import math

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import mutual_info_score
from sklearn.svm import SVC

from router.config.settings import Settings
from router.config.thresholds import Skim
from router.pipeline.classify.classifier import Classifier
from router.training.train import dumais
from router.training.train.calibration import platt
from router.training.train.trainer import train
from tests.support.studies import toy
from tests.support.toy import WORDS


def noisy(messages=200, words=6):
    chance = np.random.default_rng(1)
    present = (chance.random((messages, words)) < 0.3).astype(float)
    return present, present[:, 0] + present[:, 1] + chance.normal(0, 0.4, messages) > 0.8


def test_a_word_that_is_the_topic_holds_one_bit_and_an_independent_word_none():
    present = csr_array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]])
    information = dumais.mutual_information(present, np.array([True, True, False, False]))
    assert information == pytest.approx([math.log(2), 0, math.log(2)])


def test_mutual_information_agrees_with_scikit_learn():
    present, positive = noisy()
    expected = [mutual_info_score(column.astype(int), positive) for column in present.T]
    assert dumais.mutual_information(csr_array(present), positive) == pytest.approx(expected)


def test_a_word_of_one_message_is_dropped_however_telling():
    present = csr_array([[1, 1, 1], [0, 1, 1], [0, 1, 0], [0, 0, 0]])
    positive = np.array([True, False, False, False])
    assert dumais.best_words(present, positive, 5).tolist() == [2, 1]


def test_smo_finds_the_widest_margin():
    plane = dumais.smo(csr_array([[1.0, 0], [0, 1]]), np.array([True, False]), dumais.Costs(100, 0))
    assert [*plane.weights, plane.bias] == pytest.approx([1, -1, 0], abs=1e-3)


@pytest.mark.parametrize("most", [1, 2])
def test_merging_equal_examples_leaves_the_solution_as_it_was(most):
    present, positive = noisy()
    present[::3] *= most
    plain = SVC(kernel="linear", C=0.05).fit(present, positive)
    merged = dumais.smo(csr_array(present), positive, dumais.Costs(0.05, 0))
    assert merged.weights == pytest.approx(plain.coef_[0], abs=0.01)


@pytest.mark.parametrize("most_in_table", [0, 3000])
def test_solving_for_the_hard_examples_solves_the_whole_problem(most_in_table, monkeypatch):
    monkeypatch.setattr(dumais, "_MOST_IN_TABLE", most_in_table)
    chance = np.random.default_rng(0)
    present = (chance.random((2000, 30)) < 0.3) * 1.0
    positive = present[:, :4].sum(1) + chance.normal(0, 0.7, 2000) > 3.6
    weight = ((~positive).sum() / positive.sum()) ** 0.25
    plain = SVC(kernel="linear", C=0.05, class_weight={True: weight}).fit(present, positive)
    plane = dumais.smo(csr_array(present), positive, dumais.Costs(0.05, 0.25))
    assert abs(plain.coef_).max() > 0.3
    assert [*plane.weights, plane.bias] == pytest.approx(
        [*plain.coef_[0], *plain.intercept_], abs=0.01
    )


def test_the_sigmoid_of_separable_scores_stops_at_platts_targets():
    scores = np.array([1.0] * 3 + [-1.0] * 8)
    intercept, slope = platt([scores], 1.0 * (scores > 0), 1.0 * (scores < 0), (0, 1), pull=0)
    assert expit([intercept + slope, intercept - slope]) == pytest.approx([4 / 5, 1 / 10], abs=1e-3)


def test_a_topic_keeps_no_more_than_300_words():
    present, positive = noisy(words=400)
    fitted = dumais.fit_dumais(csr_array(present), positive[:, None])
    assert 250 < np.count_nonzero(fitted.weights) <= 300


def test_a_topic_with_one_side_missing_gets_a_fixed_answer():
    fitted = dumais.fit_dumais(csr_array(np.ones((3, 2))), np.array([[True, False]] * 3))
    assert fitted.bias.tolist() == [1, -1]
    assert not fitted.weights.any()


def test_the_daemon_falls_back_on_it():
    model = train(toy(20), svm="dumais").model
    unseen = toy(3, first=100)
    never_skims = Settings(skim=Skim(min_words=0, max_words=0))
    decisions, _ = Classifier(model, never_skims).classify([it.message for it in unseen])
    assert {decision.decided_by for decision in decisions} == {"svm"}
    assert [decision.topics[0].topic for decision in decisions] == list(WORDS) * 3
