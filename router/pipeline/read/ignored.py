"""Cuts the passages under `read.ignore` out of messages.

Only words are compared, so wrapping, quoting and markup make no difference. A long passage is also
found with a link or a name put into it, or with a few of its words changed.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Hashes, Longs
from router.kernels.compiled import called, kernel
from router.message import Message, Refusal
from router.model.contents import FIELDS, Characters
from router.pipeline.classify import lexicon
from router.pipeline.classify.characters import current, every_word
from router.pipeline.classify.texts import BODY, TITLE, Texts, pack
from router.pipeline.classify.tokenizer import NO_KEY, next_word
from router.pipeline.classify.weighting import STANDARD
from router.pipeline.classify.words import WORD, features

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


class _Passages(NamedTuple):
    keys: Hashes  # of all their words
    bounds: Longs  # passage p has the words bounds[p] to bounds[p + 1]
    spare: Longs  # by passage: how many words may be missing
    signs: Bytes  # by passage: what must stand before it, and after it; ended by a zero
    seeds: lexicon.Lexicon  # from a word at which a match may start to its first row of `starts`
    starts: Longs  # rows of a passage, the word's index in `keys`, and 1 if the word has more rows


class IgnoredPassages:
    """Safe to share between threads."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._characters = every_word(current())
        self._passages = _compiled(passages, self._characters)
        self.cut_from([Message("")])  # compiles the kernel

    def cut_from(self, results: Sequence[Message | Refusal]) -> None:
        """Changes their titles and bodies in place."""
        messages = [it for it in results if type(it) is Message]
        texts = pack([Message("", it.title, it.body) for it in messages])
        ends = np.full(len(texts.bounds), -1, np.int64)
        _cut(texts, self._characters, self._passages, ends)
        changed = np.flatnonzero(ends >= 0)
        data = texts.data.data
        for index, start, end in zip(
            changed.tolist(), texts.bounds[changed].tolist(), ends[changed].tolist(), strict=True
        ):
            name = "title" if index % FIELDS == TITLE else "body"
            setattr(messages[index // FIELDS], name, str(data[start:end], "utf-8").strip())


def _compiled(passages: Sequence[str], characters: Characters) -> _Passages:
    found = features(pack([Message("", body=it) for it in passages]), characters, STANDARD)
    words = [found.keys[a:b][found.kinds[a:b] == WORD] for a, b in pairwise(found.firsts)]
    keys, lengths = np.concatenate(words), np.array([len(own) for own in words])
    bounds = np.concatenate([[0], lengths.cumsum()])
    spare = np.where(lengths > _EXACT_WORDS, lengths * _SPARE, 0).astype(np.int64)
    # The longest first, so that a passage which opens with another is cut whole.
    seeds = sorted(
        (int(keys[at]), -lengths[passage], passage, at)
        for passage in np.flatnonzero(lengths)
        for at in range(bounds[passage], bounds[passage] + min(spare[passage], _MAX_SEEDS) + 1)
    )
    seed_keys = np.array([seed[0] for seed in seeds], np.uint64)
    starts = np.zeros((len(seeds), 3), np.int64)
    starts[:, :2] = np.array([seed[2:] for seed in seeds]).reshape(-1, 2)
    starts[:-1, 2] = seed_keys[:-1] == seed_keys[1:]
    distinct, rows = np.unique(seed_keys, return_index=True)
    signs = [
        _signs(text) if length <= _TAG_WORDS else (b"", b"")
        for text, length in zip(passages, lengths, strict=True)
    ]
    width = 1 + max(len(side) for own in signs for side in own)
    table = np.array(signs, f"S{width}").view(np.uint8).reshape(len(passages), 2, width)
    return _Passages(
        keys, bounds, spare, table, lexicon.of_keys(distinct, rows.astype(np.int32)), starts
    )


def _signs(text: str) -> tuple[bytes, bytes]:
    """Those before the first word and after the last, from the word outwards, with no spaces."""
    before, after = (
        "".join(side.findall(text)[0].split()).encode() for side in (_OPENING_SIGNS, _CLOSING_SIGNS)
    )
    return before[::-1], after


@kernel
def _cut(texts: Texts, characters: Characters, passages: _Passages, ends: Longs) -> None:
    """Closes up each field that holds a passage, and notes where it now ends."""
    data = texts.data
    for index in range(len(texts.bounds) - 1):
        if index % FIELDS != TITLE and index % FIELDS != BODY:
            continue
        at = copied = written = texts.bounds[index]
        end = texts.bounds[index + 1]
        while True:
            word = next_word(data, at, end, characters)
            if word.start >= end:
                break
            at = word.stop
            row = lexicon.row_of(passages.seeds, word.key)
            while row != lexicon.UNKNOWN:
                passage, following = passages.starts[row, 0], passages.starts[row, 1] + 1
                stop = _match(data, word.stop, end, characters, passages, passage, following)
                if stop >= 0:
                    start = _past_signs(
                        data, word.start - 1, copied - 1, passages.signs[passage, 0]
                    )
                    stop = _past_signs(data, stop, end, passages.signs[passage, 1])
                    if start >= copied - 1 and stop >= 0:
                        written = _move(data, copied, start + 1, written)
                        data[written] = _SPACE
                        written, at, copied = written + 1, stop, stop
                        break
                row = row + 1 if passages.starts[row, 2] else lexicon.UNKNOWN
        if copied > texts.bounds[index]:
            ends[index] = _move(data, copied, end, written)


@called
def _match(
    data: Bytes,
    at: int,
    end: int,
    characters: Characters,
    passages: _Passages,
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


@called
def _move(data: Bytes, start: int, stop: int, to: int) -> int:
    for at in range(start, stop):
        data[to + at - start] = data[at]
    return to + stop - start
