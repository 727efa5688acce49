"""The SVM of Dumais and others: for each topic, its most informative words as binary features."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from router.arrays import Doubles, Flags, Longs
from router.train.svm_solver import Linear

WORDS = 300
COST = 0.05


def mutual_information(present: csr_array, positive: Flags) -> Doubles:
    """For each word, the sum of P(x,c) log(P(x,c) / (P(x) P(c))) over the four cells."""
    size, inside = len(positive), float(positive.sum())
    with_word = np.bincount(present.indices, minlength=present.shape[1]).astype(np.float64)
    both = present.T @ positive.astype(np.float64)
    cells = (both, with_word - both, inside - both, size - inside - with_word + both)
    margins = (with_word, size - with_word, inside, size - inside)
    joint = sum(xlogy(cell, cell / size) for cell in cells)
    return np.asarray((joint - sum(xlogy(part, part / size) for part in margins)) / size)


def best_words(present: csr_array, positive: Flags, count: int) -> Longs:
    """The columns with the highest mutual information. Words of one message only are dropped."""
    repeated = np.flatnonzero(np.bincount(present.indices, minlength=present.shape[1]) > 1)
    information = mutual_information(present, positive)[repeated]
    return repeated[np.argsort(-information, kind="stable")[:count]]


def fit_dumais(present: csr_array, labels: Flags) -> Linear:
    """Solved by SMO, as in the paper. A topic with nothing to learn from scores -1."""
    from sklearn.svm import SVC  # slow to load, and no other training needs it

    topics = labels.shape[1]
    fitted = Linear(np.zeros((present.shape[1], topics), np.float32), -np.ones(topics, np.float32))
    for topic, positive in enumerate(labels.T):
        if not positive.any() or positive.all():
            continue
        chosen = best_words(present, positive, WORDS)
        if len(chosen):
            columns = present[:, chosen].astype(np.float64)
            columns.indices = columns.indices.astype(np.int32)
            columns.indptr = columns.indptr.astype(np.int32)
            solved = SVC(kernel="linear", C=COST).fit(columns, positive)
            fitted.weights[chosen, topic] = solved.coef_.toarray()[0]
            fitted.bias[topic] = solved.intercept_[0]
    return fitted
