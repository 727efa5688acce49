"""Spreads a teacher's answers over the pool.

They are about the hardest messages, so they cannot show how much of the pool a topic covers, as
examples do. But they also say what fits no topic. Kernel ridge regression learns where they differ
from what was believed, and passes that on to similar messages.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import inv
from scipy.special import expit, softmax

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.training.datasets.example import Example
from router.training.encoders.base import unit
from router.training.pool.guesses import Guesses
from router.training.pool.space import Space

_HALF_TRUSTED, _LEAST_TRUST = 10, 0.3  # the belief counts half at so many answers a topic
_RIDGE = 0.5
_COMMON_LIKENESS = 0.3  # of any two messages, so that a whole topic can rise or fall
_SHARPNESS = 6.0
_MOST_SHIFT, _SHIFT_COST, _DOUBT = 2.0, 0.05, 20  # a few answers must not move a topic far


class Answers(NamedTuple):
    points: Longs
    labels: Flags  # answers x topics
    unjudged: Flags  # where an answer says neither yes nor no

    @classmethod
    def of(cls, points: Sequence[int], said: Sequence[Example], topics: Sequence[str]) -> "Answers":
        """Of these topics only."""
        flags = [
            [(topic in it.topics, not it.speaks_for(topic)) for topic in topics] for it in said
        ]
        both = np.array(flags, bool).reshape(len(said), len(topics), 2)
        return cls(np.array(points, np.int64), both[..., 0], both[..., 1])


def spread(space: Space, belief: Floats, answers: Answers, *, several: bool) -> Floats:
    """Points x topics, as `belief` is: near 1 for yes, and -1 for no.

    Where a message has one topic at most, a last column is for none, and the highest wins.
    """
    known, labels, unjudged = answers
    trust = 1 / (1 + len(known) / (_HALF_TRUSTED * (1 + labels.shape[1])))
    scores = max(trust, _LEAST_TRUST) * np.clip(belief, -1, 1)
    if not several:
        scores = np.column_stack([scores, -scores.max(1)])
        unjudged = np.column_stack([unjudged, unjudged.any(1) & ~labels.any(1)])
        labels = np.column_stack([labels, ~labels.any(1)])
    points = unit(space.smoothed(space.points))
    foretold = np.full(labels.shape, -_MOST_SHIFT)  # each answer's scores, going by the others
    alike = defaultdict(list)  # topics that the same answers speak for are solved together
    for topic, column in enumerate(unjudged.T):
        alike[column.tobytes()].append(topic)
    for topics in alike.values():
        if (speaks := ~unjudged[:, topics[0]]).any():
            rows = known[speaks]
            near, words = points[rows], space.words[rows]
            likeness = near @ near.T + (words @ words.T).toarray() + _COMMON_LIKENESS
            inverse, said = (
                inv(likeness + _RIDGE * np.eye(len(rows))),
                np.ix_(speaks.nonzero()[0], np.array(topics)),
            )
            weights = inverse @ (2.0 * labels[said] - 1 - scores[rows][:, topics])
            foretold[said] = 2.0 * labels[said] - 1 - weights / inverse.diagonal()[:, None]
            scores[:, topics] += points @ (near.T @ weights) + space.words @ (words.T @ weights)
            scores[:, topics] += _COMMON_LIKENESS * weights.sum(0)
    if several:
        scores += _shifts(foretold, labels, labels.sum(0))
    elif len(known):
        best = foretold[:, :-1].argmax(1)[:, None]
        leads = np.take_along_axis(foretold, best, 1) - foretold[:, -1:]
        scores[:, -1:] -= _shifts(leads, np.take_along_axis(labels, best, 1), labels[:, :-1].sum())
    return space.smoothed(scores)


def _shifts(leads: Doubles, right: Flags, wanted: Longs) -> Doubles:
    """What to add to each column for the best F1, since a teacher may often overlook a topic."""
    shifts = np.linspace(0, _MOST_SHIFT, 21)
    given = (leads + it > 0 for it in shifts)
    f1 = np.array([2 * (it & right).sum(0) / (it.sum(0) + wanted + _DOUBT) for it in given])
    return np.asarray(shifts[(f1 - _SHIFT_COST * shifts[:, None]).argmax(0)])


def as_guesses(scores: Floats, *, several: bool) -> Guesses:
    if several:
        chances = expit(2 * _SHARPNESS * scores)
        return Guesses(scores > 0, chances, (1 - chances).prod(1))
    chances = softmax(_SHARPNESS * scores, axis=1)
    return Guesses((chances == chances.max(1)[:, None])[:, :-1], chances[:, :-1], chances[:, -1])
