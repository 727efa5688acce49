"""Decides by held-out examples whether word vectors are worth using.

They help with topics such as sport, and can mislead where a topic is a project or a person.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from router.kernels.arrays import Doubles
from router.training.datasets.example import Example
from router.training.train.extra_inputs import Hints
from router.training.train.folds import Fold, by_topic
from router.training.train.training_set import Selection, TrainingSet

_FEWEST_TO_JUDGE = 40
_MOST_TOPICS = 64  # enough to judge by, and more would cost as much memory as training itself
_LEAST_GAIN = 0.02  # in the mean reciprocal rank of the right topic


def trusted(
    hints: Hints,
    examples: Sequence[Example],
    read: Callable[[Sequence[Example], Hints], TrainingSet],
) -> Hints:
    """Where the examples are too few to tell, the vectors stay."""
    if not hints.similar_words or len(examples) < _FEWEST_TO_JUDGE:
        return hints
    sample, descriptions = _of_some_topics(examples, hints.descriptions)
    folds = by_topic(sample)  # going forward in time would hold out too few
    with_vectors, without = (
        _reciprocal_ranks(read(sample, Hints(descriptions, (), hints.word_encoder, it)), folds)
        for it in (True, False)
    )
    if len(without) < _FEWEST_TO_JUDGE:
        return hints
    return replace(hints, similar_words=bool((with_vectors - without).mean() >= _LEAST_GAIN))


def _of_some_topics(
    examples: Sequence[Example], descriptions: Mapping[str, str]
) -> tuple[list[Example], dict[str, str]]:
    """Topics with examples are drawn first, since only examples can be held out."""
    shown = {topic for it in examples for topic in it.topics}
    topics = sorted({*shown, *descriptions})
    Random(0).shuffle(topics)
    drawn = set(sorted(topics, key=lambda it: it not in shown)[:_MOST_TOPICS])
    sample = [
        replace(it, topics=tuple(topic for topic in it.topics if topic in drawn))
        for it in examples
        if not it.topics or not drawn.isdisjoint(it.topics)
    ]
    return sample, {topic: text for topic, text in descriptions.items() if topic in drawn}


def _reciprocal_ranks(data: TrainingSet, folds: Sequence[Fold]) -> Doubles:
    """Of each held-out message's best right topic, where the fold was shown that topic."""
    ranks, truth = [], data.true_labels
    for train, held_out in folds:
        labels = truth[held_out].toarray() & (truth[train].sum(0) > 0)
        if (judged := labels.any(1)).any():
            scores = data.svm_scores(Selection(train), held_out[judged])
            best_right = np.where(labels[judged], scores, -np.inf).max(1, keepdims=True)
            ranks += (scores >= best_right).sum(1).tolist()
    return np.asarray(1 / np.array(ranks, float))
