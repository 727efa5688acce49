"""Weights that the SVM starts from, by what words mean. They reach words that no example has."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.model.contents import Weighting
from router.training.encoders.base import Descriptions, affinity, lengths_of

_DESCRIPTION_SCALE = 11.0
_HALF_FADED = 100  # with this many messages of a topic, its description counts half
_EXAMPLES_SCALE = 0.6  # what the vectors add to the score of a topic's average example
_BOOST = 3.0
_EVENING = 0.5  # 1 would give every description the same reach, 0 leave it as it is
_HALF_KNOWN = 500  # with this many messages, their counts of words are half believed
_SHRINKAGE = 3.0  # times the mean variance


class WordPrior(NamedTuple):
    vectors: Floats  # of the first rows
    descriptions: Descriptions
    from_examples: bool  # also learn which meanings the examples have
    examples: Sequence[int]  # by topic

    def term_weights(self, learned: Floats, rare: float, messages: int) -> Floats:
        """Give weights to unseen words too. `rare` is that of a word that was seen once.

        A few messages cannot show which words are common, but those have short vectors.
        """
        rows, lengths = len(self.vectors), lengths_of(self.vectors)
        terms = learned.copy()
        terms[:rows][(terms[:rows] == 0) & (lengths > 0)] = rare
        doubt = _HALF_KNOWN / (_HALF_KNOWN + messages)
        terms[:rows] *= np.where(lengths > 0, np.minimum(lengths / _usual(lengths), 1), 1) ** doubt
        return terms

    def weights(self, texts: csr_array, labels: Flags, weighting: Weighting, first: int) -> Floats:
        """Rows x topics, for the topics from `first` on. `texts` are the SVM's inputs."""
        rows, terms = len(self.vectors), weighting.terms
        # A vector's length already says how much its word counts, so the term weight is undone.
        usual = np.sqrt(weighting.unknown) / _usual(lengths_of(self.vectors))
        scale = (usual / np.where(terms > 0, terms, np.inf)[:rows, None]).astype(np.float32)
        weights = np.zeros((len(terms), labels.shape[1]), np.float32)
        topics = self.descriptions.topics[first : first + labels.shape[1]]
        if len(described := np.flatnonzero(topics.any(1))):
            chance = affinity(self.vectors, self.descriptions.decoys).mean(1, keepdims=True)
            fading = _fading(labels[:, described].sum(0))
            excess = affinity(self.vectors, topics[described]) - chance
            # Some descriptions are near to far more words than others, and would take every text.
            reach = np.maximum(lengths_of(excess.T) / np.linalg.norm(chance), 1e-9) ** _EVENING
            weights[:rows, described] = _DESCRIPTION_SCALE * fading / reach * excess * scale
        if self.from_examples:
            # Scaling the vectors themselves would copy them all.
            points = texts[:, :rows].multiply(scale.T).tocsr() @ self.vectors
            weights[:rows] += scale * (self.vectors @ _directions(points, labels))
        return weights

    def boosts(self, labels: Flags, first: int) -> Floats:
        """What each topic's fitted weights are multiplied by.

        Where a described topic has few messages and the others have many examples, those all count
        against it, and press its scores down.
        """
        boosts, examples = np.ones(labels.shape[1], np.float32), np.array(self.examples)
        if examples.any():
            topics = self.descriptions.topics[first : first + labels.shape[1]]
            described = np.flatnonzero(topics.any(1))
            usual = np.average(_fading(examples), weights=examples)
            boosts[described] += _BOOST * np.maximum(
                _fading(labels[:, described].sum(0)) - usual, 0
            )
        return boosts


def _fading(messages: Longs) -> Doubles:
    return _HALF_FADED / (_HALF_FADED + messages)


def _directions(points: Floats, labels: Flags) -> Floats:
    """Ridge regression, scaled so that a small topic gets as much as a large one."""
    moments = points.T @ points / len(points)
    ridge = _SHRINKAGE * np.trace(moments) / len(moments) + 1e-9
    centres = points.T @ (labels / np.maximum(labels.sum(0), 1)).astype(np.float32)
    directions = solve(moments + ridge * np.eye(len(moments)), centres, assume_a="pos")
    reach = np.maximum((directions * centres).sum(0), 1e-9)
    return np.asarray(_EXAMPLES_SCALE * directions / reach, np.float32)


def _usual(lengths: Floats) -> float:
    return float(np.median(lengths[lengths > 0]))
