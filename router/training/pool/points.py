"""Chooses the messages that become points, and encodes them."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Floats, Longs
from router.message import Message
from router.training.encoders.base import Encoder
from router.training.pool.space import MOST_POINTS, frequencies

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
