"""Sahami's limited-dependence classifier: a word depends on the topic and on two other words."""

from itertools import product

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from router.kernels.arrays import Doubles, Flags, Longs
from router.studies.methods.scoring import Scorer

PARENTS = 2


def bayes_net(present: csr_array, positive: Flags, most_parents: int = PARENTS) -> Scorer:
    """Scores are log odds. Columns must come in falling order of mutual information."""
    words = present.toarray()
    families = [
        np.r_[parents, word]
        for word, parents in enumerate(structure(words, positive, most_parents))
    ]
    tables = [_log_ratios(_states(words, family), len(family), positive) for family in families]
    prior = np.log(positive.sum() / (~positive).sum())

    def score(unseen: csr_array) -> Doubles:
        held, parts = unseen.toarray(), zip(tables, families, strict=True)
        return np.asarray(prior + sum(table[_states(held, family)] for table, family in parts))

    return score


def structure(words: Doubles, positive: Flags, most_parents: int = PARENTS) -> list[Longs]:
    """Each word's parents: the earlier words that say most about it once the topic is known."""
    information = _pair_information(words[positive]) + _pair_information(words[~positive])
    return [
        np.argsort(-information[word, :word], kind="stable")[:most_parents]
        for word in range(words.shape[1])
    ]


def _pair_information(words: Doubles) -> Doubles:
    """The mutual information of every two words, times the number of messages."""
    size, both, holders = len(words), words.T @ words, words.sum(0)
    first, second = holders[:, None], holders[None, :]
    cells = (size - first - second + both, second - both, first - both, both)
    margins = product((size - first, first), (size - second, second))
    return np.asarray(
        sum(
            xlogy(cell, cell * size / np.maximum(row * column, 1))
            for cell, (row, column) in zip(cells, margins, strict=True)
        )
    )


def _states(words: Doubles, family: Longs) -> Longs:
    """The family's presence as a binary number, whose last digit is the word's own."""
    return np.asarray(words[:, family] @ 2.0 ** np.arange(len(family))[::-1], np.int64)


def _log_ratios(states: Longs, digits: int, positive: Flags) -> Doubles:
    """By state: ln P(word | parents, topic) - ln P(word | parents, others), Laplace-smoothed."""
    sides = [np.bincount(states[side], minlength=2**digits) + 1 for side in (positive, ~positive)]
    counts = np.reshape(sides, (2, -1, 2))
    inside, outside = np.log(counts / counts.sum(2, keepdims=True))
    return np.asarray(inside - outside).ravel()
