"""Finds the next word in UTF-8, and makes a 64-bit key of its folded spelling.

A short ASCII word is found in one step, and all else a character at a time. Both give a word the
same key: ASCII letters are mixed into it in blocks of eight, and others one by one.
"""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import (
    BLOCK,
    ascii_letters,
    bytes_below,
    eight_bytes,
    first_bit,
    likely,
)
from router.kernels.utf8 import code_point
from router.model.contents import CODE_POINTS, Characters
from router.pipeline.classify.characters import (
    EXPANDS,
    INVISIBLE,
    KIND,
    LETTER,
    MARK,
    SEPARATOR,
    UNSPACED,
    VALUE_SHIFT,
)

NO_KEY = np.uint64(0)
_SEED = np.uint64(0xCBF29CE484222325)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NOT_ASCII = np.uint64(1 << 63)
_SPACE = 32
_LOWER_CASE = np.uint64(0x2020202020202020)
_SHORT = 16  # letters, which make two blocks
# By a short word's length, the bits that it takes of its first block, and of its second.
_TAKEN = np.array([divmod(256**size - 1, 2**64)[::-1] for size in range(_SHORT)], np.uint64)


class Span(NamedTuple):
    start: int  # at or past the end, when there is no more
    stop: int
    key: np.uint64
    unspaced: bool


class _Hashing(NamedTuple):
    key: np.uint64
    block: np.uint64  # ASCII letters that are not yet mixed in
    size: int


@inlined
def short_word(data: Bytes, at: int, end: int) -> Span:
    """The next word if it is near, short and ASCII, as most are. If not, it starts at `end`.

    A separator follows every field, and padding the last, so a block never leaves `data`.
    """
    letters, wide = ascii_letters(data, at), bytes_below(data, at, 0)
    start = first_bit(letters | 1 << BLOCK)
    size = first_bit(~(letters >> start))
    if likely((size < _SHORT) & (start + size < min(first_bit(wide), BLOCK))):
        first = (eight_bytes(data, at + start) | _LOWER_CASE) & _TAKEN[size, 0]
        second = (eight_bytes(data, at + start + 8) | _LOWER_CASE) & _TAKEN[size, 1]
        key = mix(_SEED, first)
        return Span(at + start, at + start + size, mix(key, second) if size >= 8 else key, False)
    return Span(end, end, NO_KEY, False)


@inlined
def next_word(data: Bytes, at: int, end: int, characters: Characters) -> Span:
    while at < end:
        skipped = min(first_bit(ascii_letters(data, at) | bytes_below(data, at, 0)), BLOCK)
        at += skipped
        if skipped < BLOCK:
            break
    if at >= end:
        return Span(end, end, NO_KEY, False)
    word = short_word(data, at, end)
    return word if word.start < end else _any_word(data, at, end, characters)


@called
def next_tag(data: Bytes, at: int, end: int) -> Span:
    while at < end and data[at] <= _SPACE:
        at += 1
    start, key = at, _SEED
    while at < end and data[at] > _SPACE:
        key, at = mix(key, np.uint64(data[at])), at + 1
    return Span(start, at, key, False)


@inlined
def mix(key: np.uint64, value: np.uint64) -> np.uint64:
    product = (key ^ value) * _MULTIPLIER
    return product ^ product >> np.uint64(32)


@called
def _any_word(data: Bytes, at: int, end: int, characters: Characters) -> Span:
    while True:
        if at >= end:
            return Span(end, end, NO_KEY, False)
        entry, after = character_at(data, at, characters)
        if entry & KIND == LETTER or entry & KIND == UNSPACED:
            break
        at = after
    start, unspaced = at, entry & KIND == UNSPACED
    hashing, at = _fold_in(_Hashing(_SEED, NO_KEY, 0), entry, characters), after
    while at < end:
        entry, after = character_at(data, at, characters)
        kind = entry & KIND
        if (kind == LETTER and not unspaced) or kind == MARK:
            hashing = _fold_in(hashing, entry, characters)
        elif kind != INVISIBLE:
            break
        at = after
    return Span(start, at, mix(hashing.key, hashing.block), unspaced)


@inlined
def character_at(data: Bytes, at: int, characters: Characters) -> tuple[int, int]:
    """The table's entry for the character at `at`, and where the next starts."""
    if data[at] < 0x80:
        return int(characters.table[data[at]]), at + 1
    point, after = code_point(data, at)
    if point < CODE_POINTS:
        return int(characters.table[point]), after
    return INVISIBLE if point >> 12 == 0xE0 else SEPARATOR, after  # tags and selectors


@inlined
def _fold_in(hashing: _Hashing, entry: int, characters: Characters) -> _Hashing:
    value = entry >> VALUE_SHIFT
    if not entry & EXPANDS:
        return _add(hashing, np.uint64(value))
    while value < len(characters.expansions) and characters.expansions[value]:
        hashing, value = _add(hashing, np.uint64(characters.expansions[value])), value + 1
    return hashing


@inlined
def _add(hashing: _Hashing, point: np.uint64) -> _Hashing:
    key, block, size = hashing
    if point >= 0x80:
        return _Hashing(mix(mix(key, block) if size else key, point | _NOT_ASCII), NO_KEY, 0)
    block |= point << np.uint64(8 * size)
    return _Hashing(key, block, size + 1) if size < 7 else _Hashing(mix(key, block), NO_KEY, 0)
