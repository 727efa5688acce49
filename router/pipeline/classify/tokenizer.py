"""A message, one token at a time. A change to any key needs a new tokenizer version."""

from typing import NamedTuple

import numpy as np

from router.kernels.compiled import called, inlined
from router.kernels.instructions import likely
from router.model.contents import FIELDS, Characters, Weighting
from router.pipeline.classify.scanning import NO_KEY, mix, next_tag, next_word, short_word
from router.pipeline.classify.stems import may_end_in_hangul, stem
from router.pipeline.classify.texts import ORIGIN_TAGS, RECIPIENT_TAGS, TITLE, Texts


class Token(NamedTuple):
    """A word or a tag, and also the point from which reading goes on."""

    field: int  # FIELDS once the message has ended
    ordinal: int  # how many tokens of the field came before it
    start: int
    stop: int
    key: np.uint64
    extra: np.uint64  # a second key: of two neighbours in a script without spaces, or of a stem
    unspaced: bool
    words_end: int  # where the field ends, if it holds words; otherwise 0


@inlined
def before_first(texts: Texts, message: int) -> Token:
    start = texts.bounds[message * FIELDS]
    return Token(0, -1, start, start, NO_KEY, NO_KEY, False, 0)


@inlined
def next_token(texts: Texts, message: int, characters: Characters, last: Token) -> Token:
    start, stop, key, _ = short_word(texts.data, last.stop, last.words_end)
    if likely(start < last.words_end):
        return Token(last.field, last.ordinal + 1, start, stop, key, NO_KEY, False, last.words_end)
    return _any_token(texts, message, characters, last)


@called
def _any_token(texts: Texts, message: int, characters: Characters, last: Token) -> Token:
    field, ordinal, at = last.field, last.ordinal + 1, last.stop
    while field < FIELDS:
        end = texts.bounds[message * FIELDS + field + 1]
        if is_word(field):
            start, stop, key, unspaced = next_word(texts.data, at, end, characters)
        else:
            start, stop, key, unspaced = next_tag(texts.data, at, end)
        if start < end:
            extra = NO_KEY
            if unspaced and last.unspaced and ordinal > 0 and start == last.stop:
                extra = mix(mix(last.key, NO_KEY), key)
            elif is_word(field) and may_end_in_hangul(texts.data, start, stop):
                extra, _ = stem(texts.data, start, stop, characters)
            return Token(field, ordinal, start, stop, key, extra, unspaced, end * is_word(field))
        field, ordinal, at = field + 1, 0, end
    return Token(FIELDS, 0, at, at, NO_KEY, NO_KEY, False, 0)


@inlined
def is_word(field: int) -> bool:
    return (field != ORIGIN_TAGS) & (field != RECIPIENT_TAGS)


@inlined
def feature(weighting: Weighting, token: Token, key: np.uint64) -> np.uint64:
    return key ^ np.uint64(weighting.title_salt if token.field == TITLE else 0)


@inlined
def emphasis(weighting: Weighting, token: Token) -> int:
    """How many times the SVM counts this token."""
    field = np.uint64(token.field)  # unsigned, to spare Numba's test for a negative index
    if token.ordinal < weighting.lead:
        return int(weighting.lead_counts[field])
    return int(weighting.counts[field])
