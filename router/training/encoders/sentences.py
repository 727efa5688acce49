"""`--encoder`: any model that sentence-transformers can load."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from router.errors import RouterError
from router.kernels.arrays import Floats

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
