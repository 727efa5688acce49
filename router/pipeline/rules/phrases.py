"""Words and phrases in messages, as the tokenizer reads both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Hashes
from router.kernels.compiled import kernel
from router.message import Message
from router.model.contents import FIELDS, Characters
from router.pipeline.classify import lexicon
from router.pipeline.classify.scanning import mix
from router.pipeline.classify.texts import Texts, pack
from router.pipeline.classify.tokenizer import before_first, next_token
from router.pipeline.classify.weighting import STANDARD
from router.pipeline.classify.words import WORD, features

_NO_WORDS = np.uint64(0x243F6A8885A308D3)  # the key of an empty ending


class _Endings(NamedTuple):
    """The last word of each phrase, its last two, and so on."""

    rows: lexicon.Lexicon
    bits: Bytes  # by row: those of the phrases that the ending is the whole of


class Phrases:
    """One pass over the words, however many phrases there are."""

    def __init__(self, phrases: dict[str, int], characters: Characters) -> None:
        """Each phrase stands for some bits."""
        self._characters = characters
        found = features(pack([Message("", body=it) for it in phrases]), characters, STANDARD)
        endings: dict[int, int] = {}
        self._longest = 1
        for start, end, bits in zip(
            found.firsts[:-1], found.firsts[1:], phrases.values(), strict=True
        ):
            keys = found.keys[start:end][found.kinds[start:end] == WORD][::-1].copy()
            _chain(keys)
            for length, ending in enumerate(keys.tolist(), 1):
                endings[ending] = endings.get(ending, 0) | (bits if length == len(keys) else 0)
            self._longest = max(self._longest, len(keys))
        self._width = max(phrases.values(), default=0).bit_length() // 8 + 1
        table = b"".join(bits.to_bytes(self._width) for bits in endings.values())
        self._endings = _Endings(
            lexicon.of_keys(np.fromiter(endings, np.uint64), np.arange(len(endings), dtype="i4")),
            np.frombuffer(table, np.uint8).reshape(-1, self._width),
        )
        self.find([])  # compiles the kernel

    def find(self, messages: Sequence[Message]) -> list[int]:
        """For each message, the bits of the phrases that it holds."""
        found = np.zeros((len(messages), self._width), np.uint8)
        recent = np.empty(1 << self._longest.bit_length(), np.uint64)
        _find(pack(messages), self._characters, self._endings, recent, found)
        bits = [0] * len(messages)
        for index in found.any(axis=1).nonzero()[0].tolist():
            bits[index] = int.from_bytes(found[index].data)
        return bits


@kernel
def _chain(keys: Hashes) -> None:
    """From the keys of a phrase's words, last first, to the keys of its endings."""
    ending = _NO_WORDS
    for at in range(len(keys)):
        keys[at] = ending = mix(ending, keys[at])


@kernel
def _find(
    texts: Texts, characters: Characters, endings: _Endings, recent: Hashes, found: Bytes
) -> None:
    """`recent` is a ring of the last words' keys, whose length is a power of two."""
    ring = len(recent) - 1
    for message in range(len(found)):
        token = next_token(texts, message, characters, before_first(texts, message))
        while token.field < FIELDS:
            recent[token.ordinal & ring] = token.key
            ending = _NO_WORDS
            for back in range(min(token.ordinal, ring) + 1):
                ending = mix(ending, recent[(token.ordinal - back) & ring])
                row = lexicon.row_of(endings.rows, ending)
                if row == lexicon.UNKNOWN:
                    break
                for byte in range(found.shape[1]):
                    found[message, byte] |= endings.bits[row, byte]
            token = next_token(texts, message, characters, token)
