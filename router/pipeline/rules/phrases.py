"""Words and phrases in messages, as the tokenizer reads both."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Hashes
from router.kernels.compiled import called, inlined, kernel
from router.message import Message
from router.model.contents import FIELDS, Characters
from router.pipeline.classify import lexicon
from router.pipeline.classify.scanning import mix, next_word
from router.pipeline.classify.texts import PADDING, Texts, pack
from router.pipeline.classify.tokenizer import Token, before_first, next_token
from router.pipeline.classify.weighting import STANDARD
from router.pipeline.classify.words import WORD, features, words

_NO_WORDS = np.uint64(0x243F6A8885A308D3)  # the key of an empty ending
_STEM = np.uint64(0x13198A2E03707344)  # the same, before a last word that ends in *
_MAX_STEM_BYTES = 256


class _Endings(NamedTuple):
    """The last word of each phrase, its last two, and so on."""

    rows: lexicon.Lexicon
    bits: Bytes  # by row: those of the phrases that the ending is the whole of
    has_stems: bool


class Phrases:
    """One pass over the words, however many phrases there are."""

    def __init__(self, phrases: dict[str, int], characters: Characters) -> None:
        """Each phrase stands for some bits."""
        self._characters = characters
        stemmed = {it: bits for it, bits in phrases.items() if it.rstrip().endswith("*")}
        # Every beginning of a stem is listed, so that a word can be followed a letter at a time.
        phrases = dict.fromkeys(_beginnings(stemmed, characters), 0) | phrases
        found = features(pack([Message("", body=it) for it in phrases]), characters, STANDARD)
        endings: dict[int, int] = {}
        self._longest = 1
        for start, end, (phrase, bits) in zip(
            found.firsts[:-1], found.firsts[1:], phrases.items(), strict=True
        ):
            keys = found.keys[start:end][found.kinds[start:end] == WORD][::-1].copy()
            _chain(keys, _STEM if phrase.rstrip().endswith("*") else _NO_WORDS)
            for length, ending in enumerate(keys.tolist(), 1):
                endings[ending] = endings.get(ending, 0) | (bits if length == len(keys) else 0)
            self._longest = max(self._longest, len(keys))
        self._width = max(phrases.values(), default=0).bit_length() // 8 + 1
        table = b"".join(bits.to_bytes(self._width) for bits in endings.values())
        self._endings = _Endings(
            lexicon.of_keys(np.fromiter(endings, np.uint64), np.arange(len(endings), dtype="i4")),
            np.frombuffer(table, np.uint8).reshape(-1, self._width),
            bool(stemmed),
        )
        self.find(pack([]))  # compiles the kernel

    def find(self, texts: Texts) -> list[int]:
        """For each message, the bits of the phrases that it holds."""
        found = np.zeros((len(texts.bounds) // FIELDS, self._width), np.uint8)
        recent = np.empty(1 << self._longest.bit_length(), np.uint64)
        stem = np.zeros(_MAX_STEM_BYTES + PADDING, np.uint8)
        _find(texts, self._characters, self._endings, recent, stem, found)
        bits = [0] * len(found)
        for index in np.flatnonzero(found.any(axis=1)).tolist():
            bits[index] = int.from_bytes(found[index].data)
        return bits


def _beginnings(stemmed: Iterable[str], characters: Characters) -> Iterator[str]:
    for phrase in stemmed:
        for stem in words(Message("", body=phrase), characters)[-1:]:
            yield from (f"{stem[:end]}*" for end in range(1, len(stem)))


@kernel
def _chain(keys: Hashes, ending: np.uint64) -> None:
    """From the keys of a phrase's words, last first, to the keys of its endings."""
    for at in range(len(keys)):
        keys[at] = ending = mix(ending, keys[at])


@kernel
def _find(
    texts: Texts,
    characters: Characters,
    endings: _Endings,
    recent: Hashes,
    stem: Bytes,
    found: Bytes,
) -> None:
    """`recent` is a ring of the last words' keys, whose length is a power of two."""
    for message in range(len(found)):
        token = next_token(texts, message, characters, before_first(texts, message))
        while token.field < FIELDS:
            recent[token.ordinal & len(recent) - 1] = token.key
            _note_endings(mix(_NO_WORDS, token.key), token.ordinal, endings, recent, found[message])
            if endings.has_stems:
                _note_stems(texts.data, token, characters, endings, recent, stem, found[message])
            token = next_token(texts, message, characters, token)


@inlined
def _note_endings(
    ending: np.uint64, ordinal: int, endings: _Endings, recent: Hashes, found: Bytes
) -> bool:
    """Goes back from a last word for as long as some phrase ends so. False if none does."""
    ring = len(recent) - 1
    for back in range(min(ordinal, ring) + 1):
        row = lexicon.row_of(endings.rows, ending)
        if row == lexicon.UNKNOWN:
            return back > 0
        for byte in range(len(found)):
            found[byte] |= endings.bits[row, byte]
        ending = mix(ending, recent[(ordinal - back - 1) & ring])
    return True


@called
def _note_stems(
    data: Bytes,
    token: Token,
    characters: Characters,
    endings: _Endings,
    recent: Hashes,
    stem: Bytes,
    found: Bytes,
) -> None:
    """Tries ever longer beginnings of a word, copied to `stem`, until no phrase has one."""
    for size in range(1, min(token.stop - token.start, _MAX_STEM_BYTES) + 1):
        stem[size - 1], stem[size] = data[token.start + size - 1], 0
        if data[token.start + size] & 0xC0 != 0x80:  # a character ends here
            ending = mix(_STEM, next_word(stem, 0, size, characters).key)
            if not _note_endings(ending, token.ordinal, endings, recent, found):
                return
