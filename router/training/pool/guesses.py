"""Guesses the topic of each unlabelled message, or that it has none.

Descriptions give the first guesses. The rest is learning from positive and unlabelled examples.
Each topic is learned against the whole pool, so nothing assumes that the topics cover it.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, softmax

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.training.pool.descriptions import Described
from router.training.pool.shift import dilution
from router.training.pool.space import Space
from router.training.train.folds import ranks_within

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
_MOST_DOUBT = 0.5
_SECOND_TOPIC = 0.6  # of the best topic's score


class Guesses(NamedTuple):
    """By message of the pool."""

    labels: Flags  # messages x topics; no topic for a message that seems to fit none
    chances: Floats  # messages x topics: that giving the topic would be right
    off_topic: Floats  # the chance that it fits no topic

    @property
    def chance(self) -> Floats:
        """That the labels are right."""
        return np.where(self.labels.any(1), (self.chances * self.labels).max(1), self.off_topic)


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
    guessed, scale = [described.labels] * len(hidden), 1.0
    for turn in range(_ROUNDS):
        scores = [
            _scores(space, known[taught], labels[taught], own, described, trust)
            for taught, own in zip(shown, guessed, strict=True)
        ]
        mean = np.asarray(sum(it[pool] for it in scores) / len(scores), np.float32)
        tested, ranks = np.zeros((2, *labels.shape), np.float32)
        for own, part in zip(scores, hidden, strict=True):
            tested[part] = own[known[part]]
        if space.has_styles and not turn:  # before guesses have lifted the pool's scores
            scale = dilution(mean, tested, typical)
        tested *= scale
        overall = np.zeros(len(labels))  # ranks by the best score, whichever its topic
        for own, part in zip(scores, hidden, strict=True):
            ranks[part] = _share_above(_contested(own[pool]), _contested(tested[part]))
            bests = (it.max(1, keepdims=True) for it in (own[pool], tested[part]))
            overall[part] = _share_above(*bests)[:, 0]
        shares = _shares(ranks, typical, mean, described.shares)
        coverage = min(shares.sum() / topics_each, _most_coverage(overall, typical, shares))
        # A stream that is shorter or newer than the examples ranks below them, and still belongs.
        coverage = max(coverage, float(np.mean(mean.max(1) > _PLAIN_SCORE)))
        guessed = [_best(it, pool, _TAUGHT_SHARE * coverage) & (shares > 0) for it in scores]

    sharpness = _sharpness(mean, coverage, tested, typical)
    cut = _cut(mean, coverage, sharpness)
    by_examples = _chances(sharpness * (mean - cut))
    by_descriptions = _chances(
        np.where(shares > 0, described.log_odds(pool, mean, coverage), -np.inf)
    )
    trusted = trust[mean.argmax(1), None]
    both = trusted * by_examples + (1 - trusted) * by_descriptions
    chances, off_topic = both[:, :-1], both[:, -1]
    chosen = chances == chances.max(1, keepdims=True)
    if several:
        chosen |= mean > np.maximum(_SECOND_TOPIC * mean.max(1, keepdims=True), cut)
    chosen &= (off_topic < _MOST_DOUBT)[:, None] & (shares > 0)
    # Topics that go together do not take from each other's chances.
    chances = np.where(chosen, (chances * chosen).sum(1, keepdims=True), chances)
    return Guesses(chosen, chances, off_topic)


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
        chances = _chances(sharpness * (tested - _cut(scores, coverage, sharpness)))
        return float(np.log(chances[:, :-1][labels] + 0.01).sum())

    return max(_SHARPNESSES, key=likelihood)


def _cut(scores: Floats, coverage: float, sharpness: float) -> float:
    """The score of "none" at which the topics get that share of the messages."""
    together = logsumexp(sharpness * scores.astype(float), axis=1)
    wanted = np.clip(coverage, 1e-4, 1 - 1e-4)
    bounds = together.min() - 20, together.max() + 20
    return float(brentq(lambda it: expit(together - it).mean() - wanted, *bounds) / sharpness)


def _chances(log_odds: Floats | Doubles) -> Floats:
    """Of each topic, and last of none."""
    return np.asarray(softmax(np.pad(log_odds, ((0, 0), (0, 1))), axis=1), np.float32)
