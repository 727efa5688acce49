"""Follows templates, to put each record's values in the fields of its message."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from router.kernels.arrays import Flags, Ints, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.utf8 import Span, append, append_byte, matches
from router.pipeline.read.encoded import BODY, FIELDS, START, STOP, TITLE, Encoded
from router.pipeline.read.json.templates.excerpts import BOTH, FIRST, kept_of, stripped
from router.pipeline.read.json.templates.outlines import Values, after_values
from router.pipeline.read.json.templates.strings import DOUBT
from router.pipeline.read.json.templates.traits import has_any

MAX_RECIPIENTS = 16
_FIELD_COUNT = len(FIELDS)
_LINE_FEED, _SPACE = b"\n "


def template(barred: Sequence[int], sources: Sequence[Sequence[int]]) -> bytes:
    """For each value, the traits that it may not have; for each field, the values that fill it.

    It is written as lists of numbers, each after its length, as a kernel can read them.
    """
    checks = [each for value, traits in enumerate(barred) if traits for each in (value, traits)]
    numbers = [number for own in (checks, *sources) for number in (len(own), *own)]
    return np.array([len(numbers), *numbers], np.int32).tobytes()


NO_TEMPLATE = np.zeros(1, np.int32).tobytes()


def fill(templates: Sequence[bytes], groups: Longs, values: Values) -> tuple[Encoded, Flags]:
    """The messages of the records that fit their groups' templates, and which those are."""
    starts = np.array([0, *accumulate(map(len, templates))])[groups] // len(NO_TEMPLATE)
    fits = np.zeros(len(values.firsts) - 1, bool)
    spans = np.empty((len(fits), _FIELD_COUNT, 2), np.int64)
    count = _fill(np.frombuffer(b"".join(templates), np.int32), starts, values, spans, fits)
    return Encoded(values.data, spans[:count]), fits


@kernel
def _fill(templates: Ints, starts: Longs, values: Values, spans: Longs, fits: Flags) -> int:
    count, free = 0, after_values(values, values.firsts[len(fits)])
    for record in range(len(fits)):
        at, first = starts[record], values.firsts[record]
        if templates[at] and _passes(templates, at + 1, values, first):
            sources = at + 2 + templates[at + 1]
            after = _fields(templates, sources, values, first, spans[count], free)
            if after != DOUBT:
                fits[record], count, free = True, count + 1, after
    return count


@inlined
def _passes(templates: Ints, at: int, values: Values, first: int) -> bool:
    for check in range(at + 1, at + 1 + templates[at], 2):
        start, stop = _span(values, first + templates[check])
        if has_any(values.data, start, stop, templates[check + 1]):
            return False
    return True


@inlined
def _fields(templates: Ints, at: int, values: Values, first: int, spans: Longs, free: int) -> int:
    """Joined values are written at `free`. Return where they end."""
    for field in range(_FIELD_COUNT):
        count, span = templates[at], (0, 0)
        if count == 1:
            span = _span(values, first + templates[at + 1])
        elif count and field == BODY:
            span = _pair(values, first + templates[at + 1], first + templates[at + 2], free)
        elif count:
            span = _listed(values, first, templates[at + 1 : at + 1 + count], free)
        if span[START] == DOUBT:
            return DOUBT
        spans[field, START], spans[field, STOP] = span
        at, free = at + 1 + count, max(free, span[STOP])
    title, body = (spans[TITLE, START], spans[TITLE, STOP]), (spans[BODY, START], spans[BODY, STOP])
    # With `read.title`, the reader drops a body that only repeats it.
    return DOUBT if title[STOP] > title[START] and _are_equal(values, title, body) else free


@inlined
def _span(values: Values, value: int) -> Span:
    return values.spans[value, START], values.spans[value, STOP]


@inlined
def _are_equal(values: Values, one: Span, other: Span) -> bool:
    size = one[STOP] - one[START]
    if size != other[STOP] - other[START]:
        return False
    return matches(values.data, one[START], other[START], size) == size


@called
def _pair(values: Values, one: int, other: int, free: int) -> Span:
    text = values.data
    first, second = stripped(text, _span(values, one)), stripped(text, _span(values, other))
    kept = kept_of(text, first, second, free)
    if kept == BOTH:
        end = append_byte(text, append(text, free, text, first), _LINE_FEED)
        return free, append(text, end, text, second)
    return (DOUBT, DOUBT) if kept == DOUBT else first if kept == FIRST else second


@called
def _listed(values: Values, first: int, members: Ints, free: int) -> Span:
    """Recipients. The reader names each only once."""
    text, end = values.data, free
    for index in range(len(members)):
        own = _span(values, first + members[index])
        for earlier in members[:index]:
            if _are_equal(values, own, _span(values, first + earlier)):
                return DOUBT, DOUBT
        end = append_byte(text, append(text, end, text, own), _SPACE)
    return free, end - 1
