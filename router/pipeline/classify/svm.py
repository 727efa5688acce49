"""The linear SVM's scores, from the words that were counted while reading."""

import numpy as np

from router.kernels.arrays import LANES, Floats
from router.kernels.compiled import inlined
from router.kernels.lanes import each, load, prefetch_row, store
from router.model.contents import Weighting, Weights
from router.pipeline.classify.bag import Bag, four_terms

_AHEAD = 16  # rows to prefetch


@inlined
def score(
    bag: Bag, size: int, unknown: int, weighting: Weighting, weights: Weights, scores: Floats
) -> None:
    """scores = bias + weights . x / |x|, where x is term frequency times term weight."""
    for at in range(min(size, _AHEAD)):
        prefetch_row(weights.svm, bag.rows[at])
    square = np.float32(unknown * weighting.unknown)
    for at in range(size):
        row = np.uint32(bag.rows[at])
        times = min(np.uint32(bag.counts[row]), np.uint32(len(weighting.frequency) - 1))
        bag.values[at] = weighting.frequency[times] * weighting.terms[row]
        square += bag.values[at] * bag.values[at]
    scale = np.float32(1 / np.sqrt(square) if weighting.normalised and square > 0 else 1)

    for at in range(size):
        bag.values[at] *= scale
    for first in range(0, len(scores), LANES):
        store(scores, first, load(weights.bias, first))
    _add_frequent(bag, size, weights.svm, scores)
    for at in range(size if len(weights.rare_svm) else 0):
        rare, value = bag.rows[at] - len(weights.svm), bag.values[at]
        for kept in range(weights.rare_topics.shape[1] if rare >= 0 else 0):
            scores[weights.rare_topics[rare, kept]] += value * weights.rare_svm[rare, kept]


@inlined
def _add_frequent(bag: Bag, size: int, table: Floats, scores: Floats) -> None:
    for at in range(0, size if len(table) else 0, 4):
        for ahead in range(at + _AHEAD, min(at + _AHEAD + 4, size)):
            prefetch_row(table, bag.rows[ahead])
        terms = four_terms(bag, at, size, table)
        for first in range(0, len(scores), LANES):
            total = load(scores, first)
            for start, value in terms:
                total = total + each(value) * load(table, start + first)
            store(scores, first, total)
