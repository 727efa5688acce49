"""The SVM of Dumais and others: for each topic, its most informative words as binary features."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, xlogy

from router.arrays import Doubles, Flags, Longs
from router.train.svm_solver import Linear

WORDS = 300
COST = 0.05
_LOG_ODDS_AT_MARGIN = 4.0  # the daemon's thresholds expect a clear yes to score about 1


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


def smo(present: csr_array, positive: Flags, cost: float = COST) -> Plane:
    """The hinge-loss SVM. Needs a word, and messages on both sides."""
    from sklearn.svm import SVC  # slow to load, and no other training needs it

    kept, copies = _distinct(present, positive)
    rows = present[kept].astype(np.float64)
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    solved = SVC(kernel="linear", C=cost).fit(rows, positive[kept], sample_weight=copies)
    return Plane(csr_array(solved.coef_).toarray()[0], float(solved.intercept_[0]))


def platt(scores: Doubles, positive: Flags) -> tuple[float, float]:
    """The slope and intercept that turn scores into log odds, by Platt's softened targets."""
    inside, outside = int(positive.sum()), int((~positive).sum())
    targets = np.where(positive, (inside + 1) / (inside + 2), 1 / (outside + 2))

    def loss(line: Doubles) -> tuple[float, Doubles]:
        logits = line[0] * scores + line[1]
        errors = expit(logits) - targets
        value = (np.logaddexp(0, logits) - targets * logits).sum()
        return value, np.array([(errors * scores).sum(), errors.sum()])

    start = [0.0, np.log((inside + 1) / (outside + 1))]
    slope, intercept = minimize(loss, start, jac=True, bounds=[(0, None), (None, None)]).x
    return float(slope), float(intercept)


def calibrated_svm(present: csr_array, positive: Flags, cost: float = COST) -> Plane:
    """The SVM with its sigmoid folded in: scores are log odds, and so compare across topics."""
    plane = smo(present, positive, cost)
    slope, intercept = platt(plane.scores(present), positive)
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
    ordered = present.sorted_indices()
    words = np.column_stack([ordered.indices, ordered.data])
    spans = zip(pairwise(present.indptr.tolist()), positive.tolist(), strict=True)
    first_with: dict[tuple[bytes, bool], int] = {}
    firsts = [
        first_with.setdefault((words[start:stop].tobytes(), label), row)
        for row, ((start, stop), label) in enumerate(spans)
    ]
    return np.unique(firsts, return_counts=True)
