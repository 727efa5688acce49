"""Encoders, and how much they find a word or a message to have to do with a description."""

import re
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from router.errors import RouterError
from router.kernels.arrays import Floats
from router.training.encoders.english import FUNCTION_WORDS, WordVectors, english_words

_MOST_TOKENS = 96  # a message's opening says most, and the cost grows with every token
_VOCABULARY = 20_000
_BACKGROUND_WORDS = 200


class SentenceEncoder:
    reads_sentences = True

    def __init__(self, name: str) -> None:
        self._model = _load(name)
        self._model.max_seq_length = min(self._model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS)
        self._encoded: dict[str, Floats] = {}  # `router learn` asks for the same texts again

    def vocabulary(self) -> Sequence[str]:
        """A tokenizer numbers its pieces roughly from the commonest down."""
        pieces = self._model.tokenizer.get_vocab()
        spelled = (piece.lstrip("▁Ġ").lower() for piece in sorted(pieces, key=pieces.get))
        words = dict.fromkeys(word for word in spelled if word.isalpha() and len(word) > 1)
        return list(words)[:_VOCABULARY]

    def encode(self, texts: Sequence[str]) -> Floats:
        """Less the mean of common words, because such models give all texts a shared direction."""
        common = self._vectors(self.vocabulary()[:_BACKGROUND_WORDS])
        return np.asarray(self._vectors([*texts, ""])[:-1] - common.mean(0))

    def _vectors(self, texts: Sequence[str]) -> Floats:
        if new := [text for text in dict.fromkeys(texts) if text not in self._encoded]:
            vectors = self._model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            self._encoded.update(zip(new, vectors, strict=True))
        return np.array([self._encoded[text] for text in texts], np.float32)


# Each gives one row a text. The longer a word's vector, the more the word says. Its `vocabulary` is
# the words that a model should know even if no message has them, commonest first.
Encoder = WordVectors | SentenceEncoder


@lru_cache(maxsize=2)
def load_encoder(name: str | None) -> Encoder:
    """`name` is a Hugging Face name or a folder. None gives the word vectors of a plain install."""
    return WordVectors() if name is None else SentenceEncoder(name)


def _load(name: str) -> Any:
    if name.startswith(("/", ".")) and not Path(name).is_dir():
        raise RouterError(f"--encoder {name}: there is no such folder")
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise RouterError(
            "--encoder needs the extra named encoders: pip install 'skim-router[encoders]'"
        ) from None
    print(f"Loading the encoder {name}", file=sys.stderr)
    try:
        return SentenceTransformer(name, device="cpu")
    except Exception as error:  # the hub, its HTTP client and PyTorch each have their own errors
        cause = str(error).strip().split("\n")[0] or type(error).__name__
        raise RouterError(
            f"cannot load the encoder {name}: {cause}\n"
            "A name needs the network the first time. Offline, give a folder that holds the model"
        ) from error


_SHARPNESS = 1.5  # a few close words say more than many that are faintly related
_MOST_WORDS = 120_000
_MOST_WORDS_BY_SENTENCE = 25_000
_DECOYS = slice(1000, 9000, 125)  # of the English words: common enough, and on any subject
NO_SUBJECT = FUNCTION_WORDS | {"news", "stories", "articles", "mentions"}
_BETWEEN_PHRASES = re.compile(r"[,;:\u3001\uff0c\uff1b]|\.\s|\b(?:and|or)\b")


class Descriptions(NamedTuple):
    """Unit vectors."""

    topics: Floats  # zero for a topic with no description
    decoys: Floats  # of arbitrary words, which show what a match by chance looks like


def described(encoder: Encoder, topics: Sequence[str], texts: Mapping[str, str]) -> Descriptions:
    vectors = unit(encoder.encode([texts.get(topic, "") for topic in topics]))
    vectors[[topic not in texts for topic in topics]] = 0
    return Descriptions(vectors, unit(encoder.encode(english_words()[_DECOYS])))


def phrases_of(description: str) -> list[str]:
    """The subjects that it lists. "News about gold or tin" has gold and tin."""
    parts = (part.split() for part in _BETWEEN_PHRASES.split(description))
    return [" ".join(it for it in part if it.lower() not in NO_SUBJECT) for part in parts]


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
