"""Messages as points, near each other when they use the same words or words of like meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array, diags_array
from sklearn.utils.extmath import randomized_svd

from router.kernels.arrays import Floats, Longs
from router.message import Message
from router.pipeline.classify.words import STANDARD
from router.training.encoders.base import Encoder, unit
from router.training.train import corpus

MOST_POINTS = 15_000  # finding neighbours takes time in the square of this
_DIMENSIONS = 150
_MESSAGES_A_DIMENSION = 8
_NEIGHBOURS = 15
_ROWS_AT_ONCE = 1000
_CLUSTER_ROUNDS = 15
_SHRINKAGE = 0.7  # times the mean variance


def tf_idf(counts: csr_array) -> tuple[csr_array, Longs]:
    """Unit rows over the words that two or more messages share, and which words those are."""
    messages = np.bincount(counts.indices, minlength=counts.shape[1])
    shared = np.flatnonzero(messages > 1)
    idf = (np.log((1 + counts.shape[0]) / (1 + messages[shared])) + 1).astype(np.float32)
    return corpus.vectors(counts[:, shared], STANDARD._replace(terms=idf)), shared


def frequencies(counts: csr_array, columns: int) -> csr_array:
    """Each message's damped counts of the first `columns` words."""
    even = STANDARD._replace(terms=np.ones(columns, np.float32), normalised=False)
    return corpus.vectors(counts[:, :columns], even)


@dataclass(eq=False)
class Space:
    words: csr_array
    points: Floats
    has_styles: bool = False  # the examples and the pool are written differently

    @classmethod
    def of(cls, words: csr_array, meanings: Floats) -> "Space":
        """Half of a point is latent semantic analysis of its words, and half is the encoder's."""
        return cls(words, unit(np.hstack([_centred(_latent(words)), _centred(meanings)])))

    def smoothed(self, scores: Floats, share: float = 0.6, steps: int = 3) -> Floats:
        """Each step takes `share` of a message's scores from its neighbours."""
        result = scores
        for _ in range(steps):
            result = (1 - share) * scores + share * (self._neighbours @ result)
        return result

    def regressed(self, targets: Floats) -> Floats:
        """Each column as ridge regression on the points gives it back, smoothed."""
        weights = self._inverse @ (csr_array(targets.T) @ self.points).T
        return self.smoothed(self.points @ weights + targets.mean(0))

    @cached_property
    def _inverse(self) -> Floats:
        moments, identity = self.points.T @ self.points, np.eye(self.points.shape[1])
        ridge = _SHRINKAGE * np.trace(moments) / len(moments) + 1e-9
        return np.asarray(solve(moments + ridge * identity, identity), np.float32)

    @cached_property
    def groups(self) -> Longs:
        return clusters(self.points, max(round(0.6 * len(self.points) ** 0.5), 1))

    @cached_property
    def to_groups(self) -> Floats:
        """Points x groups: the cosine with each one's centre."""
        return np.asarray(self.points @ unit(means(self.points, self.groups)).T)

    def modularity(self, groups: Longs) -> float:
        """The share of links to neighbours that stay inside a group, less what chance gives."""
        links = self._neighbours.tocoo()
        inside = links.data[groups[links.row] == groups[links.col]].sum() / len(groups)
        return float(inside - ((np.bincount(groups) / len(groups)) ** 2).sum())

    @cached_property
    def _neighbours(self) -> csr_array:
        """Rows add up to 1. In a small pool, distant neighbours would be of other topics."""
        size = len(self.points)
        count = min(_NEIGHBOURS, round(size**0.5 / 3), size - 1) + 1  # with the message itself
        nearest = np.empty((size, count), np.int32)
        for first in range(0, size, _ROWS_AT_ONCE):
            cosines = self.points[first : first + _ROWS_AT_ONCE] @ self.points.T
            nearest[first : first + _ROWS_AT_ONCE] = np.argpartition(cosines, -count)[:, -count:]
        starts = np.arange(size + 1) * count
        links = csr_array((np.ones(nearest.size, np.float32), nearest.ravel(), starts), (size,) * 2)
        links = links + links.T
        return csr_array(diags_array(1 / links.sum(1)) @ links)


def clusters(points: Floats, count: int, seed: int = 0) -> Longs:
    """Spherical k-means. Clusters are numbered from 0 with no gap, and may be fewer than asked."""
    from sklearn.cluster import kmeans_plusplus

    centres, _ = kmeans_plusplus(points, min(count, len(points)), random_state=seed)
    for _ in range(_CLUSTER_ROUNDS):
        _, members = np.unique((points @ centres.T).argmax(1), return_inverse=True)
        centres = unit(means(points, members))
    return members


def means(values: Floats, groups: Longs) -> Floats:
    """One row for each group, up to the highest."""
    shares = (1 / np.bincount(groups)[groups]).astype(np.float32)
    return np.asarray(csr_array((shares, (groups, np.arange(len(groups))))) @ values)


def _latent(words: csr_array) -> Floats:
    dimensions = min(_DIMENSIONS, words.shape[0] // _MESSAGES_A_DIMENSION, words.shape[1])
    if dimensions < 2:
        return np.zeros((words.shape[0], 0), np.float32)
    vectors, values, _ = randomized_svd(words, dimensions, n_iter=3, random_state=0)
    return np.asarray(vectors * np.sqrt(values), np.float32)


def _centred(vectors: Floats) -> Floats:
    vectors = unit(vectors)
    return unit(vectors - vectors.mean(0))


_OPENING_WORDS = 64
_MOST_ENCODED_WORDS = 200_000  # a few minutes of a sentence encoder
_ADDRESS = re.compile(r"\S*(?:@|://)\S*|[^\w\s]{3,}|>")


def sample(counts: csr_array, candidates: Longs, encoder: Encoder) -> Longs:
    """As many of the candidates as time allows, drawn at random and in their own order."""
    drawn = np.random.RandomState(0).permutation(candidates)[:MOST_POINTS]
    if encoder.reads_sentences:
        words = np.minimum(np.diff(counts.indptr)[drawn], _OPENING_WORDS)
        drawn = drawn[np.cumsum(words) <= _MOST_ENCODED_WORDS]
    return np.sort(drawn)


def message_vectors(
    messages: Sequence[Message], counts: csr_array, word_vectors: Floats, encoder: Encoder
) -> Floats:
    if encoder.reads_sentences:
        return encoder.encode([_opening(message) for message in messages])
    return np.asarray(frequencies(counts, len(word_vectors)) @ word_vectors)


def _opening(message: Message) -> str:
    """Addresses, links and ruled lines would use up the tokens that an encoder reads."""
    text = f"{message.title[:300]} {message.body[:1500]}"
    return " ".join(_ADDRESS.sub(" ", text).split()[:_OPENING_WORDS])
