"""Finds the messages of a pool that each description is about.

The constants were fitted on short and long texts from Usenet, Reuters and Debian's package
descriptions, with narrow and broad descriptions that cover a hundredth of a pool to all of it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.training.encoders.base import Encoder, lengths_of, phrases_of, unit
from router.training.encoders.english import english_counts, english_words
from router.training.pool.space import Space, means
from router.training.train.folds import ranks_within

_SMOOTHING = 0.8, 6  # the neighbours' share, and the steps
_CLEAREST_SHARE, _FEWEST_CLEAREST = 0.01, 3
_UNRELATED_QUANTILE = 0.1
_LENGTH_POWER = 0.6
_CLOSE_WORDS_SHARE = 0.6  # of a score; the rest is for how well the description names the subject
_OTHER_NAMES, _BEST_NAMES = slice(300, 9000, 3), 3  # of the English words
_LEAST_MATCH = 0.72
_USUAL_LOG_COUNT, _BREADTHS = 17, (-3, 2)
_CLUSTER_WEIGHTS = np.array([-5.8, 7.6, 0.4, 0.55, 2.3])  # of the signs in `_unclaimed`
_MESSAGE_WEIGHTS = -4.9, 2.3, 4.9, 0.3, 4.9, 0.5, -1.1  # of those in `log_odds`
_FULL_POOL = 3000
_NONE_FIRST_SCORE, _NONE_SCORE = 0.75, 0.3
_TAUGHT_SHARES = 0.5, 0.6, 0.7  # of each class, the surest that teach each round


class Described(NamedTuple):
    """All zero for a topic with no description, or with one that is unmatched."""

    scores: Floats  # points x topics: about 1 for the clearest messages, and 0 for unrelated ones
    labels: Flags  # points x topics
    shares: Doubles  # by topic: how much of the pool it covers
    breadths: Doubles  # by topic
    unmatched: Flags  # by topic: the pool suits its description no better than an arbitrary word

    def log_odds(self, pool: slice, refined: Floats, coverage: float) -> Doubles:
        """Of each topic against none, where no example can show how often a guess is right."""
        size = np.log(min(len(refined) / _FULL_POOL, 1))
        topics = np.log(max(int(np.count_nonzero(self.shares)), 1))
        signs = 1.0, refined, self.scores[pool], self.breadths, coverage, size, topics
        return np.asarray(
            sum(np.asarray(it) * by for it, by in zip(signs, _MESSAGE_WEIGHTS, strict=True))
        )


class Likeness(NamedTuple):
    meanings: Floats  # by point
    topics: Floats  # each point's affinity with each description
    decoys: Floats  # and with arbitrary words

    def closeness(self, space: Space, among: Longs) -> Floats:
        """Points x topics: for those among which each point is shared out."""
        # A message whose every word is on topic is short, and not therefore more typical.
        chance = lengths_of(self.decoys) / np.sqrt(self.decoys.shape[1])
        length = np.maximum(np.hypot(lengths_of(self.topics[:, among]), chance), 1e-9)
        return space.smoothed(self.topics[:, among] / length[:, None] ** _LENGTH_POWER, *_SMOOTHING)


def match(
    space: Space, pool: slice, likeness: Likeness, encoder: Encoder, texts: Sequence[str]
) -> Described:
    """`texts` has each topic's description, or an empty string."""
    has_text = np.array(list(map(bool, texts)))
    scores, matched = np.zeros(likeness.topics.shape, np.float32), has_text.copy()
    labels, breadths = np.zeros(scores.shape, bool), np.array(list(map(_breadth, texts)))
    if has_text.any():
        naming = _naming(space, likeness.meanings, encoder, texts)
        chance = np.median(_peaks(likeness.decoys[pool]))
        matched &= _peaks(naming[pool]) * _peaks(likeness.topics[pool]) > _LEAST_MATCH * chance
    if matched.any():
        close, naming = likeness.closeness(space, np.arange(len(texts))), naming[:, matched]
        seeds = _CLOSE_WORDS_SHARE * _scaled(close[:, matched])
        seeds += (1 - _CLOSE_WORDS_SHARE) * _scaled(naming)
        classes = _settled(space, seeds, _unclaimed(space, seeds, breadths[matched]))
        scores[:, matched], labels[:, matched] = seeds, classes[:, None] == np.arange(matched.sum())
    return Described(scores, labels, labels[pool].mean(0), breadths, has_text & ~matched)


def _naming(space: Space, meanings: Floats, encoder: Encoder, texts: Sequence[str]) -> Floats:
    """Points x topics: 1 where a description names a point's subject as well as any word does.

    The subject is what sets the point and its neighbours apart from the rest of the pool.
    """
    subjects = space.smoothed(unit(meanings) - unit(meanings).mean(0), *_SMOOTHING)
    words = unit(encoder.encode(english_words()[_OTHER_NAMES]))
    parts = np.array_split(subjects, len(subjects) // 1000 + 1)
    best = np.vstack([np.partition(it @ words.T, -_BEST_NAMES)[:, -_BEST_NAMES:] for it in parts])
    names = (unit(encoder.encode([it, *filter(None, phrases_of(it))])) for it in texts)
    cosines = np.column_stack([(subjects @ it.T).max(1) for it in names])
    return np.asarray(cosines / np.maximum(best.mean(1, keepdims=True), 1e-9))


def _breadth(text: str) -> float:
    """Broad subjects go by common words: "sport" is about 1, and "hockey" about 0."""
    counts = english_counts()
    phrases = (re.findall(r"\w+", it.lower()) for it in phrases_of(text))
    known = ([counts[word] for word in it if word in counts] for it in phrases)
    rarest = [np.log(min(it)) - _USUAL_LOG_COUNT for it in known if it]
    return float(np.clip(rarest, *_BREADTHS).mean()) if rarest else 0.0


def _peaks(scores: Floats) -> Floats:
    count = max(round(_CLEAREST_SHARE * len(scores)), _FEWEST_CLEAREST)
    return np.asarray(np.sort(scores, 0)[-count:].mean(0))


def _scaled(scores: Floats) -> Floats:
    """A broad description peaks low, so it is raised halfway to the others."""
    excess = scores - np.quantile(scores, _UNRELATED_QUANTILE, 0).astype(np.float32)
    peaks = np.maximum(_peaks(excess), 1e-9)
    return np.asarray(excess / np.sqrt(peaks * peaks.mean()))


def _unclaimed(space: Space, seeds: Floats, breadths: Doubles) -> Flags:
    """By cluster. One needs less of a fit where the topics are broad, or fit most of the pool."""
    fit, together = seeds.max(1), np.log1p(np.exp(breadths).sum())
    signs = np.broadcast_arrays(1, fit, breadths[seeds.argmax(1)], together, np.quantile(fit, 0.25))
    return np.asarray(means(np.column_stack(signs), space.groups) @ _CLUSTER_WEIGHTS < 0)


def _settled(space: Space, seeds: Floats, unclaimed: Flags) -> Longs:
    """Each point's class: a topic, or after those one of the clusters that stand for "none".

    A description is only a rough guide to where its messages lie, so the classes move to the
    centres of their surest messages. The seeds stay in the sum, or a small topic could drift
    into a large neighbour and take it over.
    """
    inside = space.groups[:, None] == np.flatnonzero(unclaimed)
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
