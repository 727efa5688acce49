"""Spreads the answers of a reviewer or a teacher over the pool.

They are about the hardest messages, so they cannot show how much of the pool a topic covers, as
examples do. But they also say what fits no topic. Kernel logistic regression learns where they
differ from what was believed, and passes that on to similar messages.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import inv
from scipy.special import softmax

from router.kernels.arrays import Flags, Floats, Longs
from router.training.datasets.example import Example
from router.training.encoders.base import unit
from router.training.pool.guesses import Guesses
from router.training.pool.space import Space

_VARIANCE = 10.0  # of the error in the believed log-odds
_WORDS_SHARE = 0.5  # beside 1 for the likeness of points
_WRONG_ANSWER = 0.02  # its likelihood, beside 1 for a right one
_STEPS = 15
_LEAST_CHANCE = 0.001  # so that answers can overturn any belief
_SHARPNESS = 1.3  # makes up for the smoothing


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
    """Points x topics, as `belief` is: the log-odds of each topic against none."""
    known, labels, unjudged = answers
    points = unit(space.smoothed(space.points))
    near, words = points[known], space.words[known]
    likeness = _VARIANCE * (near @ near.T + _WORDS_SHARE * (words @ words.T).toarray())
    step = inv(likeness / 4 + np.eye(len(known)))  # Newton's, at a sigmoid's steepest
    fits = labels | unjudged & (several | ~labels.any(1, keepdims=True))
    allowed = _WRONG_ANSWER + np.stack([fits, ~labels], -1)
    if not several:  # one choice among all the topics and none, in place of a yes or no to each
        allowed = _WRONG_ANSWER + np.column_stack([fits, ~labels.any(1)])[:, None]
    prior = _with_none(belief, several=several)
    weights = np.zeros(allowed.shape, np.float32)
    for _ in range(_STEPS):
        expected = softmax(prior[known] + np.tensordot(likeness, weights, 1), -1)
        said = expected * allowed
        weights += np.tensordot(step, said / said.sum(-1, keepdims=True) - expected - weights, 1)
    moves = (weights[..., :-1] - weights[..., -1:]).reshape(labels.shape)
    change = points @ (near.T @ moves) + _WORDS_SHARE * space.words @ (words.T @ moves)
    return belief + space.smoothed(_VARIANCE * change)


def _with_none(log_odds: Floats, *, several: bool) -> Floats:
    """Points x choices x options, where the last option is none."""
    return np.pad(log_odds[:, :, None] if several else log_odds[:, None], ((0, 0), (0, 0), (0, 1)))


def answered(space: Space, guesses: Guesses, answers: Answers, *, several: bool) -> Guesses:
    """The guesses are of the last points. The others are believed to be like their neighbours."""
    first = len(space.points) - len(guesses.chances)
    yes = guesses.chances
    no = 1 - yes if several else guesses.off_topic[:, None]
    yes, no = (np.pad(it, ((first, 0), (0, 0))) for it in (yes, no))
    yes[:first], no[:first] = space.smoothed(yes)[:first], space.smoothed(no)[:first]
    belief = np.log((yes + _LEAST_CHANCE) / (np.maximum(no, 0) + _LEAST_CHANCE))
    log_odds = _SHARPNESS * spread(space, belief, answers, several=several)[first:]
    chances = softmax(_with_none(log_odds, several=several), -1)
    labels = (chances == chances.max(-1, keepdims=True))[..., :-1].reshape(log_odds.shape)
    return Guesses(labels, chances[..., :-1].reshape(log_odds.shape), chances[..., -1].prod(1))
