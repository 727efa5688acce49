"""Time, breakeven, precision and recall, and the thresholds that validation messages choose."""

import gc
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from router.kernels.arrays import Doubles, Flags, Longs

_FEWEST_FOR_OWN_THRESHOLD = 5

Result = TypeVar("Result")


def timed(work: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    """The collector is paused: one pass over a large corpus would swamp a short measurement."""
    gc.disable()
    try:
        start = time.process_time()
        result = work(*arguments)
        return result, time.process_time() - start
    finally:
        gc.enable()


class Ranking(NamedTuple):
    """Each point where a ranked list can be cut: equal scores cannot be parted."""

    taken: Longs
    hits: Longs
    lowest: Doubles  # the lowest score taken

    def hits_within(self, ranks: float | Doubles) -> Doubles:
        """Inside a run of equal scores, the hits to expect from a random order."""
        return np.asarray(np.interp(ranks, np.r_[0, self.taken], np.r_[0, self.hits]))


class Quality(NamedTuple):
    precision: float
    recall: float
    micro_f1: float
    macro_f1: float  # over the topics that some message has


def ranking(scores: Doubles, relevant: Flags) -> Ranking:
    order = np.argsort(-scores, axis=None)
    ranked = scores.ravel()[order]
    ends = np.flatnonzero(np.r_[ranked[1:] != ranked[:-1], True])
    return Ranking(ends + 1, relevant.ravel()[order].cumsum(dtype=np.int64)[ends], ranked[ends])


def breakeven(scores: Doubles, labels: Flags) -> float:
    """Micro-averaged, in percent, with each topic's ranking cut where precision equals recall."""
    columns = zip(scores.T, labels.T, strict=True)
    hits = sum(float(ranking(own, right).hits_within(right.sum())) for own, right in columns)
    return 100 * hits / max(int(labels.sum()), 1)


def quality(assigned: Flags, labels: Flags) -> Quality:
    hits, given, wanted = (assigned & labels).sum(0), assigned.sum(0), labels.sum(0)
    by_topic = 2 * hits[wanted > 0] / (given + wanted)[wanted > 0]
    return Quality(
        precision=float(hits.sum() / max(given.sum(), 1)),
        recall=float(hits.sum() / max(wanted.sum(), 1)),
        micro_f1=float(2 * hits.sum() / max(given.sum() + wanted.sum(), 1)),
        macro_f1=float(by_topic.sum() / max(len(by_topic), 1)),
    )


def mean_of_precision_and_recall(assigned: Flags, labels: Flags) -> float:
    """What Dumais and others call breakeven, in percent."""
    measured = quality(assigned, labels)
    return 50 * (measured.precision + measured.recall)


def thresholds(scores: Doubles, labels: Flags) -> Doubles:
    """By topic, the least score that passes, for the best micro-F1.

    Topics with few examples share one threshold. An assignment raises F1 when its chance of
    being right is over half of that F1, so the others are cut where this stops being so.
    """
    pooled = ranking(scores, labels)
    half_f1 = float(np.max(pooled.hits / (pooled.taken + labels.sum())))
    chosen = np.full(labels.shape[1], _best_cut(pooled, half_f1))
    for topic in np.flatnonzero(labels.sum(0) >= _FEWEST_FOR_OWN_THRESHOLD):
        chosen[topic] = _best_cut(ranking(scores[:, topic], labels[:, topic]), half_f1)
    return chosen


def precision_by_recall(scores: Doubles, relevant: Flags, recalls: Doubles) -> Doubles:
    """The best precision at each recall or above it."""
    taken, hits, _ = ranking(scores, relevant)
    best_onwards = np.maximum.accumulate((hits / taken)[::-1])[::-1]
    return np.asarray(best_onwards[np.searchsorted(hits / max(hits[-1], 1), recalls)])


def _best_cut(ranked: Ranking, price: float) -> float:
    """Midway between the last score worth taking and the next."""
    worth = ranked.hits - price * ranked.taken
    best = int(worth.argmax())
    if worth[best] <= 0:
        return float(np.nextafter(ranked.lowest[0], np.inf))
    return float(ranked.lowest[best : best + 2].mean())
