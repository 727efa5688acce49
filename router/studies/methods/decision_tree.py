"""A tree grown by the Bayesian posterior of its structure (Chickering, Heckerman and Meek)."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln

from router.kernels.arrays import Doubles, Flags, Longs
from router.studies.methods.scoring import Scorer
from router.training.train.dumais import messages_with

PARAMETER_PRIOR = 0.1  # a split adds one leaf, and so one parameter
EQUIVALENT_SAMPLE = 10.0  # imagined examples, half of them on each side
# The share of its parent's imagined examples that a child has: all, or half as in BDeu.
LEAF_PRIORS = {"whole": 1.0, "halved": 0.5}


class Node(NamedTuple):
    log_odds: float
    word: int | None = None  # None in a leaf
    absent: int = 0  # the index of one child; the child that has the word follows it


def decision_tree(present: csr_array, positive: Flags, leaf_prior: str = "whole") -> Scorer:
    """Scores are the log odds of a leaf's probability."""
    nodes = grow(present, positive, LEAF_PRIORS[leaf_prior])

    def score(unseen: csr_array) -> Doubles:
        held, scores = unseen.astype(bool).toarray(), np.empty(unseen.shape[0])
        waiting = [(nodes[0], np.arange(len(held)))]
        while waiting:
            node, rows = waiting.pop()
            if node.word is None:
                scores[rows] = node.log_odds
            else:
                has = held[rows, node.word]
                waiting += [(nodes[node.absent], rows[~has]), (nodes[node.absent + 1], rows[has])]
        return scores

    return score


def grow(present: csr_array, positive: Flags, inherited: float) -> list[Node]:
    """Split every leaf on its best word for as long as that raises the posterior."""
    held = present.astype(bool).toarray()
    nodes: list[Node] = []
    leaves = [(np.arange(len(positive)), EQUIVALENT_SAMPLE / 2)]
    while len(nodes) < len(leaves):
        rows, imagined = leaves[len(nodes)]
        yes, no = rows[positive[rows]], rows[~positive[rows]]
        node = Node(float(np.log((len(yes) + imagined) / (len(no) + imagined))))
        gains = split_gains(present[yes], present[no], imagined, inherited)
        if gains.max() > 0:
            node = node._replace(word=int(gains.argmax()), absent=len(leaves))
            has = held[rows, node.word]
            leaves += [(rows[~has], imagined * inherited), (rows[has], imagined * inherited)]
        nodes.append(node)
    return nodes


def split_gains(
    inside: csr_array, outside: csr_array, imagined: float, inherited: float
) -> Doubles:
    """By word: the log of the posterior after a split on it, over the posterior before."""
    all_yes, all_no = inside.shape[0], outside.shape[0]
    yes, no = messages_with(inside), messages_with(outside)
    each = imagined * inherited
    after = _likelihood(yes, no, each) + _likelihood(all_yes - yes, all_no - no, each)
    gains = after - _likelihood(all_yes, all_no, imagined) + np.log(PARAMETER_PRIOR)
    return np.where((yes + no > 0) & (yes + no < all_yes + all_no), gains, -np.inf)


def _likelihood(yes: Longs | int, no: Longs | int, imagined: float) -> Doubles:
    """A leaf's log marginal likelihood, with `imagined` prior examples on each side."""
    return np.asarray(betaln(yes + imagined, no + imagined) - betaln(imagined, imagined))
