import math
from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit

from router.studies import methods
from router.studies.methods import (
    BASELINES,
    DUMAIS,
    bayes_net,
    decision_tree,
    find_similar,
    naive_bayes,
    split_gains,
    structure,
)
from router.studies.samples import Sample, Vocabulary, topics_of
from tests.support.studies import toy

METHODS = {**DUMAIS, **BASELINES}


def rows(*values):
    return csr_array(np.array(values, float))


def flags(*values):
    return np.array(values, bool)


def test_find_similar_is_the_jaccard_similarity_to_the_centroid_of_the_positives():
    # Every word is in two of four messages, so idf cancels. The centroid is (2, 1, 0).
    train = Sample(rows([3, 0, 0], [1, 2, 0], [0, 1, 1], [0, 0, 5]), flags([1], [1], [0], [0]))
    scores = find_similar(train)(rows([2, 1, 0], [1, 0, 1], [0, 0, 0]))
    assert scores[:, 0] == pytest.approx([1, 2 / (2 + 5 - 2), 0])


def test_find_similar_weighs_a_rare_word_above_a_common_one():
    train = Sample(rows([1, 1], [1, 1], [1, 0], [0, 0]), flags([1], [1], [0], [0]))
    common, rare = find_similar(train)(rows([1, 0], [0, 1]))[:, 0]
    assert rare > common


def test_naive_bayes_counts_absence_as_well_as_presence():
    scorer = naive_bayes(rows([1], [1], [1], [0], [0]), flags(1, 1, 0, 0, 0))
    odds = [2 / 3 * (3 / 4) / (2 / 5), 2 / 3 * (1 / 4) / (3 / 5)]
    assert scorer(rows([1], [0])) == pytest.approx(np.log(odds))


def test_a_bayes_net_without_parents_is_naive_bayes():
    present = csr_array((np.random.default_rng(0).random((40, 5)) < 0.4).astype(float))
    positive = np.arange(40) % 3 == 0
    expected = naive_bayes(present, positive)(present)
    assert bayes_net(present, positive, most_parents=0)(present) == pytest.approx(expected)


def test_a_word_takes_the_two_earlier_words_that_it_depends_on():
    words = (np.random.default_rng(0).random((400, 5)) < 0.5).astype(float)
    words[:, 4] = words[:, 1] * words[:, 3]
    parents = structure(words, np.arange(400) % 2 == 0)
    assert [len(each) for each in parents] == [0, 1, 2, 2, 2]
    assert set(parents[4]) == {1, 3}


def test_the_bayes_net_learns_exclusive_or_which_naive_bayes_cannot():
    cases = list(product((0, 1), repeat=2))
    present, positive = rows(*cases * 3), flags(*[a != b for a, b in cases] * 3)
    assert expit(bayes_net(present, positive)(rows(*cases))) == pytest.approx([0.2, 0.8, 0.8, 0.2])
    assert naive_bayes(present, positive)(rows(*cases)) == pytest.approx([0] * 4)


def test_a_splits_gain_is_the_ratio_of_posteriors():
    # Before: 5/10 * 5/11 for one yes and one no. After: 1/2 in each leaf, and a prior of 0.1.
    gains = split_gains(rows([1, 1]), rows([0, 1]), imagined=5, inherited=0.5)
    assert gains == pytest.approx([math.log(0.1 * (1 / 4) / (5 / 10 * 5 / 11)), -math.inf])


@pytest.mark.parametrize(("each", "leaves"), [(2, 1), (10, 2)])
def test_the_tree_splits_only_on_enough_evidence_where_an_entropy_tree_always_would(each, leaves):
    scorer = decision_tree(rows(*[[1], [0]] * each), flags(*[1, 0] * each))
    assert len(set(scorer(rows([1], [0])))) == leaves


def test_the_trees_leaves_hold_posterior_probabilities():
    cases = list(product((0, 1), repeat=2))
    scorer = decision_tree(rows(*cases * 20), flags(*[a and b for a, b in cases] * 20), "halved")
    expected = [2.5 / 45, 2.5 / 45, 1.25 / 22.5, 21.25 / 22.5]
    assert expit(scorer(rows(*cases))) == pytest.approx(expected)


def test_neighbours_vote_with_their_cosines():
    train = Sample(rows([1, 0], [1, 0], [0, 1], [0, 1]), flags([1, 0], [1, 0], [0, 1], [0, 0]))
    scores = methods.nearest_neighbours(train)(rows([1, 0], [1, 1]))
    assert scores == pytest.approx(np.array([[2, 0], [2 * 0.5**0.5, 0.5**0.5]]))


def test_least_squares_is_the_ridge_solution():
    train = Sample(rows([1, 0], [0, 1]), flags([1], [0]))
    assert methods.least_squares(train)(train.counts)[:, 0] == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("name", METHODS)
def test_every_method_tells_plain_topics_apart_and_bears_a_topic_with_no_example(name):
    train, test = toy(60), toy(3, first=100)
    vocabulary, topics = Vocabulary([it.message for it in train]), [*topics_of(train), "unseen"]
    unseen = vocabulary.sample(test, topics)
    scores = METHODS[name](vocabulary.sample(train, topics))(unseen.counts)
    assert scores.argmax(1).tolist() == unseen.labels.argmax(1).tolist()
