"""What the router knows of English: how common each word is, and WordLlama's static vectors."""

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

# Model-written. It leaves out "us", which may be the country, and words such as "down" and "out".
_FUNCTION_WORDS = """
    a about above after again against all also although always am among an and another any anyone
    anything are around as at be because been before being below between both but by can cannot
    could did do does doing during each either else enough even ever every everything few for
    from further had has have having he her here hers herself him himself his how however i if in
    into is it its itself just least less many may me might more most much must my myself neither
    never no nor not nothing now of often on once one only onto or other others our ours
    ourselves over own perhaps rather same shall she should since so some someone something
    still such than that the their theirs them themselves then there therefore these they this
    those though through thus to too toward under until upon very was we were what whatever when
    where whether which while who whom whose why will with within without would yet you your yours
    yourself yourselves re fw fwd
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def packaged_file(package: str, name: str) -> Path:
    """The package is not imported.

    WordLlama's import would set up logging for the whole process, and its loader would go to the
    network for a file that it already has.
    """
    return Path(str(distribution(package).locate_file(f"{package}/{name}")))


@cache
def english_counts() -> dict[str, float]:
    """Lower-case, commonest first."""
    path = packaged_file("symspellpy", "frequency_dictionary_en_82_765.txt")
    lines = map(str.split, path.read_text("utf-8-sig").splitlines())
    return {word: float(count) for word, count in lines if word.isalpha()}


def english_words() -> list[str]:
    return list(english_counts())


_VECTORS = "weights/l2_supercat_256.safetensors"
_TOKENIZER = "tokenizers/l2_supercat_tokenizer_config.json"
_VOCABULARY = 40_000
_WORD = re.compile(r"\w+")
_CHUNK = 10_000


class WordVectors:
    reads_sentences = False  # a text's vector is only the sum of its words', and so costs little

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
