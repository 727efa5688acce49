"""Decides by held-out examples whether word vectors are worth using.

They help with topics such as sport, and can mislead where a topic is a project or a person.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from router.kernels.arrays import Doubles
from router.training.datasets.example import Example
from router.training.train.folds import Fold, by_topic
from router.training.train.hints import Hints
from router.training.train.training_set import Selection, TrainingSet

_FEWEST_TO_JUDGE = 40
_MOST_TOPICS = 64  # enough to judge by; their weights are all held at once
_LEAST_GAIN = 0.02  # in the mean reciprocal rank of the right topic


def trusted(
    hints: Hints, examples: Sequence[Example], read: Callable[[Hints], TrainingSet]
) -> Hints:
    """Where the examples are too few to tell, the vectors stay."""
    if not hints.similar_words or len(examples) < _FEWEST_TO_JUDGE:
        return hints
    folds = by_topic(examples)  # going forward in time would hold out too few
    with_vectors, without = (
        _reciprocal_ranks(
            read(replace(hints, pool=(), encoder=hints.word_encoder, similar_words=it)), folds
        )
        for it in (True, False)
    )
    if len(without) < _FEWEST_TO_JUDGE:
        return hints
    return replace(hints, similar_words=bool((with_vectors - without).mean() >= _LEAST_GAIN))


def _reciprocal_ranks(data: TrainingSet, folds: Sequence[Fold]) -> Doubles:
    """Of each held-out message's best right topic, where the fold was shown that topic."""
    ranks, truth = [], data.true_labels[:, :_MOST_TOPICS]
    for train, held_out in folds:
        labels = truth[held_out].toarray() & (truth[train].sum(0) > 0)
        if (judged := labels.any(1)).any():
            scores = data.svm_scores(Selection(train), held_out[judged], truth.shape[1])
            best_right = np.where(labels[judged], scores, -np.inf).max(1, keepdims=True)
            ranks += (scores >= best_right).sum(1).tolist()
    return np.asarray(1 / np.array(ranks, float))
