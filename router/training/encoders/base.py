"""What training asks of an encoder, and how one is chosen."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from router.kernels.arrays import Floats


class Encoder(Protocol):
    @property
    def reads_sentences(self) -> bool:
        """False when a text's vector is only the sum of its words', and so costs little."""

    def vocabulary(self) -> Sequence[str]:
        """The words that a model should know even if no message has them, commonest first."""

    def encode(self, texts: Sequence[str]) -> Floats:
        """One row a text. The longer a word's vector, the more the word says."""


@lru_cache(maxsize=2)
def load_encoder(name: str | None) -> Encoder:
    """`name` is a Hugging Face name or a folder. None gives the word vectors of a plain install."""
    if name is None:
        from router.training.encoders.word_vectors import WordVectors

        return WordVectors()
    from router.training.encoders.sentences import SentenceEncoder

    return SentenceEncoder(name)
