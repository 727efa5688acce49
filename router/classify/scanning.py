"""Finds the next word in UTF-8, and makes a 64-bit key of its folded spelling.

ASCII is read eight bytes at a time, and all else a character at a time. Both give a word the
same key: ASCII letters are mixed into it in blocks of eight, and others one by one.
"""

from typing import NamedTuple

import numpy as np

from router.arrays import Bytes
from router.classify.characters import (
    EXPANDS,
    INVISIBLE,
    KIND,
    LETTER,
    MARK,
    SEPARATOR,
    UNSPACED,
    VALUE_SHIFT,
)
from router.classify.instructions import eight_bytes, first_marked
from router.compiled import called, inlined
from router.modelfile.model import CODE_POINTS, Characters

NO_KEY = np.uint64(0)
_SEED = np.uint64(0xCBF29CE484222325)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NOT_ASCII = np.uint64(1 << 63)
_SPACE = 32


def _each_byte(value: int) -> np.uint64:
    return np.uint64(value * 0x0101010101010101)


_TOP, _LOWER_CASE = _each_byte(0x80), _each_byte(0x20)
# Adding one of these sets the top bit of each byte that is at least that character.
_FROM_A, _PAST_Z, _FROM_0, _PAST_9 = (_each_byte(0x80 - ord(first)) for first in "a{0:")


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
def next_word(data: Bytes, at: int, end: int, characters: Characters) -> Span:
    """A separator follows every field, and padding the last, so a block never leaves `data`."""
    skipped = 8
    while skipped == 8 and at < end:
        block = eight_bytes(data, at)
        skipped = first_marked(_letters(block) | block & _TOP)
        at += skipped
    if at >= end:
        return Span(end, end, NO_KEY, False)
    stop, key, size = at, _SEED, 8
    while size == 8:
        block = eight_bytes(data, stop)
        others = _letters(block) ^ _TOP
        size = first_marked(others)
        before_others = ((others & -others) >> np.uint64(7)) - np.uint64(1)
        key, stop = mix(key, (block | _LOWER_CASE) & before_others), stop + size
    if data[np.uint64(stop)] >= 0x80:  # unsigned, or Numba would allow for a negative index
        return _any_word(data, at, end, characters)
    return Span(at, stop, key, False)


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


@inlined
def _letters(block: np.uint64) -> np.uint64:
    """The top bit of each byte that is an ASCII letter or digit."""
    ascii = block & ~_TOP
    lower = ascii | _LOWER_CASE
    letters = (lower + _FROM_A) & ~(lower + _PAST_Z) | (ascii + _FROM_0) & ~(ascii + _PAST_9)
    return letters & ~block & _TOP


@called
def _any_word(data: Bytes, at: int, end: int, characters: Characters) -> Span:
    while True:
        if at >= end:
            return Span(end, end, NO_KEY, False)
        entry, after = _character(data, at, characters)
        if entry & KIND == LETTER or entry & KIND == UNSPACED:
            break
        at = after
    start, unspaced = at, entry & KIND == UNSPACED
    hashing, at = _fold_in(_Hashing(_SEED, NO_KEY, 0), entry, characters), after
    while at < end:
        entry, after = _character(data, at, characters)
        kind = entry & KIND
        if (kind == LETTER and not unspaced) or kind == MARK:
            hashing = _fold_in(hashing, entry, characters)
        elif kind != INVISIBLE:
            break
        at = after
    return Span(start, at, mix(hashing.key, hashing.block), unspaced)


@inlined
def _character(data: Bytes, at: int, characters: Characters) -> tuple[int, int]:
    """The table's entry for the character at `at`, and where the next starts. UTF-8 is valid."""
    point = int(data[at])
    if point < 0x80:
        return int(characters.table[point]), at + 1
    size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0x7F >> size
    for following in range(at + 1, at + size):
        point = point << 6 | data[following] & 0x3F
    if point < CODE_POINTS:
        return int(characters.table[point]), at + size
    return INVISIBLE if point >> 12 == 0xE0 else SEPARATOR, at + size  # tags and selectors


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
