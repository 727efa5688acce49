"""Finds the earlier near-copy of a message, in a time that does not grow with the memory.

Each message is reduced to a sketch of 280 bytes, in which sets of words are Bloom filters with one
bit a member. Sketches are stored, so a change to how they are made needs a new `memory.VERSION`.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from router.kernels.arrays import Bytes, Hashes, Ints, Longs, aligned
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import bit_count, prefetch
from router.message import Message
from router.model.contents import FIELDS, Characters
from router.pipeline.classify.batch import BATCH
from router.pipeline.classify.texts import BODY, ORIGIN_TAGS, TITLE, Texts, pack
from router.pipeline.classify.tokenizer import NO_KEY, Span, mix, next_tag, next_word

# The columns of a sketch, each of 64 bits.
_PAIRS = 0  # 16 columns: every two words in a row
_OPENING = 16  # 2: the bits of the body's first pairs, as a list
# Three small sets, each in 2 columns, and 1 with the count and the sum of its members' hashes.
_TITLE_WORDS = 18
_FIGURES = 21  # short numbers in the body
_IDENTIFIERS = 24  # long numbers, those in the title, and the sender of a short message
KEYS = 27  # 4: eight keys of 32 bits, of which near-copies almost always share one
_WORDS, _SIZE = 31, 32
SCOPE, TIME = 33, 34  # only sketches of one scope are compared; in milliseconds
WIDTH, KEY_COUNT = 35, 8

_PAIR_BITS, _SET_BITS = 1024, 128
_CHECKSUM, _COUNT_BITS = 2, np.uint64(16)
_BINS = 2 * (KEY_COUNT - 1)
_MIN_WORDS, _SHORT_WORDS, _MAX_WORDS = 6, 40, 600
_OPENING_PAIRS = 12
_IDENTIFIER_BYTES = 4
_MIN_SIMILARITY = 0.55  # the share of pairs that both have, of those that either has
_SAME_TEXT = 0.9
_FIGURES_A_CHANGE = 20  # one figure may have been corrected, and one more for every so many

NONE = -1
_SLOTS = 8  # in a bucket, the newest first
_TAG_BITS = 9  # of a key, which a slot keeps beside its row; the rest allow four million rows
_TAG = (1 << _TAG_BITS) - 1
_AHEAD = 4  # messages whose buckets are prefetched

_ONE, _HALF = np.uint64(1), np.uint64(32)
_POINTS = tuple(b".,:/")
_REPLY_TITLE = re.compile(r"\s*+(?:\[[^]]{0,40}\]\s*+|)(?:re|aw|sv|antw|回复|答复)\s?[:：]", re.I)
# Each of these starts with a fixed character, which `re` finds ten times as fast.
_QUOTED_LINE = re.compile(r"\n[ \t]*+(?:\w{0,3}+>|[|:#]).*+")
_EARLIER_MAIL = re.compile(r"\n[ \t]*+(?:[-_]{5}|(?:From|To|Von|De|Van|Från|发件人)\s?[:：])")
_HISTORY = re.compile(r"----- ?(?:Original [Mm]essage|Forwarded)")
_MAX_REPLY_CHARACTERS = 8000


def sketches(messages: Sequence[Message], characters: Characters) -> Hashes:
    """A row for each, with a time of 0. Replies are in scope 1, and the rest in scope 0."""
    rows, own = np.zeros((len(messages), WIDTH), np.uint64), list(messages)
    for index in [index for index, it in enumerate(messages) if is_reply(it)]:
        rows[index, SCOPE], own[index] = 1, _without_quotes(own[index])
    least = np.empty(_BINS, np.uint64)
    for first in range(0, len(own) or 1, BATCH):
        _sketch(pack(own[first : first + BATCH]), characters, least, rows[first : first + BATCH])
    return rows


def is_reply(message: Message) -> bool:
    """By its title, or because it quotes another message."""
    title, body = message.title, message.body
    if (":" in title or not title.isascii()) and _REPLY_TITLE.match(title):
        return True
    # A single character is found far sooner than several.
    return (">" in body and "\n>" in body) or ("-" in body and bool(_HISTORY.search(body)))


def _without_quotes(reply: Message) -> Message:
    """Two replies that quote the same ticket would otherwise look like near-copies."""
    body = _EARLIER_MAIL.split("\n" + reply.body[:_MAX_REPLY_CHARACTERS], maxsplit=1)[0]
    return Message("", reply.title, _QUOTED_LINE.sub("", body), sender=reply.sender)


@called
def is_near(one: Hashes, other: Hashes) -> bool:
    """Most wording is shared, and nothing says that they are two uses of one template."""
    if one[SCOPE] != other[SCOPE] or _compare(one, other, _IDENTIFIERS)[1]:
        return False
    if max(one[_SIZE], other[_SIZE]) > 2 * min(one[_SIZE], other[_SIZE]):
        return False
    figures, changed_figures = _compare(one, other, _FIGURES)
    title_words, changed_words = _compare(one, other, _TITLE_WORDS)
    is_short = min(one[_WORDS], other[_WORDS]) < _SHORT_WORDS
    if is_short and (changed_words or changed_figures):
        return False
    if changed_figures > (0 if changed_words else 1 + figures // _FIGURES_A_CHANGE):
        return False
    similarity = _similarity(one, other)
    if similarity < _MIN_SIMILARITY:
        return False
    # A long footer makes any two short mails alike, but for their titles and openings.
    if not (_has_opening_of(one, other) or _has_opening_of(other, one)):
        return False
    return changed_words <= title_words or similarity >= _SAME_TEXT


@inlined
def _compare(one: Hashes, other: Hashes, first: int) -> tuple[int, int]:
    """How many members two sets share, and how many were replaced rather than added or cut."""
    both = only_one = only_other = 0
    for column in range(first, first + 2):
        both += bit_count(np.int64(one[column] & other[column]))
        only_one += bit_count(np.int64(one[column] & ~other[column]))
        only_other += bit_count(np.int64(~one[column] & other[column]))
    # Among thousands of uses of one template, some differ only in members that share a bit.
    difference = one[first + _CHECKSUM] ^ other[first + _CHECKSUM]
    has_replaced = difference != 0 and difference >> _COUNT_BITS << _COUNT_BITS == difference
    return both, max(min(only_one, only_other), int(has_replaced))


@inlined
def _similarity(one: Hashes, other: Hashes) -> float:
    """Jaccard's index of the pairs."""
    in_one = in_other = in_either = 0
    for column in range(_PAIRS, _OPENING):
        in_one += bit_count(np.int64(one[column]))
        in_other += bit_count(np.int64(other[column]))
        in_either += bit_count(np.int64(one[column] | other[column]))
    return (_members(in_one) + _members(in_other)) / _members(in_either) - 1


@inlined
def _members(bits: int) -> float:
    """The likeliest size of a set, some of whose members share a bit."""
    return -_PAIR_BITS * math.log(1 - bits / (_PAIR_BITS + 1))


@inlined
def _has_opening_of(one: Hashes, other: Hashes) -> bool:
    listed = found = 0
    for column in range(_OPENING, _OPENING + 2):
        bits = np.int64(other[column])
        while bits > 1:  # a leading 1 ends the list
            bit, bits = bits % _PAIR_BITS, bits // _PAIR_BITS
            listed, found = listed + 1, found + int(np.int64(one[bit >> 6]) >> (bit & 63) & 1)
    return 3 * found >= 2 * listed


@kernel
def _sketch(texts: Texts, characters: Characters, least: Hashes, rows: Hashes) -> None:
    """`least` takes the least hash of a pair in each bin, as in one-permutation MinHash."""
    data = texts.data
    for message in range(len(rows)):
        row, bounds = rows[message], texts.bounds[message * FIELDS :]
        least[:] = ~NO_KEY
        row[_OPENING] = row[_OPENING + 1] = 1
        words = number_end = 0
        for field in TITLE, BODY:
            at, end, previous, before = bounds[field], bounds[field + 1], NO_KEY, words
            while words < _MAX_WORDS:
                word = next_word(data, at, end, characters)
                if word.start >= end:
                    break
                pair = mix(previous >> _ONE, word.key)
                bit = _add_to_sketch(row, _PAIRS, _PAIR_BITS, pair)
                bin_ = (pair & np.uint64(0xFFFF)) * np.uint64(_BINS) >> np.uint64(16)
                least[bin_] = min(least[bin_], pair << np.uint64(16))
                if field == TITLE:
                    _add_member(row, _TITLE_WORDS, word.key)
                elif words - before < _OPENING_PAIRS:
                    column = _OPENING + (words - before) % 2
                    row[column] = row[column] * np.uint64(_PAIR_BITS) + bit
                has_digit = _is_digit(data, word.start) | _is_digit(data, word.stop - 1)
                if has_digit and word.start >= number_end:
                    number_end = _add_number(row, data, word, field == TITLE, words)
                at, previous, words = word.stop, word.key, words + 1
        if words < _SHORT_WORDS:
            sender = next_tag(data, bounds[ORIGIN_TAGS], bounds[ORIGIN_TAGS + 1])
            if sender.start < sender.stop:
                _add_identifier(row, sender.key)
        row[_WORDS], row[_SIZE] = words, bounds[BODY + 1] - bounds[TITLE]
        _set_keys(row, least)


@inlined
def _add_to_sketch(row: Hashes, first: int, bits: int, key: np.uint64) -> np.uint64:
    bit = (key >> _HALF) * np.uint64(bits) >> _HALF
    row[np.uint64(first) + (bit >> np.uint64(6))] |= _ONE << (bit & np.uint64(63))
    return bit


@inlined
def _add_member(row: Hashes, first: int, key: np.uint64) -> None:
    _add_to_sketch(row, first, _SET_BITS, key)
    row[first + _CHECKSUM] += key << _COUNT_BITS | _ONE


@inlined
def _is_digit(data: Bytes, at: int) -> bool:
    return bool(np.uint8(data[at] - 48) < 10)


@inlined
def _add_number(row: Hashes, data: Bytes, word: Span, is_in_title: bool, position: int) -> int:
    """Returns its end, since 1,250.5 is three words and one number."""
    key, end = word.key, word.stop
    while _is_digit(data, end) or (data[end] in _POINTS and _is_digit(data, end + 1)):
        key, end = mix(key, np.uint64(data[end])), end + 1
    if is_in_title and end == word.start + 1 and position <= 2:
        return end  # as in "UPDATE 2"
    if is_in_title or word.stop - word.start >= _IDENTIFIER_BYTES:
        _add_identifier(row, key)
    else:
        _add_member(row, _FIGURES, key)
    return end


@inlined
def _add_identifier(row: Hashes, key: np.uint64) -> None:
    """With two bits, since one that differs is enough to tell two messages apart."""
    _add_member(row, _IDENTIFIERS, key)
    _add_member(row, _IDENTIFIERS, mix(key, _ONE))


@inlined
def _set_keys(row: Hashes, least: Hashes) -> None:
    """The last key tells apart the many uses of one template, which may share all the others."""
    particulars = mix(row[_FIGURES + _CHECKSUM], row[_IDENTIFIERS + _CHECKSUM] >> _ONE)
    if particulars == NO_KEY or row[_WORDS] < _SHORT_WORDS:
        particulars = mix(particulars, row[_TITLE_WORDS + _CHECKSUM])
    for band in range(KEY_COUNT):
        key = particulars
        if band < KEY_COUNT - 1:
            key = mix(mix(mix(np.uint64(band), least[2 * band]), least[2 * band + 1]), NO_KEY)
        row[KEYS + band // 2] = row[KEYS + band // 2] << _HALF | key >> _HALF


class CopyIndex:
    """Sketches by row, and a hash table from their keys to their rows.

    Nothing is deleted. A slot whose row has been written over leads to a sketch that is not near.
    """

    def __init__(self, rows: int, within_ms: int) -> None:
        self.sketches: Hashes = aligned((rows, WIDTH), np.uint64)
        self._buckets: Ints = aligned((2 * rows * KEY_COUNT // _SLOTS + 1, _SLOTS), np.int32)
        self._within_ms = within_ms
        self.add(0, self.sketches[:0], search=True)  # compiles the kernel

    def add(self, first: int, new: Hashes, *, search: bool) -> Longs:
        """Writes over the rows from `first`. Returns, for each, the row of a near-copy or NONE.

        A near-copy takes the time of the first message, so that a chain of copies comes to an end.
        """
        self.sketches[first : first + len(new)] = new
        found = np.full(len(new), NONE, np.int64)
        _add(self.sketches, self._buckets, first, self._within_ms if search else NONE, found)
        return found


def first_copies(messages: Sequence[Message], characters: Characters) -> list[int]:
    """For each message, the index of the first of which it is a near-copy, or NONE."""
    index = CopyIndex(len(messages), 0)
    firsts: list[int] = index.add(0, sketches(messages, characters), search=True).tolist()
    for own, earlier in enumerate(firsts):
        if earlier != NONE and firsts[earlier] != NONE:
            firsts[own] = firsts[earlier]
    return firsts


@kernel
def _add(rows: Hashes, buckets: Ints, first: int, within_ms: int, found: Longs) -> None:
    end = first + len(found)
    for row in range(first, end):
        for number in range(KEY_COUNT):
            ahead, _ = _locate(rows[min(row + _AHEAD, end - 1)], number, len(buckets))
            prefetch(buckets, ahead * _SLOTS)
        if rows[row, _WORDS] < _MIN_WORDS:  # two people may well write the same few words
            continue
        if within_ms != NONE:
            found[row - first] = earlier = _search(rows, buckets, row, end, within_ms)
            if earlier != NONE:
                rows[row, TIME] = rows[earlier, TIME]
        for number in range(KEY_COUNT):
            bucket, tag = _locate(rows[row], number, len(buckets))
            for slot in range(_SLOTS - 1, 0, -1):
                buckets[bucket, slot] = buckets[bucket, slot - 1]
            buckets[bucket, 0] = (row + 1) << _TAG_BITS | tag


@inlined
def _search(rows: Hashes, buckets: Ints, row: int, end: int, within_ms: int) -> int:
    """The rows from `row` to `end` hold messages that came later."""
    for number in range(KEY_COUNT):
        bucket, tag = _locate(rows[row], number, len(buckets))
        for slot in buckets[bucket]:
            other = (slot >> _TAG_BITS) - 1
            if slot & _TAG != tag or other < 0 or row <= other < end:
                continue
            apart = abs(np.int64(rows[row, TIME]) - np.int64(rows[other, TIME]))
            if apart <= within_ms and is_near(rows[row], rows[other]):
                return int(other)
    return NONE


@inlined
def _locate(sketch: Hashes, number: int, buckets: int) -> tuple[np.int64, np.int64]:
    """The bucket of one of its keys, and the key's tag."""
    key = sketch[KEYS + number // 2] >> np.uint64(32 * (number % 2)) << _HALF
    mixed = mix(key >> _HALF, sketch[SCOPE] << _HALF)
    return np.int64((mixed >> _HALF) * np.uint64(buckets) >> _HALF), np.int64(mixed) & _TAG
