"""What every method is, and how a yes/no learner becomes one."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Longs
from router.studies.features import Sample
from router.training.train.dumais import best_words
from router.training.train.terms import presence

Scorer = Callable[[csr_array], Doubles]  # a row a message; higher is likelier
Method = Callable[[Sample], Scorer]  # its scorer has a column a topic
Learner = Callable[[csr_array, Flags], Scorer]  # one topic; needs messages on both sides

_CERTAIN = 50.0  # log odds


def select(train: Sample, words: int) -> list[Longs]:
    """Each topic's most informative words, the best first."""
    return [best_words(train.counts, positive, words) for positive in train.labels.T]


def on_best_words(learner: Learner, words: int, train: Sample) -> Scorer:
    return on_words(learner, select(train, words), train)


def on_words(learner: Learner, chosen: Sequence[Longs], train: Sample) -> Scorer:
    """One classifier a topic, with its chosen words as binary features."""
    present = presence(train.counts).tocsc()
    scorers = [
        learn(learner, present[:, columns].tocsr(), positive)
        for columns, positive in zip(chosen, train.labels.T, strict=True)
    ]

    def score(counts: csr_array) -> Doubles:
        by_word, topics = presence(counts).tocsc(), zip(scorers, chosen, strict=True)
        return np.column_stack([scorer(by_word[:, columns].tocsr()) for scorer, columns in topics])

    return score


def learn(learner: Learner, features: csr_array, positive: Flags) -> Scorer:
    """With one side missing or no words, every message gets the same answer."""
    if positive.any() and not positive.all() and features.shape[1]:
        return learner(features, positive)
    answer = _CERTAIN if positive.mean() > 0.5 else -_CERTAIN
    return lambda unseen: np.full(unseen.shape[0], answer)
