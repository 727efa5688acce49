"""The linear SVM's scores, from the words that were counted while reading."""

from typing import NamedTuple

import numpy as np

from router.arrays import Floats, Ints
from router.classify.lanes import each, expect_row, load, store
from router.compiled import inlined
from router.modelfile.model import LANES, Weighting, Weights

_AHEAD = 8  # rows that are on their way from memory


class Bag(NamedTuple):
    """The known words of one message."""

    counts: Ints  # by row; all 0 between messages
    rows: Ints  # the rows met, in order
    values: Floats  # for each of those, its gain while skimming, and its part of x / |x| after


@inlined
def count(bag: Bag, size: int, row: int, times: int) -> int:
    """Count a word, and return how many distinct ones the bag now holds."""
    before = bag.counts[row]
    bag.counts[row] = before + times
    bag.rows[size] = row  # kept only if it is new: a branch here could not be predicted
    return size + int(before == 0)


@inlined
def empty(bag: Bag, size: int) -> None:
    for at in range(size):
        bag.counts[bag.rows[at]] = 0


@inlined
def score(
    bag: Bag, size: int, unknown: int, weighting: Weighting, weights: Weights, scores: Floats
) -> None:
    """scores = bias + weights . x / |x|, where x is term frequency times term weight."""
    square = np.float32(unknown * weighting.unknown)
    for at in range(size):
        row = bag.rows[at]
        times = min(np.uint32(bag.counts[row]), np.uint32(len(weighting.frequency) - 1))
        bag.values[at] = weighting.frequency[times] * weighting.terms[row]
        square += bag.values[at] * bag.values[at]
    scale = np.float32(1 / np.sqrt(square) if weighting.normalised and square > 0 else 1)

    width = len(scores)
    for first in range(0, width, LANES):
        store(scores, first, load(weights.bias, first))
    for at in range(size):
        if at + _AHEAD < size:
            expect_row(weights.svm, bag.rows[at + _AHEAD])
        row, value = bag.rows[at], bag.values[at] * scale
        bag.values[at], rare = value, row - len(weights.svm)
        if rare < 0:
            for first in range(0, width, LANES):
                part = each(value) * load(weights.svm, row * width + first)
                store(scores, first, load(scores, first) + part)
        else:
            for kept in range(weights.rare_topics.shape[1]):
                scores[weights.rare_topics[rare, kept]] += value * weights.rare_svm[rare, kept]
