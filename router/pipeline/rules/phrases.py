"""Words and phrases in messages, as the tokenizer reads both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Hashes, Longs
from router.message import Message
from router.model.contents import FIELDS, Characters
from router.pipeline.classify.texts import pack
from router.pipeline.classify.weighting import STANDARD
from router.pipeline.classify.words import WORD, features

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_CHARACTERS = 1 << 19  # listing the words takes many times the text's memory


class _Level(NamedTuple):
    """The phrases' openings of one length."""

    openings: Hashes  # sorted
    bits: list[int]  # for each opening, those of the phrases that end with it


class Phrases:
    """One pass over a batch for each word of the longest phrase, however many phrases there are."""

    def __init__(self, phrases: dict[str, int], characters: Characters) -> None:
        """Each phrase stands for some bits."""
        self._characters = characters
        keys, passages = self._words([Message("", body=phrase) for phrase in phrases])
        bounds = np.searchsorted(passages // FIELDS, range(len(phrases) + 1))
        starts, lengths = bounds[:-1], np.diff(bounds)
        all_bits = list(phrases.values())
        self._levels: list[_Level] = []
        hashes = np.zeros(len(phrases), np.uint64)
        for depth in range(lengths.max(initial=0)):
            longer = lengths > depth
            hashes[longer] = _extended(hashes[longer], keys[starts[longer] + depth])
            openings = np.unique(hashes[longer])
            bits = [0] * len(openings)
            for ending in np.flatnonzero(lengths == depth + 1):
                bits[np.searchsorted(openings, hashes[ending])] |= all_bits[ending]
            self._levels.append(_Level(openings, bits))

    def find(self, messages: Sequence[Message]) -> list[int]:
        """For each message, the bits of the phrases that it holds."""
        return [bits for chunk in _chunks(messages) for bits in self._find(chunk)]

    def _find(self, messages: Sequence[Message]) -> list[int]:
        found = [0] * len(messages)
        keys, passages = self._words(messages)
        at, hashes = np.arange(len(keys)), np.zeros(len(keys), np.uint64)
        for openings, bits in self._levels:
            hashes = _extended(hashes, keys[at])
            places = np.searchsorted(openings[:-1], hashes)
            met = openings[places] == hashes
            at, hashes = at[met], hashes[met]
            for pair in np.unique(passages[at] // FIELDS * len(bits) + places[met]).tolist():
                message, place = divmod(pair, len(bits))
                found[message] |= bits[place]
            goes_on = passages.take(at + 1, mode="wrap") == passages[at]
            goes_on &= at + 1 < len(keys)
            at, hashes = at[goes_on] + 1, hashes[goes_on]
        return found

    def _words(self, messages: Sequence[Message]) -> tuple[Hashes, Longs]:
        """Each word's key, and a number for the message and field that it stands in."""
        found = features(pack(messages), self._characters, STANDARD)
        passages = np.repeat(np.arange(len(messages)) * FIELDS, np.diff(found.firsts))
        words = found.kinds == WORD
        return found.keys[words], (passages + found.fields)[words]


def _extended(hashes: Hashes, keys: Hashes) -> Hashes:
    return (hashes ^ hashes >> np.uint64(29)) * _MULTIPLIER + keys


def _chunks(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    first = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message.title) + len(message.body)
        if size >= _CHUNK_CHARACTERS or end == len(messages):
            yield messages[first:end]
            first, size = end, 0
