"""Guesses the topics of unlabelled messages, by self-training from the seeds."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from router.kernels.arrays import Flags, Floats, Longs
from router.training.encoders.meanings import lengths_of, unit
from router.training.pool.space import Space, clusters, means
from router.training.train.svm_solver import fit_svm

# First scores of every point for every topic, from descriptions and from examples.
#
# Both are scaled so that a topic's clearest messages score about 1, and unrelated ones about 0.

_SEED_SMOOTHING = 0.8, 6  # the neighbours' share, and the steps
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
    smooth = space.smoothed(scaled, *_SEED_SMOOTHING)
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
    smooth = space.smoothed(scores, *_SEED_SMOOTHING)
    return np.asarray(smooth / max(_peaks(smooth)[labels.any(0)].mean(), 1e-9), np.float32)


def _peaks(scores: Floats) -> Floats:
    count = max(round(_CLEAREST_SHARE * len(scores)), _FEWEST_CLEAREST)
    return np.asarray(np.sort(scores, 0)[-count:].mean(0))


_HALF_TRUSTED = 5  # with this many examples, they count as much as the topic's description
_LEAST_FIT = 0.5  # a cluster that fits no topic this well stands for "none"
_EXAMPLES_FIT = 2.0  # a few examples show only part of their topic
_NONE_SEED = 0.3
_CENTROID_SHARES = 0.5, 0.6, 0.7  # of each class, the surest that teach each round
_SVM_SHARE = 0.65
_KEPT_SHARE = 0.85
_SMOOTHING = 0.6, 3
_GUESS_COST = 0.1  # beside 1 for an example
_SECOND_TOPIC = 0.6  # of the best topic's seed


class Guesses(NamedTuple):
    labels: csr_array  # messages x topics; no topic for a message that seems to fit none
    sure: Flags  # by message: it is worth learning from


class Guesser:
    """`words` has a row for every message, and `members` says which are the space's points."""

    def __init__(
        self, words: csr_array, members: Longs, space: Space, described: Seeds, has_text: Flags
    ) -> None:
        self._words, self._members, self._space = words, members, space
        self._described, self._has_text = described, has_text
        self._clusters = clusters(space.points, max(round(0.6 * len(members) ** 0.5), 1))
        self.unmatched = described.unmatched & has_text

    def guess(self, examples: Longs, labels: Flags, *, several: bool) -> Guesses:
        """From the descriptions, and from these messages, whose labels are true."""
        is_point = np.isin(examples, self._members)
        known, labels = np.searchsorted(self._members, examples[is_point]), labels[is_point]
        topics = labels.shape[1]
        seeded, strangers = self._seeds(known, labels)
        scores = self._settled(seeded, strangers, known, labels)

        # From here on, all the clusters of no topic are one class, the last.
        scores = np.column_stack([scores[:, :topics], scores[:, topics:].max(1, initial=-np.inf)])
        taught = _surest(scores, _SVM_SHARE)
        taught[known] = np.column_stack([labels, ~labels.any(1)])
        final = self._svm_scores(taught, known)
        final[self._members] = self._space.smoothed(final[self._members], *_SMOOTHING)
        final[self._members, :topics] += 0.5 * seeded
        final[self._members, topics] += 0.5 * _NONE_SEED
        final[:, ~taught.any(0)] = -np.inf

        chosen = final.argmax(1)[:, None] == np.arange(topics)
        if several:
            close = seeded > _SECOND_TOPIC * np.maximum(seeded.max(1, keepdims=True), _LEAST_FIT)
            chosen[self._members] |= close & chosen[self._members].any(1, keepdims=True)
        return Guesses(csr_array(chosen), np.asarray(_surest(final, _KEPT_SHARE).any(1)))

    def _seeds(self, known: Longs, labels: Flags) -> tuple[Floats, Longs]:
        """The points' first scores, and the clusters that no topic fits."""
        scores, fit = self._described.scores, self._described.fit
        if labels.any():
            shown = from_examples(self._space, known, labels)
            sizes = labels.sum(0)
            trust = np.where(self._has_text, sizes / (sizes + _HALF_TRUSTED), 1).astype(np.float32)
            scores = (1 - trust) * scores + trust * shown
            fit = np.maximum(fit, _EXAMPLES_FIT * (trust * shown).max(1))
        strange = means(fit, self._clusters) < _LEAST_FIT
        strange[self._clusters[known[labels.any(1)]]] = False
        return scores, np.flatnonzero(strange)

    def _settled(self, seeded: Floats, strangers: Longs, known: Longs, labels: Flags) -> Floats:
        """Scores for the topics, then for the strange clusters.

        A description is only a rough guide to where its messages lie, so the classes move to the
        centres of their surest messages. The seeds stay in the sum, or a small topic could drift
        into a large neighbour and take it over.
        """
        inside = self._clusters[:, None] == strangers
        scores = np.hstack([seeded, 1.5 * _LEAST_FIT * inside], dtype=np.float32)
        if (labels.sum(0) >= _HALF_TRUSTED - 2).all() and not self._has_text.any():
            return scores
        anchor = np.hstack([seeded, np.full(inside.shape, _NONE_SEED)], dtype=np.float32)
        points = self._space.points
        for share in _CENTROID_SHARES:
            taught = _surest(scores, share)
            taught[known] = np.pad(labels, ((0, 0), (0, len(strangers))))
            if not taught.any():
                break
            cosines = points @ unit(csr_array(taught.T).astype(np.float32) @ points).T
            cosines /= max(cosines[taught].mean(), 1e-9)
            scores = self._space.smoothed(cosines, *_SMOOTHING) + anchor
        return scores

    def _svm_scores(self, taught: Flags, known: Longs) -> Floats:
        """For every message, so also for those that are not points."""
        weights = np.full(len(taught), _GUESS_COST, np.float32)
        weights[known] = 1
        used = taught.any(1)
        labels = taught[used]
        balance = np.sqrt(len(labels) / 2 / np.maximum(labels.sum(0), 1))
        costs = (weights[used, None] * np.where(labels, balance, 0.7)).astype(np.float32)
        return np.asarray(self._words @ fit_svm(self._space.words[used], labels, costs).weights)


def _surest(scores: Floats, share: float) -> Flags:
    """Messages x classes: the `share` of each class's messages that have the widest lead."""
    best = scores.argmax(1)
    floored = np.pad(np.maximum(scores, -1), ((0, 0), (0, 1)), constant_values=-1)
    runner_up, top = np.partition(floored, -2)[:, -2:].T
    order, sizes = np.lexsort((runner_up - top, best)), np.bincount(best)
    ranks = np.empty(len(best), np.int64)
    ranks[order] = np.arange(len(best)) - (np.cumsum(sizes) - sizes)[best[order]]
    kept = ranks < share * sizes[best]
    return np.asarray((best[:, None] == np.arange(scores.shape[1])) & kept[:, None])
