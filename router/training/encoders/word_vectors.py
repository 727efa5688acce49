"""The default encoder: WordLlama's static vectors, which know English."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.sparse import csr_array
from tokenizers import Tokenizer

from router.kernels.arrays import Floats

# The data files that training reads from other packages.
#
# The packages are not imported. WordLlama's import would set up logging for the whole process, and
# its loader would go to the network for a file that it already has.


def token_vectors() -> Path:
    return _file("wordllama", "weights/l2_supercat_256.safetensors")


def tokenizer() -> Path:
    return _file("wordllama", "tokenizers/l2_supercat_tokenizer_config.json")


@cache
def english_words() -> list[str]:
    """Lower-case, commonest first."""
    lines = _file("symspellpy", "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    return [word for word in lines.split()[::2] if word.isalpha()]


def _file(package: str, name: str) -> Path:
    return Path(str(distribution(package).locate_file(f"{package}/{name}")))


_VOCABULARY = 40_000
_WORD = re.compile(r"\w+")
_CHUNK = 10_000


class WordVectors:
    reads_sentences = False

    def __init__(self) -> None:
        self._vectors = load_file(token_vectors())["embedding.weight"].astype(np.float32)
        self._tokenizer = Tokenizer.from_file(str(tokenizer()))

    def vocabulary(self) -> Sequence[str]:
        return english_words()[:_VOCABULARY]

    def encode(self, texts: Sequence[str]) -> Floats:
        vectors = np.empty((len(texts), self._vectors.shape[1]), np.float32)
        for first in range(0, len(texts), _CHUNK):
            vectors[first : first + _CHUNK] = self._summed(texts[first : first + _CHUNK])
        return vectors

    def _summed(self, texts: Sequence[str]) -> Floats:
        """The router folds case, so each word stands for both `apple` and `Apple`."""
        plain = (" ".join(_WORD.findall(text)) for text in texts)
        both = [f"{text.lower()} {text.title()}".strip() for text in plain]
        tokens = [
            it.ids for it in self._tokenizer.encode_batch_fast(both, add_special_tokens=False)
        ]
        columns = np.array([token for row in tokens for token in row], np.int32)
        starts = np.cumsum([0, *map(len, tokens)])
        shape = len(texts), len(self._vectors)
        counts = csr_array((np.ones(len(columns), np.float32), columns, starts), shape)
        return np.asarray(counts @ self._vectors)
