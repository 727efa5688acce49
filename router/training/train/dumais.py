"""The SVM of Dumais and others: for each topic, its most informative words as binary features."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from router.kernels.arrays import Doubles, Flags, Longs
from router.training.train.calibration import platt
from router.training.train.svm_solver import Linear

WORDS = 300
_FEWEST_ADDED, _TOLERANCE = 200, 1e-3
_MOST_IN_TABLE = 3000
_LOG_ODDS_AT_MARGIN = 4.0  # the daemon's thresholds expect a clear yes to score about 1


class Costs(NamedTuple):
    cost: float  # C
    balance: float  # a positive example costs C times (negatives / positives) to this power


USUAL_COSTS = Costs(0.05, 0.25)


class Plane(NamedTuple):
    weights: Doubles
    bias: float

    def scores(self, present: csr_array) -> Doubles:
        return np.asarray(present @ self.weights + self.bias)


def mutual_information(present: csr_array, positive: Flags) -> Doubles:
    """For each word, the sum of P(x,c) log(P(x,c) / (P(x) P(c))) over the four cells."""
    size, inside = len(positive), float(positive.sum())
    with_word, both = messages_with(present), messages_with(present[positive])
    cells = (both, with_word - both, inside - both, size - inside - with_word + both)
    margins = (with_word, size - with_word, inside, size - inside)
    joint = sum(xlogy(cell, cell / size) for cell in cells)
    return np.asarray((joint - sum(xlogy(part, part / size) for part in margins)) / size)


def messages_with(present: csr_array) -> Longs:
    """For each word, how many messages hold it."""
    return np.bincount(present.indices, minlength=present.shape[1])


def best_words(present: csr_array, positive: Flags, count: int) -> Longs:
    """The columns with the highest mutual information. Words of one message only are dropped."""
    repeated = np.flatnonzero(messages_with(present) > 1)
    information = mutual_information(present, positive)[repeated]
    return repeated[np.argsort(-information, kind="stable")[:count]]


def smo(present: csr_array, positive: Flags, costs: Costs = USUAL_COSTS) -> Plane:
    """The hinge-loss SVM. Needs a word, and messages on both sides.

    SMO solves for the examples that look hardest, and again with more while any are in the margin.
    Those that stay outside have no say, so the plane is that of the whole problem.
    """
    kept, copies = _distinct(present, positive)
    rows, side = present[kept].astype(np.float64), positive[kept]
    ratio = (~positive).sum() / positive.sum()
    weights = np.where(side, ratio**costs.balance, 1.0) * copies.astype(np.float64)
    working, scores = side.copy(), rows @ rows[side].sum(0)
    while True:
        waiting = np.flatnonzero(~working)
        hardest = waiting[np.argsort(-scores[waiting], kind="stable")]
        working[hardest[: _FEWEST_ADDED + working.sum() // 2]] = True
        plane = _solve(rows[working], side[working], weights[working], costs.cost)
        scores = plane.scores(rows)
        if not (scores[~working] > _TOLERANCE - 1).any():
            return plane


def _solve(rows: csr_array, positive: Flags, weights: Doubles, cost: float) -> Plane:
    from sklearn.svm import SVC  # slow to load, and no other training needs it

    if len(positive) <= _MOST_IN_TABLE:  # a table of all products is far faster, while it fits
        dense = rows.toarray()
        kernel, examples = "precomputed", dense @ dense.T
    else:
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        kernel, examples = "linear", rows
    solved = SVC(kernel=kernel, C=cost, tol=_TOLERANCE).fit(examples, positive, weights)
    multipliers = csr_array(solved.dual_coef_).toarray()[0]
    return Plane(multipliers @ rows[solved.support_], float(solved.intercept_[0]))


def calibrated_svm(present: csr_array, positive: Flags, costs: Costs = USUAL_COSTS) -> Plane:
    """The SVM with its sigmoid folded in: scores are log odds, and so compare across topics."""
    plane = smo(present, positive, costs)
    right = positive.astype(np.float64)
    intercept, slope = platt([plane.scores(present)], right, 1 - right, (0, 1), pull=0)
    return Plane(slope * plane.weights, slope * plane.bias + intercept)


def fit_dumais(present: csr_array, labels: Flags) -> Linear:
    """A topic with nothing to learn from scores -1, or 1 if every message has it."""
    topics = labels.shape[1]
    bias = np.where(labels.all(0), 1, -1).astype(np.float32)
    fitted = Linear(np.zeros((present.shape[1], topics), np.float32), bias)
    for topic in np.flatnonzero(labels.any(0) & ~labels.all(0)):
        chosen = best_words(present, labels[:, topic], WORDS)
        if len(chosen):
            plane = calibrated_svm(present[:, chosen], labels[:, topic])
            fitted.weights[chosen, topic] = plane.weights / _LOG_ODDS_AT_MARGIN
            fitted.bias[topic] = plane.bias / _LOG_ODDS_AT_MARGIN
    return fitted


def _distinct(present: csr_array, positive: Flags) -> tuple[Longs, Longs]:
    """One of each set of equal examples, and the set's size.

    On a rare topic's words most messages look alike. One weighted example for them all is the
    same problem, and SMO solves it far sooner.
    """
    marks = present.sorted_indices() @ np.random.default_rng(0).random(present.shape[1])
    _, firsts, copies = np.unique(
        np.where(positive, -1 - marks, marks), return_index=True, return_counts=True
    )
    return firsts, copies
