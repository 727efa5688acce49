"""The default encoder: WordLlama's static vectors, which know English."""

import re
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file
from scipy.sparse import csr_array
from tokenizers import Tokenizer

from router.kernels.arrays import Floats
from router.training.encoders.english import english_words, packaged_file

_VECTORS = "weights/l2_supercat_256.safetensors"
_TOKENIZER = "tokenizers/l2_supercat_tokenizer_config.json"
_VOCABULARY = 40_000
_WORD = re.compile(r"\w+")
_CHUNK = 10_000


class WordVectors:
    reads_sentences = False

    def __init__(self) -> None:
        vectors = load_file(packaged_file("wordllama", _VECTORS))
        self._vectors = vectors["embedding.weight"].astype(np.float32)
        self._tokenizer = Tokenizer.from_file(str(packaged_file("wordllama", _TOKENIZER)))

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
