"""Every token of a text and what it counts for, for training and for showing."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from router.kernels.arrays import Bytes, Hashes, Ints, Longs
from router.kernels.compiled import kernel
from router.message import Message
from router.model.contents import FIELDS, Characters, Weighting
from router.pipeline.classify.characters import current, every_word, spell
from router.pipeline.classify.texts import ENDED, Texts, pack
from router.pipeline.classify.tokenizer import (
    NO_KEY,
    before_first,
    emphasis,
    feature,
    is_word,
    next_token,
    stem,
)

_CHUNK = 256  # messages whose features are listed at once
_COUNTS = np.arange(256)

# By field: sender, origin tags, title, body, recipient tags. Chosen on held-out training data
# of news, Usenet posts and mail together.
STANDARD = Weighting(
    gains=np.array([0.0, 0.0, 1.3, 1.0, 0.0], np.float32),  # who sent it never raises a priority
    counts=np.array([1, 2, 4, 1, 1], np.int32),
    lead_counts=np.array([1, 2, 4, 2, 1], np.int32),
    lead=50,
    title_salt=0,
    frequency=np.log(np.maximum(_COUNTS, 1), dtype=np.float32) + (_COUNTS > 0),
    terms=np.zeros(0, np.float32),
    unknown=0.0,
    normalised=True,
)

# Dumais and others: a word is present or not, and title words are distinct from body words.
BINARY = STANDARD._replace(
    title_salt=0x5BD1E9955BD1E995, frequency=(_COUNTS > 0).astype(np.float32), normalised=False
)

# Lee: evidence is the same wherever a word stands. Only the SVM reads recipients.
EVEN_GAINS = np.array([1] * (FIELDS - 1) + [0], np.float32)


WORD, PAIR, TAG, STEM = range(4)


class Features(NamedTuple):
    """One entry for each word, pair, tag and stem, in reading order."""

    firsts: Longs  # where each message's entries start, and where the last one's end
    keys: Hashes
    kinds: Bytes
    fields: Bytes
    counts: Bytes  # how many times the SVM counts it
    positions: Ints  # how many words have been read with it
    starts: Longs
    stops: Longs


def words(message: Message, characters: Characters | None = None) -> list[str]:
    """The words of a message, folded, in the order that they are read, each with its stem."""
    characters, texts = characters or current(), pack([message])
    found = features(texts, characters, STANDARD)
    return spellings(texts, found, np.flatnonzero(np.isin(found.kinds, (WORD, STEM))), characters)


def word_keys(phrases: Collection[str], characters: Characters) -> list[Hashes]:
    """For each, the keys of its words, with those inside links."""
    if not phrases:  # as in most models, whose first use then compiles one kernel fewer
        return []
    texts = pack([Message("", body=it) for it in phrases])
    found = features(texts, every_word(characters), STANDARD)
    return [found.keys[a:b][found.kinds[a:b] == WORD] for a, b in pairwise(found.firsts)]


def features(texts: Texts, characters: Characters, weighting: Weighting) -> Features:
    messages = len(texts.bounds) // FIELDS
    room = len(texts.data)  # a pair or a stem takes three bytes more than a word, so this is enough
    kinds = (np.uint64, np.uint8, np.uint8, np.uint8, np.int32, np.int64, np.int64)
    firsts = np.zeros(messages + 1, np.int64)
    columns: list[NDArray[Any]] = [np.empty(room, kind) for kind in kinds]
    _list_features(texts, characters, weighting, Features(firsts, *columns))
    return Features(firsts, *(column[: firsts[-1]] for column in columns))


def spellings(texts: Texts, found: Features, which: Longs, characters: Characters) -> list[str]:
    data = texts.data.tobytes()
    spans = zip(
        *(part[which].tolist() for part in (found.starts, found.stops, found.kinds)), strict=True
    )
    return [
        data[start:stop].decode() if kind == TAG else spell(data[start:stop].decode(), characters)
        for start, stop, kind in spans
    ]


def word_counts(messages: Sequence[Message], characters: Characters) -> Longs:
    counts = [np.zeros(0, np.int64)]
    for first in range(0, len(messages), _CHUNK):
        found = features(pack(messages[first : first + _CHUNK]), characters, STANDARD)
        counts.append(np.diff(np.flatnonzero(found.kinds == WORD).searchsorted(found.firsts)))
    return np.concatenate(counts)


@kernel
def _list_features(
    texts: Texts, characters: Characters, weighting: Weighting, found: Features
) -> None:
    at = 0
    for message in range(len(found.firsts) - 1):
        last, position = before_first(texts, message), 0
        while True:
            token = next_token(texts, message, characters, last)
            if token.field == ENDED:
                break
            position += is_word(token.field)
            kind, start, stop = WORD if is_word(token.field) else TAG, token.start, token.stop
            for is_extra in range(1 + (token.extra != NO_KEY)):
                if is_extra and token.unspaced:
                    kind, start = PAIR, last.start
                elif is_extra:
                    kind, stop = STEM, stem(texts.data, start, stop, characters)[1]
                found.keys[at] = feature(weighting, token, token.extra if is_extra else token.key)
                found.kinds[at], found.fields[at] = kind, token.field
                found.counts[at] = emphasis(weighting, token.field, token.ordinal)
                found.positions[at], found.starts[at], found.stops[at] = position, start, stop
                at += 1
            last = token
        found.firsts[message + 1] = at
