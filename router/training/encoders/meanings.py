"""How much a word, or a message, has to do with a description."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Floats
from router.training.encoders.base import Encoder
from router.training.encoders.english import english_words

_SHARPNESS = 1.5  # a few close words say more than many that are faintly related
_MOST_WORDS = 120_000
_MOST_WORDS_BY_SENTENCE = 25_000
_DECOYS = slice(1000, 9000, 125)  # of the English words: common enough, and on any subject


class Descriptions(NamedTuple):
    """Unit vectors."""

    topics: Floats  # zero for a topic with no description
    decoys: Floats  # of arbitrary words, which show what a match by chance looks like


def described(encoder: Encoder, topics: Sequence[str], texts: Mapping[str, str]) -> Descriptions:
    vectors = unit(encoder.encode([texts.get(topic, "") for topic in topics]))
    vectors[[topic not in texts for topic in topics]] = 0
    return Descriptions(vectors, unit(encoder.encode(english_words()[_DECOYS])))


def affinity(vectors: Floats, descriptions: Floats) -> Floats:
    """Vectors x descriptions: a power of the cosine, or 0, times the vector's length."""
    lengths = lengths_of(vectors)[:, None]
    cosines = np.maximum(vectors @ descriptions.T, 0) / np.maximum(lengths, 1e-9)
    return np.asarray(cosines**_SHARPNESS * lengths, np.float32)


def word_vectors(encoder: Encoder, words: Sequence[str]) -> Floats:
    """Of as many of the first words as time allows. A tag such as `to:a@b.org` has no meaning."""
    most = _MOST_WORDS_BY_SENTENCE if encoder.reads_sentences else _MOST_WORDS
    vectors = encoder.encode(words[:most])
    vectors[[":" in word for word in words[:most]]] = 0
    return vectors


def lengths_of(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(lengths_of(vectors), 1e-9)[:, None], np.float32)
