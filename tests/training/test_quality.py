import numpy as np
import pytest

from router.decision import Assignment, Decision
from router.training.evaluate import calibration_error, measure, with_range


def decision(decided_by, words, **priorities):
    topics = [Assignment(topic, 0, priority, 0.9) for topic, priority in priorities.items()]
    status = "routed" if topics else "unrouted"
    return Decision("", status, topics, 0, "low", decided_by, None, None, words, "")


def test_a_worked_example():
    decisions = [
        decision("accumulator", 5, a=0.9, b=0.1),
        decision("svm", 20, a=0.5),
        decision("svm", 20),
        decision("forced_choice", 5, b=0.8),
    ]
    quality = measure(decisions, [["a"], ["b"], ["c"], ["b"]], words=100)
    assert (quality.precision, quality.recall, quality.micro_f1) == (0.5, 0.5, 0.5)
    assert quality.macro_f1 == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    assert (quality.accuracy, quality.coverage) == (0.5, 0.75)
    assert (quality.early_share, quality.words_share) == (0.25, 0.5)
    assert quality.upper_half_precision == 1


def test_errors_in_different_bins_do_not_cancel():
    correct = np.array([True, False, True, False])
    assert calibration_error(np.array([0.9, 0.9, 0.1, 0.1]), correct) == pytest.approx(0.4)


def test_a_figure_from_few_messages_has_a_wide_range():
    assert with_range(1.0, 8) == "1.000 (0.68 to 1.00, from 8 messages)"
    assert with_range(0.5, 10_000) == "0.500 (0.49 to 0.51, from 10,000 messages)"
