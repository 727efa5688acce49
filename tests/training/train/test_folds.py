import numpy as np

from router.message import Message
from router.training.datasets.example import Example
from router.training.train.folds import split


def example(number, topic, time=None, title=""):
    return Example(Message("", title, f"message number {number} " * 9), (topic,), time)


def straddles(folds, first, second):
    return any((first in fold.held_out) != (second in fold.held_out) for fold in folds)


def test_dated_messages_are_only_ever_predicted_from_earlier_ones():
    times = np.random.default_rng(0).permutation(100)
    folds = split([example(n, "ab"[n % 2], time) for n, time in enumerate(times)]).folds
    assert len(folds) == 4
    assert all(times[fold.train].max() < times[fold.held_out].min() for fold in folds)


def test_topics_collected_one_after_another_each_go_forward_by_themselves():
    folds = split([example(n, str(n // 20), n) for n in range(100)]).folds
    assert all(set(fold.held_out // 20) == set(fold.train // 20) == set(range(5)) for fold in folds)


def test_undated_messages_are_each_held_out_once():
    folds = split([example(n, "ab"[n % 2]) for n in range(40)]).folds
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(40))
    assert all((fold.held_out % 2).sum() == 5 for fold in folds)


def test_copies_stay_together_whatever_their_dates_and_titles():
    examples = [example(n % 50, "ab"[n % 2], n, f"title {n}") for n in range(100)]
    assert not any(straddles(split(examples).folds, n, n + 50) for n in range(50))


def test_undated_replies_stay_with_their_thread():
    examples = [example(n, "a", title="RE: " * (n // 20) + f"Subject {n % 20}") for n in range(40)]
    assert not any(straddles(split(examples).folds, n, n + 20) for n in range(20))
