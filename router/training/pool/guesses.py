"""Guesses the topic of each unlabelled message, or that it has none.

Descriptions give the first guesses. The rest is learning from positive and unlabelled examples.
Each topic is learned against the whole pool, so nothing assumes that the topics cover it.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp, softmax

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


_PARTS = 4
_ROUNDS = 3
_GUESS_WEIGHT = 0.3  # beside 1 for an example
_DESCRIPTION_WEIGHT = 0.5  # of the score of a topic that has no examples
_HALF_TRUSTED = 10  # with this many examples, they count as much as the topic's description
_FEWEST_TO_COUNT = 3  # held-out examples, to estimate a topic's share by
_RECALLS, _HIGH_RECALLS = np.linspace(0.4, 0.7, 7), np.linspace(0.7, 0.9, 5)
_TAUGHT_SHARE = 0.85  # of the messages that seem to belong, those that teach the next round
_CLEAR_SCORE, _PLAIN_SCORE = 0.45, 0.65
_SHARPNESSES = (3, 4, 5.5, 7.5, 10, 14, 20)
_USUAL_SHARPNESS = 7.5
_FEWEST_TO_JUDGE = 20
_SECOND_TOPIC = 0.6  # of the best topic's score


class Guesses(NamedTuple):
    """By message of the pool."""

    labels: Flags  # messages x topics; no topic for a message that seems to fit none
    chance: Floats  # that the labels are right
    off_topic: Floats  # the chance that it fits no topic


def guess(
    space: Space,
    pool: slice,
    known: Longs,
    labels: Flags,
    is_typical: Flags,
    described: Described,
    *,
    several: bool,
) -> Guesses:
    """`known` are the points that have these `labels`, oldest first.

    Each part of the examples is hidden in turn. Where they then rank among the pool shows how
    much of it their topic covers: if half of them are in its best tenth, about a fifth.
    Only typical ones count for that: corrections are the hardest messages, and rank low.
    """
    parts, sizes, typical = _parts(labels), labels.sum(0), labels & is_typical[:, None]
    hidden = [parts == part for part in range(_PARTS if sizes.max() > 1 else 1)]
    shown = [~it if len(hidden) > 1 else it for it in hidden]
    trust = _trust(sizes, described.shares)
    topics_each = labels.sum() / labels.any(1).sum() if labels.any() else 1
    guessed = [described.labels] * len(hidden)
    for _ in range(_ROUNDS):
        scores = [
            _scores(space, known[taught], labels[taught], own, described, trust)
            for taught, own in zip(shown, guessed, strict=True)
        ]
        mean = np.asarray(sum(it[pool] for it in scores) / len(scores), np.float32)
        tested, ranks = np.zeros((2, *labels.shape), np.float32)
        overall = np.zeros(len(labels))  # ranks by the best score, whichever its topic
        for own, part in zip(scores, hidden, strict=True):
            tested[part], best = own[known[part]], own.max(1, keepdims=True)
            ranks[part] = _share_above(_contested(own[pool]), _contested(tested[part]))
            overall[part] = _share_above(best[pool], best[known[part]])[:, 0]
        shares = _shares(ranks, typical, mean, described.shares)
        coverage = min(shares.sum() / topics_each, _most_coverage(overall, typical, shares))
        # A stream that is shorter or newer than the examples ranks below them, and still belongs.
        coverage = max(coverage, float(np.mean(mean.max(1) > _PLAIN_SCORE)))
        guessed = [_best(it, pool, _TAUGHT_SHARE * coverage) & (shares > 0) for it in scores]

    sharpness = _sharpness(mean, coverage, tested, typical)
    cut = _cut(mean, coverage, sharpness)
    chances = _chances(mean, cut, sharpness)
    off_topic, best = chances[:, -1], mean.max(1, keepdims=True)
    chosen = mean > np.maximum(_SECOND_TOPIC * best, cut) if several else False
    chosen = (chosen | (mean == best)) & (off_topic < 0.5)[:, None] & (shares > 0)
    chance = np.where(chosen.any(1), (chances[:, :-1] * chosen).sum(1), off_topic)
    return Guesses(chosen, chance, off_topic)


def _parts(labels: Flags) -> Longs:
    """Each topic's examples in runs, since neighbours in time would give each other away."""
    topics = np.where(labels.any(1), labels.argmax(1), labels.shape[1])
    return np.asarray(ranks_within(topics, np.arange(len(topics))) * _PARTS, np.int64)


def _scores(
    space: Space, known: Longs, labels: Flags, guessed: Flags, described: Described, trust: Floats
) -> Floats:
    """Points x topics: about 1 for a topic's usual message, and 0 for an unrelated one."""
    targets = guessed * np.float32(_GUESS_WEIGHT)
    targets[known] = labels
    scores = space.regressed(targets)
    usual = np.maximum((scores * targets).sum(0) / np.maximum(targets.sum(0), 1e-9), 1e-9)
    scores /= np.sqrt(usual * usual.mean())  # halfway, since a few examples measure it badly
    weight = _DESCRIPTION_WEIGHT * (1 - trust)
    return np.asarray((1 - weight) * scores + weight * described.scores)


def _contested(scores: Floats) -> Floats:
    """Lowered where another topic scores higher, so that its messages are not counted twice."""
    return np.asarray(2 * scores - scores.max(1, keepdims=True))


def _share_above(pool: Floats, scores: Floats) -> Doubles:
    columns = zip(np.sort(pool, 0).T, scores.T, strict=True)
    below = np.column_stack([np.searchsorted(*pair) for pair in columns])
    return np.asarray(1 - below / len(pool))


def _trust(sizes: Longs, described: Doubles) -> Floats:
    """In each topic's examples, beside its description."""
    return np.where(described > 0, sizes / (sizes + _HALF_TRUSTED), 1).astype(np.float32)


def _shares(ranks: Floats, labels: Flags, scores: Floats, described: Doubles) -> Doubles:
    """How much of the pool each topic covers."""
    clear = (scores > _CLEAR_SCORE) & (scores == scores.max(1, keepdims=True))
    shares = np.where(described > 0, described, clear.mean(0))
    trust = _trust(labels.sum(0), described)
    for topic in np.flatnonzero(labels.sum(0) >= _FEWEST_TO_COUNT):
        counted = np.mean(np.quantile(ranks[labels[:, topic], topic], _RECALLS) / _RECALLS)
        shares[topic] = shares[topic] ** (1 - trust[topic]) * counted ** trust[topic]
    return shares


def _most_coverage(ranks: Doubles, labels: Flags, shares: Doubles) -> float:
    """The same estimate for all topics as one, since their errors would add up."""
    sizes = labels.sum(0)
    if sizes.sum() < _FEWEST_TO_JUDGE or not sizes.all() or not shares.any():
        return 1.0
    found = np.quantile(
        ranks, _HIGH_RECALLS, weights=labels @ (shares / sizes), method="inverted_cdf"
    )
    return min(float(np.mean(found / _HIGH_RECALLS)), 1.0)


def _best(scores: Floats, pool: slice, coverage: float) -> Flags:
    """The best topic of each point that scores as high as that share of the pool does."""
    top = scores.max(1, keepdims=True)
    return np.asarray((scores == top) & (top > np.quantile(top[pool], 1 - coverage)))


def _sharpness(scores: Floats, coverage: float, tested: Floats, labels: Flags) -> float:
    """How fast a chance rises with the score: as makes the hidden examples likeliest."""
    if labels.any(1).sum() < _FEWEST_TO_JUDGE:
        return _USUAL_SHARPNESS

    def likelihood(sharpness: float) -> float:
        chances = _chances(tested, _cut(scores, coverage, sharpness), sharpness)
        return float(np.log(chances[:, :-1][labels] + 0.01).sum())

    return max(_SHARPNESSES, key=likelihood)


def _cut(scores: Floats, coverage: float, sharpness: float) -> float:
    """The score of "none" at which the topics get that share of the messages."""
    together = logsumexp(sharpness * scores.astype(float), axis=1)
    wanted = np.clip(coverage, 1e-4, 1 - 1e-4)
    bounds = together.min() - 20, together.max() + 20
    return float(brentq(lambda it: expit(together - it).mean() - wanted, *bounds) / sharpness)


def _chances(scores: Floats, cut: float, sharpness: float) -> Floats:
    """Of each topic, and last of none."""
    with_none = np.pad(scores, ((0, 0), (0, 1)), constant_values=cut)
    return np.asarray(softmax(sharpness * with_none, axis=1))
