"""Finds known passages, such as banners and footers, and blanks them out.

Only words are compared, so wrapping, quoting and markup make no difference. A long passage is also
found with a link or a name put into it, or with a few of its words changed.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Flags, Hashes, Longs
from router.kernels.compiled import called, inlined, kernel
from router.model.contents import FIELDS, Characters
from router.pipeline.classify import lexicon
from router.pipeline.classify.texts import BODY, TITLE, Texts
from router.pipeline.classify.tokenizer import NO_KEY, Run, next_word, plain_words, room_for_run
from router.pipeline.classify.words import word_keys

_EXACT_WORDS = 7  # a passage this short must be there whole
_SPARE = 0.2  # of a longer one's words, the share that may be missing
_MAX_INSERTED = 6  # words in one place. A link or an address counts as one
_MAX_LINK_WORDS = 200
_UNSPACED_WORD = 0.4  # the share of a word that a character is, in a script without spaces
_FIRST_WORDS = 3  # more must match in a row before anything can be inserted
_MAX_SEEDS = 16  # how many of a passage's first words may be the first that is found
_TAG_WORDS = 2  # a passage this short, such as [EXTERNAL], needs its signs too
_OPENING_SIGNS, _CLOSING_SIGNS = re.compile(r"^[\W_]*"), re.compile(r"[\W_]*$")
_SPACE = 32
BLANK = 0x1F  # a control character, which separates words and lies in no text


class Passages(NamedTuple):
    keys: Hashes  # of all their words
    bounds: Longs  # passage p has the words bounds[p] to bounds[p + 1]
    spare: Longs  # by passage: how many words may be missing
    signs: Bytes  # by passage: what must stand before it, and after it; ended by a zero
    seeds: lexicon.Lexicon  # from a word at which a match may start to its first row of `starts`
    starts: Longs  # rows of a passage, the word's index in `keys`, and 1 if the word has more rows


def blank(texts: Texts, characters: Characters, passages: Passages) -> Longs:
    """Overwrites them with BLANK in titles and bodies. Returns the fields that held one."""
    is_changed = np.zeros(len(texts.bounds), bool)
    if len(passages.keys):
        _blank(texts, characters, passages, room_for_run(), is_changed)
    return np.flatnonzero(is_changed)


def compile_passages(passages: Sequence[str], characters: Characters) -> Passages:
    words = word_keys(passages, characters)
    bounds = np.cumsum([0, *map(len, words)])
    spare = [int(len(own) * _SPARE) if len(own) > _EXACT_WORDS else 0 for own in words]
    # The longest first, so that a passage which opens with another is cut whole.
    seeds = sorted(
        (key, -len(own), passage, bounds[passage] + at)
        for passage, own in enumerate(words)
        for at, key in enumerate(own[: min(spare[passage], _MAX_SEEDS) + 1].tolist())
    )
    starts = [(*seed[2:], seed[0] == after[0]) for seed, after in pairwise([*seeds, (None,)])]
    distinct, rows = np.unique(np.array([it[0] for it in seeds], np.uint64), return_index=True)
    signs = [
        _signs(text) if len(own) <= _TAG_WORDS else (b"", b"")
        for text, own in zip(passages, words, strict=True)
    ]
    width = 1 + max((len(side) for own in signs for side in own), default=0)
    return Passages(
        np.concatenate([np.zeros(0, np.uint64), *words]),
        bounds,
        np.array(spare, np.int64),
        np.array(signs, f"S{width}").view(np.uint8).reshape(len(passages), 2, width),
        lexicon.build(distinct, rows.astype(np.int32)),
        np.array(starts, np.int64).reshape(-1, 3),
    )


def _signs(text: str) -> tuple[bytes, bytes]:
    """Those before the first word and after the last, from the word outwards, with no spaces."""
    before, after = (
        "".join(side.findall(text)[0].split()).encode() for side in (_OPENING_SIGNS, _CLOSING_SIGNS)
    )
    return before[::-1], after


@kernel
def _blank(
    texts: Texts, characters: Characters, passages: Passages, run: Run, is_changed: Flags
) -> None:
    data = texts.data
    for index in range(len(texts.bounds) - 1):
        if index % FIELDS != TITLE and index % FIELDS != BODY:
            continue
        at = free = texts.bounds[index]
        end = texts.bounds[index + 1]
        while True:
            at = _past_others(data, at, end, passages.seeds, run)
            word = next_word(data, at, end, characters)
            if word.start >= end:
                break
            at = word.stop
            row = lexicon.row_of(passages.seeds, word.key)
            while row != lexicon.UNKNOWN:
                passage, following = passages.starts[row, 0], passages.starts[row, 1] + 1
                stop = _match(data, word.stop, end, characters, passages, passage, following)
                if stop >= 0:
                    start = _past_signs(data, word.start - 1, free - 1, passages.signs[passage, 0])
                    stop = _past_signs(data, stop, end, passages.signs[passage, 1])
                    if start >= free - 1 and stop >= 0:
                        data[start + 1 : stop] = BLANK
                        at, free, is_changed[index] = stop, stop, True
                        break
                row = row + 1 if passages.starts[row, 2] else lexicon.UNKNOWN


@inlined
def _past_others(data: Bytes, at: int, end: int, seeds: lexicon.Lexicon, run: Run) -> int:
    """Skips the plain words at which no match can start."""
    size = 1
    while size:
        size = plain_words(data, at, end, run)
        for index in range(size):
            if lexicon.row_of(seeds, run.keys[index]) != lexicon.UNKNOWN:
                return at
            at = run.stops[index]
    return at


@called
def _match(
    data: Bytes,
    at: int,
    end: int,
    characters: Characters,
    passages: Passages,
    passage: int,
    wanted: int,
) -> int:
    """Where the passage ends, if the text at `at` goes on as it does from its word `wanted`."""
    keys, last = passages.keys, passages.bounds[passage + 1]
    least = min(passages.spare[passage], _FIRST_WORDS)
    spare = passages.spare[passage] - (wanted - 1 - passages.bounds[passage])
    matched = 1
    while wanted < last:
        word = next_word(data, at, end, characters)
        if word.key == keys[wanted]:
            at, wanted, matched = word.stop, wanted + 1, matched + 1
            continue
        # The writer's own "This email" must not be joined to a footer that follows it.
        if least == 0 or matched <= least:
            return -2
        stop, skipped = _rejoin(data, at, end, characters, keys[wanted:last], spare)
        if stop < 0:
            break
        at, wanted, spare, matched = stop, wanted + skipped + 2, spare - skipped, matched + 2
    return at if last - wanted <= spare else -2


@called
def _rejoin(
    data: Bytes, at: int, end: int, characters: Characters, rest: Hashes, spare: int
) -> tuple[int, int]:
    """The end of the next two words that follow each other in `rest`, and their index there."""
    previous, inserted = NO_KEY, 0.0
    for _ in range(_MAX_LINK_WORDS):
        word = next_word(data, at, end, characters)
        is_apart = False
        for between in range(at, word.start):
            is_apart |= data[between] <= _SPACE
        inserted += _UNSPACED_WORD if word.unspaced else is_apart
        if word.start >= end or inserted > _MAX_INSERTED + 2:
            break
        for skipped in range(min(spare, 2 * _MAX_INSERTED, len(rest) - 2) + 1):
            if rest[skipped] == previous and rest[skipped + 1] == word.key:
                return word.stop, skipped
        previous, at = word.key, word.stop
    return -1, 0


@called
def _past_signs(data: Bytes, at: int, limit: int, signs: Bytes) -> int:
    """Goes from `at` towards `limit`, over spaces and the signs. Negative if they are not there."""
    step = 1 if at < limit else -1
    for sign in signs:
        if sign == 0:
            break
        while at != limit and data[at] <= _SPACE:
            at += step
        if at == limit or data[at] != sign:
            return -2
        at += step
    return at
