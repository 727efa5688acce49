import numpy as np
import pytest

from router.studies import measures
from router.studies.dumais import smallest_near_best


def column(*values):
    return np.array(values)[:, None]


def test_breakeven_cuts_each_topic_at_its_number_of_examples():
    scores = np.array([[9, 0.1], [8, 0.2], [7, 0.3], [6, 0.4]])
    labels = np.array([[1, 0], [0, 0], [1, 0], [0, 1]], bool)
    assert measures.breakeven(scores, labels) == pytest.approx(100 * 2 / 3)


@pytest.mark.parametrize("labels", [(1, 1, 0, 0), (1, 0, 0, 1)])
def test_equal_scores_gain_nothing_from_their_order(labels):
    figure = measures.breakeven(column(2.0, 1, 1, 1), column(*labels) > 0)
    assert figure == pytest.approx(100 * (1 + 1 / 3) / 2)


def test_quality_is_micro_averaged_and_macro_f1_skips_absent_topics():
    labels = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0]], bool)
    assigned = np.array([[1, 0, 1], [1, 0, 0], [0, 0, 0]], bool)
    assert measures.quality(assigned, labels) == pytest.approx((2 / 3, 1 / 2, 4 / 7, 0.4))
    assert measures.mean_of_precision_and_recall(assigned, labels) == pytest.approx(700 / 12)


def test_a_large_topic_has_its_own_threshold_and_a_small_one_the_shared():
    first = np.arange(20) < 5
    labels = np.column_stack([first, first, np.arange(20) < 1])
    scores = np.where(labels, [10.0, 12, 11], [0.0, 8, 1])
    assert measures.thresholds(scores, labels).tolist() == [5, 10, 9]


def test_a_topic_that_cannot_be_ranked_is_never_assigned():
    labels = np.column_stack([np.arange(100) < 50, np.arange(100) < 5])
    scores = np.column_stack([labels[:, 0], np.zeros(100)])
    assert (scores >= measures.thresholds(scores, labels)).sum(0).tolist() == [50, 0]


def test_precision_by_recall_is_interpolated():
    relevant, recalls = np.array([1, 0, 0, 1, 1], bool), np.array([0, 0.3, 0.5, 1])
    precision = measures.precision_by_recall(-np.arange(5.0), relevant, recalls)
    assert precision == pytest.approx([1, 1, 0.6, 0.6])


@pytest.mark.parametrize(("relevant", "expected"), [(1600, (0.1, 1.0)), (160_000, (1, 0.1))])
def test_a_larger_c_must_win_by_more_than_a_standard_error(relevant, expected):
    assert smallest_near_best({0.01: 78, 0.1: 79.5, 1: 80}, relevant) == pytest.approx(expected)
