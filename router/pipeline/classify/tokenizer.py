"""A message, one token at a time. A change to any key needs a new tokenizer version."""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Hashes, Longs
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
from router.model.contents import CODE_POINTS, FIELDS, Characters, Weighting
from router.pipeline.classify.characters import (
    EXPANDS,
    HANGUL,
    INVISIBLE,
    KIND,
    LETTER,
    MARK,
    MAYBE_PARTICLE,
    READS_SITES,
    SEPARATOR,
    SLASH,
    STARTS_PARTICLE,
    UNSPACED,
    VALUE_SHIFT,
)
from router.pipeline.classify.links import site_of_link
from router.pipeline.classify.texts import (
    ASIDES,
    BODY,
    ENDED,
    ORIGIN_TAGS,
    RECIPIENT_TAGS,
    TITLE,
    Texts,
)

# Finds the next word in UTF-8, and makes a 64-bit key of its folded spelling.
#
# A short ASCII word is found in one step, and all else a character at a time. Both give a word the
# same key: ASCII letters are mixed into it in blocks of eight, and others one by one.

NO_KEY = np.uint64(0)
_SEED = np.uint64(0xCBF29CE484222325)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NOT_ASCII = np.uint64(1 << 63)
_SPACE = 32
_LOWER_CASE = np.uint64(0x2020202020202020)
_SHORT = 16  # letters, which make two blocks
_WINDOW = 2 * BLOCK - 1  # bytes in which `plain_words` looks
# By a short word's length: the bits that it takes of its first block, those of its second, and
# all bits if it reaches the second.
_TAKEN = np.array(
    [(*divmod(256**size - 1, 2**64)[::-1], size // 8 * (2**64 - 1)) for size in range(_SHORT)],
    np.uint64,
)


class Span(NamedTuple):
    start: int  # at or past the end, when there is no more
    stop: int
    key: np.uint64
    unspaced: bool


class _Hashing(NamedTuple):
    key: np.uint64
    block: np.uint64  # ASCII letters that are not yet mixed in
    size: int


class Run(NamedTuple):
    """Room for some words in a row."""

    keys: Hashes
    stops: Longs


def room_for_run() -> Run:
    return Run(np.zeros(BLOCK, np.uint64), np.zeros(BLOCK, np.int64))


@inlined
def plain_words(data: Bytes, at: int, end: int, run: Run) -> int:
    """Note the next few words, while they are short, ASCII and no links. Return their number.

    That is twice as fast as finding each from the end of the last.
    """
    letters = ascii_letters(data, at) | ascii_letters(data, at + BLOCK) << BLOCK
    wide = bytes_below(data, at, 0) | bytes_below(data, at + BLOCK, 0) << BLOCK
    reach = max(min(first_bit(wide | 1 << _WINDOW), end - at), 0)
    starts, stops = letters & ~(letters << 1), ~letters & letters << 1 & ~(-1 << reach)
    count = 0
    while stops:
        start, stop = at + first_bit(starts), at + first_bit(stops)
        if stop - start >= _SHORT:
            break
        key = _short_key(data, start, stop - start)
        if _may_open_link(key):
            break
        run.keys[count], run.stops[count] = key, stop
        count, starts, stops = count + 1, starts & starts - 1, stops & stops - 1
    return count


@inlined
def _short_key(data: Bytes, start: int, size: int) -> np.uint64:
    key = mix(_SEED, (eight_bytes(data, start) | _LOWER_CASE) & _TAKEN[size, 0])
    longer = mix(key, (eight_bytes(data, start + 8) | _LOWER_CASE) & _TAKEN[size, 1])
    return np.uint64(key ^ (key ^ longer) & _TAKEN[size, 2])  # a branch could not be predicted


@inlined
def _short_word(data: Bytes, at: int, end: int) -> Span:
    """The next word if it is near, short and ASCII, as most are. If not, it starts at `end`.

    A separator follows every field, and padding the last, so a block never leaves `data`.
    """
    letters, wide = ascii_letters(data, at), bytes_below(data, at, 0)
    start = first_bit(letters | 1 << BLOCK)
    size = first_bit(~(letters >> start))
    if likely((size < _SHORT) & (start + size < min(first_bit(wide), BLOCK))):
        return Span(at + start, at + start + size, _short_key(data, at + start, size), False)
    return Span(end, end, NO_KEY, False)


@inlined
def next_word(data: Bytes, at: int, end: int, characters: Characters) -> Span:
    word = _short_word(data, at, end)
    return word if likely(word.start < end) else _any_word(data, at, end, characters)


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


def mixed(key: int, value: int) -> int:
    """The same, outside kernels."""
    product = (key ^ value) * int(_MULTIPLIER) % 2**64
    return product ^ product >> 32


@called
def _any_word(data: Bytes, at: int, end: int, characters: Characters) -> Span:
    while True:
        if at >= end:
            return Span(end, end, NO_KEY, False)
        entry, after = character_at(data, at, characters)
        if entry & KIND == LETTER or entry & KIND == UNSPACED:
            break
        at = after + min(first_bit(ascii_letters(data, after) | bytes_below(data, after, 0)), BLOCK)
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


# Korean joins particles to a noun, so a word's opening is a feature beside the word itself.
#
# There is no dictionary. Most nouns have two syllables, and those two also stand for a longer noun.


@inlined
def may_end_in_hangul(data: Bytes, start: int, stop: int) -> bool:
    """By the first of a syllable's three bytes, which spares other scripts a second pass."""
    return stop - start > 3 and bool(0xEA <= data[stop - 3] <= 0xED)


@called
def stem(data: Bytes, start: int, stop: int, characters: Characters) -> tuple[np.uint64, int]:
    """The key that the word's stem has as a word, and where it stops. NO_KEY if it has none."""
    at, syllables = start, 0
    while at < stop and syllables < 2:
        entry, after = character_at(data, at, characters)
        if entry & HANGUL:
            is_particle = entry & STARTS_PARTICLE or (entry & MAYBE_PARTICLE and after == stop)
            if at > start and (is_particle or not syllables):  # or after a name in Latin letters
                break
            syllables += 1
        at = after
    return next_word(data, start, at, characters).key if at < stop else NO_KEY, at


class Token(NamedTuple):
    """A word or a tag, and also the point from which reading goes on."""

    field: int  # ENDED once the message has ended
    ordinal: int  # how many tokens of the field came before it
    start: int
    stop: int
    key: np.uint64
    extra: np.uint64  # a second key: of two neighbours in a script without spaces, or of a stem
    unspaced: bool
    words_end: int  # where a field of words ends; 0 among tags; for a site, minus its link's end


@inlined
def before_first(texts: Texts, message: int) -> Token:
    start = texts.bounds[message * FIELDS]
    return Token(0, -1, start, start, NO_KEY, NO_KEY, False, 0)


@inlined
def next_token(texts: Texts, message: int, characters: Characters, last: Token) -> Token:
    start, stop, key, _ = _short_word(texts.data, last.stop, last.words_end)
    if likely((start < last.words_end) & (not _may_open_link(key))):
        return Token(last.field, last.ordinal + 1, start, stop, key, NO_KEY, False, last.words_end)
    return _any_token(texts, message, characters, last)


@inlined
def next_run(
    texts: Texts, message: int, characters: Characters, last: Token, run: Run
) -> tuple[Token, int]:
    """Note the keys of some tokens of one field. Return the last token, and their number.

    A token with an extra key comes alone, and that key follows its own.
    """
    size = plain_words(texts.data, last.stop, last.words_end, run)
    if size:
        stop, key = run.stops[size - 1], run.keys[size - 1]
        token = Token(last.field, last.ordinal + size, -1, stop, key, NO_KEY, False, last.words_end)
        return token, size
    token = _any_token(texts, message, characters, last)
    run.keys[0], run.keys[1] = token.key, token.extra
    return token, 1


@called
def _any_token(texts: Texts, message: int, characters: Characters, last: Token) -> Token:
    field, ordinal, at = last.field, last.ordinal + 1, max(last.stop, -last.words_end)
    while field < ENDED:
        at, end, is_last = _stretch(texts, message, field, at)
        if is_word(field):
            start, stop, key, unspaced = next_word(texts.data, at, end, characters)
        else:
            start, stop, key, unspaced = next_tag(texts.data, at, end)
        if start < end:
            if _may_open_link(key) and is_word(field) and characters.table[SLASH] & READS_SITES:
                site, site_end, link_end = site_of_link(texts.data, start)
                if site < site_end:
                    key = _site_key(texts.data, site, site_end)
                    return Token(field, ordinal, site, site_end, key, NO_KEY, False, -link_end)
            extra = NO_KEY
            if unspaced and last.unspaced and ordinal > 0 and start == last.stop:
                extra = mix(mix(last.key, NO_KEY), key)
            elif is_word(field) and may_end_in_hangul(texts.data, start, stop):
                extra, _ = stem(texts.data, start, stop, characters)
            return Token(field, ordinal, start, stop, key, extra, unspaced, end * is_word(field))
        at = end
        if is_last:
            field, ordinal, at = field + 1, 0, 0 if field + 1 == ASIDES else end
    return Token(ENDED, 0, at, at, NO_KEY, NO_KEY, False, 0)


@inlined
def _stretch(texts: Texts, message: int, field: int, at: int) -> tuple[int, int, bool]:
    """The next unbroken part of a field from `at` on, and whether it is the field's last."""
    if field in (BODY, ASIDES):
        for aside in range(texts.first_asides[message], texts.first_asides[message + 1]):
            start, stop = texts.asides[aside, 0], texts.asides[aside, 1]
            if field == ASIDES and at < stop:
                return max(at, start), stop, False
            if field == BODY and at < start:
                return at, start, False
            at = max(at, stop)
    return at, at if field == ASIDES else texts.bounds[message * FIELDS + field + 1], True


_HTTP, _HTTPS, _WWW = (
    np.uint64(mixed(int(_SEED), int.from_bytes(it, "little"))) for it in (b"http", b"https", b"www")
)
# The bits that those three keys share: one test for every word, which few others pass.
_LINK_BITS = ~((_HTTP ^ _HTTPS) | (_HTTP ^ _WWW))


@inlined
def _may_open_link(key: np.uint64) -> bool:
    return bool((key ^ _HTTP) & _LINK_BITS == NO_KEY)


@inlined
def _site_key(data: Bytes, start: int, stop: int) -> np.uint64:
    key = _SEED
    for at in range(start, stop):
        key = mix(key, np.uint64(data[at] | _SPACE))  # in lower case
    return key


@inlined
def is_word(field: int) -> bool:
    return (field != ORIGIN_TAGS) & (field != RECIPIENT_TAGS)


@inlined
def feature(weighting: Weighting, token: Token, key: np.uint64) -> np.uint64:
    return key ^ np.uint64(weighting.title_salt if token.field == TITLE else 0)


@inlined
def emphasis(weighting: Weighting, field: int, ordinal: int) -> int:
    """How many times the SVM counts a token."""
    if field == ASIDES:
        return 1
    return int(
        weighting.lead_counts[field] if ordinal < weighting.lead else weighting.counts[field]
    )
