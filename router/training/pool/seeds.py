"""First scores of every point for every topic, from descriptions and from examples.

Both are scaled so that a topic's clearest messages score about 1, and unrelated ones about 0.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from router.kernels.arrays import Flags, Floats, Longs
from router.training.encoders.meanings import lengths_of
from router.training.pool.space import Space

_SMOOTHING = 0.8, 6  # the neighbours' share, and the steps
_CLEAREST_SHARE = 0.01
_FEWEST_CLEAREST = 3
_UNRELATED_QUANTILE = 0.25
_LENGTH_POWER = 0.6
# How far a description's best messages must beat an arbitrary word's. To a sentence encoder, some
# messages of a varied pool are close to almost any word.
_LEAST_OVER_CHANCE, _LEAST_OVER_CHANCE_BY_SENTENCE = 1.6, 1.2
_POINT_SHARE = 0.5  # of the likeness of two messages, beside 1 for their shared words


class Seeds(NamedTuple):
    scores: Floats  # points x topics
    fit: Floats  # by point: how well its best topic suits it
    unmatched: Flags  # by topic: the pool suits its description no better than an arbitrary word


def from_descriptions(space: Space, topics: Floats, decoys: Floats, *, by_sentence: bool) -> Seeds:
    """`topics` and `decoys` hold each point's affinity with each description."""
    # A message whose every word is on topic is short, and not therefore more typical.
    scale = np.hypot(lengths_of(topics), lengths_of(decoys) / np.sqrt(decoys.shape[1]))
    scaled = np.hstack([topics, decoys]) / np.maximum(scale, 1e-9)[:, None] ** _LENGTH_POWER
    smooth = space.smoothed(scaled, *_SMOOTHING)
    excess = smooth - np.quantile(smooth, _UNRELATED_QUANTILE, 0).astype(np.float32)
    peaks, chance = np.split(_peaks(excess), [topics.shape[1]])
    least = _LEAST_OVER_CHANCE_BY_SENTENCE if by_sentence else _LEAST_OVER_CHANCE
    excess, unmatched = excess[:, : len(peaks)], peaks <= least * np.median(chance)
    usual = max(peaks[~unmatched].mean() if not unmatched.all() else 3 * chance.mean(), 1e-9)
    # A description in vague words peaks low. Its best messages still belong to it.
    own = np.where(unmatched, usual, np.minimum(peaks, usual))
    return Seeds(excess / usual, (excess / own).max(1), unmatched)


def from_examples(space: Space, known: Longs, labels: Flags) -> Floats:
    """Kernel ridge regression on the points `known`, which have these labels."""
    words, points = space.words[known], space.points[known]
    likeness = (words @ words.T).toarray() + _POINT_SHARE * points @ points.T
    targets = labels.astype(np.float32)
    duals = solve(likeness + np.eye(len(known), dtype=np.float32), targets, assume_a="pos")
    scores = space.words @ (words.T @ duals) + _POINT_SHARE * space.points @ (points.T @ duals)
    smooth = space.smoothed(scores, *_SMOOTHING)
    return np.asarray(smooth / max(_peaks(smooth)[labels.any(0)].mean(), 1e-9), np.float32)


def _peaks(scores: Floats) -> Floats:
    count = max(round(_CLEAREST_SHARE * len(scores)), _FEWEST_CLEAREST)
    return np.asarray(np.sort(scores, 0)[-count:].mean(0))
