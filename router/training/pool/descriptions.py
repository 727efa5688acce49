"""Which unlabelled messages each description is about."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.training.encoders.base import Descriptions, lengths_of, unit
from router.training.pool.space import Space, means
from router.training.train.folds import ranks_within

_SMOOTHING = 0.8, 6  # the neighbours' share, and the steps
_CLEAREST_SHARE = 0.01
_FEWEST_CLEAREST = 3
_UNRELATED_QUANTILE = 0.1
_LENGTH_POWER = 0.6
_CLOSE_WORDS_SHARE = 0.6  # of a score; the rest is for the meaning of the whole message
_LEAST_OVER_CHANCE = 1.13  # how far a description's best messages must beat an arbitrary word's
_LEAST_FIT = 0.4  # a cluster that fits no topic this well stands for "none"
_FIT_RISE, _FEW_TOPICS = 0.13, 4
_NONE_FIRST_SCORE, _NONE_SCORE = 0.75, 0.3
_TAUGHT_SHARES = 0.5, 0.6, 0.7  # of each class, the surest that teach each round


class Described(NamedTuple):
    """All zero for a topic with no description, or with one that is unmatched."""

    scores: Floats  # points x topics: about 1 for the clearest messages, and 0 for unrelated ones
    labels: Flags  # points x topics
    shares: Doubles  # by topic: how much of the pool it covers
    unmatched: Flags  # by topic: the pool suits its description no better than an arbitrary word


class Likeness(NamedTuple):
    descriptions: Descriptions
    meanings: Floats  # by point
    close_words: Floats  # each point's affinity with the descriptions, then with the decoys

    def closeness(self, space: Space, among: Longs) -> Floats:
        """Points x topics: for those among which each point is shared out."""
        # A message whose every word is on topic is short, and not therefore more typical.
        topics, decoys = np.hsplit(self.close_words, [len(self.descriptions.topics)])
        chance = lengths_of(decoys) / np.sqrt(decoys.shape[1])
        length = np.maximum(np.hypot(lengths_of(topics[:, among]), chance), 1e-9)
        return space.smoothed(topics[:, among] / length[:, None] ** _LENGTH_POWER, *_SMOOTHING)


def match(space: Space, pool: slice, likeness: Likeness) -> Described:
    descriptions, meanings, _ = likeness
    has_text, count = lengths_of(descriptions.topics) > 0, len(descriptions.topics)
    cosines = space.smoothed(unit(meanings) @ np.vstack(descriptions).T, *_SMOOTHING)
    peaks, chance = np.split(_peaks(cosines[pool]), [count])
    matched = has_text & (peaks > _LEAST_OVER_CHANCE * max(float(np.median(chance)), 0))

    scores = np.zeros((len(meanings), count), np.float32)
    labels = np.zeros(scores.shape, bool)
    if matched.any():
        close = likeness.closeness(space, np.arange(count))[:, matched]
        scores[:, matched] = _CLOSE_WORDS_SHARE * _scaled(close)
        scores[:, matched] += (1 - _CLOSE_WORDS_SHARE) * _scaled(cosines[:, :count][:, matched])
        classes = _settled(space, scores[:, matched])
        labels[:, matched] = classes[:, None] == np.arange(matched.sum())
    return Described(scores, labels, labels[pool].mean(0), has_text & ~matched)


def _peaks(scores: Floats) -> Floats:
    count = max(round(_CLEAREST_SHARE * len(scores)), _FEWEST_CLEAREST)
    return np.asarray(np.sort(scores, 0)[-count:].mean(0))


def _scaled(scores: Floats) -> Floats:
    """A broad description peaks low, so it is raised halfway to the others."""
    excess = scores - np.quantile(scores, _UNRELATED_QUANTILE, 0).astype(np.float32)
    peaks = np.maximum(_peaks(excess), 1e-9)
    return np.asarray(excess / np.sqrt(peaks * peaks.mean()))


def _settled(space: Space, seeds: Floats) -> Longs:
    """Each point's class: a topic, or after those one of the clusters that no topic fits.

    A description is only a rough guide to where its messages lie, so the classes move to the
    centres of their surest messages. The seeds stay in the sum, or a small topic could drift
    into a large neighbour and take it over.
    """
    groups = space.groups
    # The more topics there are, the better one of them fits by chance.
    least = _LEAST_FIT + _FIT_RISE * max(np.log(seeds.shape[1] / _FEW_TOPICS), 0)
    inside = groups[:, None] == np.flatnonzero(means(seeds.max(1), groups) < least)
    scores = np.hstack([seeds, _NONE_FIRST_SCORE * inside], dtype=np.float32)
    anchor = np.hstack([seeds, np.full(inside.shape, _NONE_SCORE)], dtype=np.float32)
    for share in _TAUGHT_SHARES:
        taught = _surest(scores, share)
        cosines = space.points @ unit(csr_array(taught.T).astype(np.float32) @ space.points).T
        scores = space.smoothed(cosines / max(cosines[taught].mean(), 1e-9)) + anchor
    return np.asarray(scores.argmax(1))


def _surest(scores: Floats, share: float) -> Flags:
    """Messages x classes: the `share` of each class's messages that have the widest lead."""
    best = scores.argmax(1)
    floored = np.pad(np.maximum(scores, -1), ((0, 0), (0, 1)), constant_values=-1)
    runner_up, top = np.partition(floored, -2)[:, -2:].T
    kept = ranks_within(best, runner_up - top) < share
    return np.asarray((best[:, None] == np.arange(scores.shape[1])) & kept[:, None])
