"""One word at a time, from UTF-8 to a 64-bit key. A change here needs a new tokenizer version."""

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
from router.classify.texts import ORIGIN_TAGS, RECIPIENT_TAGS, TITLE, Texts
from router.compiled import inlined
from router.modelfile.model import CODE_POINTS, FIELDS, Characters, Weighting

NO_KEY = np.uint64(0)
_SEED = np.uint64(0xCBF29CE484222325)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPACE = 32


class Token(NamedTuple):
    """A word or a tag, and also the place from which reading goes on."""

    field: int  # FIELDS once the message has ended
    place: int  # how many tokens of the field came before it
    start: int
    stop: int
    key: np.uint64
    pair: np.uint64  # in a script without spaces, the key of the last two words together
    unspaced: bool


@inlined
def before_first(texts: Texts, message: int) -> Token:
    start = texts.bounds[message * FIELDS]
    return Token(0, -1, start, start, NO_KEY, NO_KEY, False)


@inlined
def next_token(texts: Texts, message: int, characters: Characters, last: Token) -> Token:
    field, place, at = last.field, last.place + 1, last.stop
    while field < FIELDS:
        end = texts.bounds[message * FIELDS + field + 1]
        if is_word(field):
            start, stop, key, unspaced = _word(texts.data, at, end, characters)
        else:
            start, stop, key, unspaced = _tag(texts.data, at, end)
        if start < end:
            adjoins = unspaced and last.unspaced and place > 0 and start == last.stop
            pair = _mix(_mix(last.key, _SPACE), key) if adjoins else NO_KEY
            return Token(field, place, start, stop, key, pair, unspaced)
        field, place, at = field + 1, 0, end
    return Token(FIELDS, 0, at, at, NO_KEY, NO_KEY, False)


@inlined
def is_word(field: int) -> bool:
    return (field != ORIGIN_TAGS) & (field != RECIPIENT_TAGS)


@inlined
def feature(weighting: Weighting, token: Token, key: np.uint64) -> np.uint64:
    return key ^ np.uint64(weighting.title_salt if token.field == TITLE else 0)


@inlined
def emphasis(weighting: Weighting, token: Token) -> int:
    """How many times the SVM counts this token."""
    if token.place < weighting.lead:
        return int(weighting.lead_counts[token.field])
    return int(weighting.counts[token.field])


@inlined
def _word(
    data: Bytes, at: int, end: int, characters: Characters
) -> tuple[int, int, np.uint64, bool]:
    while True:
        if at >= end:
            return end, end, NO_KEY, False
        entry, after = _character(data, at, characters)
        if entry & KIND == LETTER or entry & KIND == UNSPACED:
            break
        at = after
    start, unspaced = at, entry & KIND == UNSPACED
    key, at = _fold_in(_SEED, entry, characters), after
    while at < end:
        entry, after = _character(data, at, characters)
        kind = entry & KIND
        if (kind == LETTER and not unspaced) or kind == MARK:
            key = _fold_in(key, entry, characters)
        elif kind != INVISIBLE:
            break
        at = after
    return start, at, key, unspaced


@inlined
def _tag(data: Bytes, at: int, end: int) -> tuple[int, int, np.uint64, bool]:
    while at < end and data[at] <= _SPACE:
        at += 1
    start, key = at, _SEED
    while at < end and data[at] > _SPACE:
        key, at = _mix(key, data[at]), at + 1
    return start, at, key, False


@inlined
def _character(data: Bytes, at: int, characters: Characters) -> tuple[int, int]:
    """The table's entry for the character at `at`, and where the next starts. UTF-8 is valid."""
    point = int(data[np.uint64(at)])  # unsigned, or Numba would allow for a negative index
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
def _fold_in(key: np.uint64, entry: int, characters: Characters) -> np.uint64:
    value = entry >> VALUE_SHIFT
    if not entry & EXPANDS:
        return _mix(key, value)
    while value < len(characters.expansions) and characters.expansions[value]:
        key, value = _mix(key, characters.expansions[value]), value + 1
    return key


@inlined
def _mix(key: np.uint64, value: int | np.uint64) -> np.uint64:
    return (key ^ np.uint64(value)) * _MULTIPLIER
