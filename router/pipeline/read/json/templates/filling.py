"""Follows templates, to put each record's values in the fields of its message."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from router.kernels.arrays import Bytes, Flags, Ints, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import BLOCK, bytes_equal, first_bit
from router.kernels.utf8 import Span, append, append_byte, code_point, matches
from router.pipeline.read.encoded import BODY, FIELDS, START, STOP, TITLE, Encoded
from router.pipeline.read.feed.items import SITE
from router.pipeline.read.html import readable
from router.pipeline.read.json.templates.outlines import DOUBT, Values, after_values
from router.pipeline.read.passages import TAIL, joined

# Traits: what in a string can make the reader do more than copy it.
# A test here may find a trait that is not there, which only costs time. It must never miss one.

MARKUP, WRAPS, PADDED, SPACING, ANGLED, PUNCTUATED = (1 << bit for bit in range(6))
CAPITALS, WIDE, SHORT, LONG, NAMES_FEED, STOCK_TITLE = (1 << bit for bit in range(6, 12))
FEWEST_WORDS = 5  # of a text that is not SHORT
_MOST_BYTES = 256  # of one that is not LONG
_LEAST_BASE64, _LEAST_FEED_NAME = 24, len(SITE)

_LAST_SPACE = 0x3000
_IS_SPACE = np.array([chr(point).isspace() for point in range(_LAST_SPACE + 2)])
_IN_WORD = np.array([bytes([byte]).isalnum() or byte == ord("_") for byte in range(256)])
_SPELLING = np.zeros(256, np.int64)
_SPELLING[:0x20], _SPELLING[0x80:] = SPACING, WIDE
_SPELLING[list(b"<>&")], _SPELLING[list(b',;:"()[]@')] = ANGLED, PUNCTUATED
_SPELLING[ord("A") : ord("Z") + 1] = CAPITALS
_SPACE, _COLON, _ESCAPE, _QUESTION = b" :\x1b?"
_OPEN, _SLASH, _BANG, _EQUALS, _AMPERSAND, _HASH, _SEMICOLON = b"</!=&#;"
_LONE_TAGS = tuple(int.from_bytes(name) for name in (b"br", b"p", b"hr", b"li", b"html"))
_FROM, _AMAZON = map(int.from_bytes, (b"from", b"amazon"))


@inlined
def has_any(text: Bytes, start: int, stop: int, traits: int) -> bool:
    """The text is not empty."""
    spelling = traits & (SPACING | ANGLED | PUNCTUATED | CAPITALS | WIDE | SHORT)
    return bool(
        (traits & LONG and stop - start > _MOST_BYTES)
        or (traits & NAMES_FEED and stop - start >= _LEAST_FEED_NAME)
        or (traits & STOCK_TITLE and _word(text, start, stop)[1] == _AMAZON)
        or (traits & MARKUP and _has_markup(text, start, stop))
        or (traits & PADDED and is_padded(text, start, stop))
        or (spelling and _spelling(text, start, stop) & spelling)
        or (traits & WRAPS and _may_wrap(text, start, stop))
    )


@inlined
def is_padded(text: Bytes, start: int, stop: int) -> bool:
    last = stop - 1
    while text[last] & 0xC0 == 0x80:
        last -= 1
    return _is_space(text, start) or _is_space(text, last)


@inlined
def _is_space(text: Bytes, at: int) -> bool:
    point = text[at] if text[at] < 0x80 else code_point(text, at)[0]
    return bool(_IS_SPACE[min(point, _LAST_SPACE + 1)])


@inlined
def _spelling(text: Bytes, start: int, stop: int) -> int:
    """SPACING is any white space but single spaces."""
    found, words, is_after_space = 0, 0, True
    for at in range(start, stop):
        is_space = text[at] == _SPACE
        found |= _SPELLING[text[at]] | SPACING * (is_space & is_after_space)
        words += is_after_space & (text[at] > _SPACE) & (text[at] < 0x80)
        is_after_space = is_space
        if text[at] >= 0xC0 and _is_space(text, at):
            found |= SPACING
    return found | SHORT * (words < FEWEST_WORDS)


@inlined
def _has_markup(text: Bytes, start: int, stop: int) -> bool:
    """A tag, a character reference, an encoded word or a terminal code. `<IBM>` is none."""
    is_in_tag = False
    for block in range(start, stop, BLOCK):
        signs = bytes_equal(text, block, _OPEN) | bytes_equal(text, block, _AMPERSAND)
        signs |= bytes_equal(text, block, _EQUALS) | bytes_equal(text, block, _ESCAPE)
        while signs and block + first_bit(signs) < stop:
            at, signs = block + first_bit(signs), signs & signs - 1
            is_in_tag |= text[at] == _OPEN
            if (is_in_tag and text[at] == _EQUALS) or _opens_markup(text, at, stop):
                return True
    return False


@called
def _opens_markup(text: Bytes, at: int, stop: int) -> bool:
    sign, following = text[at], text[at + 1]
    if sign == _ESCAPE or at + 1 == stop:
        return bool(sign == _ESCAPE)
    if sign == _EQUALS:
        return bool(following == _QUESTION)
    end, name = _word(text, at + 1, stop)
    if sign == _AMPERSAND:
        return bool(following == _HASH or (end < stop and text[end] == _SEMICOLON))
    return bool(following in (_SLASH, _BANG) or name in _LONE_TAGS)


@inlined
def _word(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Where it ends, and its letters in lower case as a number."""
    name = 0
    while at < stop and _IN_WORD[text[at]]:
        at, name = at + 1, name << 8 | text[at] | 0x20
    return at, name


@called
def _may_wrap(text: Bytes, start: int, stop: int) -> bool:
    """Whether it could be mail, JSON, a feed or base64. A short word or plain prose could not."""
    at, name = _word(text, start, stop)
    if at == start or name == _FROM:
        return True
    if at == stop:
        return stop - start >= _LEAST_BASE64
    while at < stop and text[at] > _SPACE and text[at] != _COLON:
        at += 1
    spaces = at
    while at < stop and text[at] == _SPACE:
        at += 1
    return bool(at in (spaces, stop) or text[at] <= _SPACE or text[at] == _COLON)


FIRST, SECOND, BOTH = range(3)

_LETTER = np.array([it * bytes([it]).isalnum() for it in bytes(range(256)).lower()], np.uint8)
_IS_ASCII_SPACE = _IS_SPACE[:256] & (np.arange(256) < 0x80)
_K = ord("k")
_EFFORT = 4  # comparisons for each letter searched, which keeps the time linear


@inlined
def stripped(text: Bytes, span: Span) -> Span:
    start, stop = span
    while start < stop and _IS_ASCII_SPACE[text[start]]:
        start += 1
    while start < stop and _IS_ASCII_SPACE[text[stop - 1]]:
        stop -= 1
    return start, stop


@called
def kept_of(text: Bytes, first: Span, second: Span, free: int) -> int:
    """Which of two stripped texts are read, or DOUBT. `text[free:]` has room for both."""
    for start, stop in first, second:
        if start == stop or is_padded(text, start, stop):
            return DOUBT
    sizes = first[1] - first[0], second[1] - second[0]
    if matches(text, first[0], second[0], min(sizes)) == min(sizes):
        return FIRST if sizes[0] >= sizes[1] else SECOND
    middle, is_wide = _letters(text, first, free)
    end, is_other_wide = _letters(text, second, middle)
    one, other = (free, middle), (middle, end)
    if is_wide or is_other_wide:  # it can be no excerpt unless its ASCII letters are one
        is_sure = not (_search(text, one, TAIL, other) or _search(text, other, TAIL, one))
        return BOTH if is_sure else DOUBT
    kept = FIRST if middle - free >= end - middle else SECOND
    shorter, longer = (other, one) if kept == FIRST else (one, other)
    found = _search(text, shorter, TAIL * (shorter[1] - shorter[0] > 4 * TAIL), longer)
    return DOUBT if found == DOUBT else kept if found else BOTH


@inlined
def _letters(text: Bytes, span: Span, end: int) -> tuple[int, bool]:
    """Write its ASCII letters and digits at `end`. Also say whether it may have others."""
    is_wide = False
    for at in range(np.uint64(span[0]), np.uint64(span[1])):
        byte = text[at]
        text[np.uint64(end)] = _LETTER[byte]
        end += _LETTER[byte] > 0
        if byte >= 0xC0:
            following = np.int64(at) + 1
            is_wide |= byte != 0xE2 or text[following] != 0x80  # those are quotes and dashes
            if byte == 0xE2 and text[following] == 0x84 and text[following + 1] == 0xAA:
                text[end], end = _K, end + 1  # the Kelvin sign, in lower case
    return end, is_wide


@inlined
def _search(text: Bytes, sought: Span, cut: int, within: Span) -> int:
    """1 if `sought`, less its last `cut` bytes, is `within`; 0 if it is not; or DOUBT."""
    size = sought[1] - sought[0] - cut
    if size <= 0:
        return 1
    stop, effort = within[1] - size + 1, _EFFORT * (within[1] - within[0])
    for block in range(within[0], stop, BLOCK):
        places = bytes_equal(text, block, text[sought[0]])
        places &= bytes_equal(text, block + size - 1, text[sought[0] + size - 1])
        while places and block + first_bit(places) < stop:
            same = matches(text, sought[0], block + first_bit(places), size)
            places, effort = places & places - 1, effort - same
            if same == size or effort < 0:
                return 1 if same == size else DOUBT
    return 0


MAX_RECIPIENTS, MAX_BODIES = 16, 3
# A body's flags. Below these is a bit for each of its values that is HTML even if it has no tags.
MAY_BE_BLANK, NEEDS_PYTHON = 1 << MAX_BODIES, 2 << MAX_BODIES
_FIELD_COUNT = len(FIELDS)
_LINE_FEED = ord("\n")


def template(barred: Sequence[int], sources: Sequence[Sequence[int]], flags: int) -> bytes:
    """For each value, the traits that it may not have; for each field, the values that fill it.

    After the body's flags, it is written as lists of numbers, each after its length.
    """
    checks = [each for value, traits in enumerate(barred) if traits for each in (value, traits)]
    numbers = [number for own in (checks, *sources) for number in (len(own), *own)]
    return np.array([len(numbers), flags, *numbers], np.int32).tobytes()


NO_TEMPLATE = np.zeros(1, np.int32).tobytes()


def fill(templates: Sequence[bytes], groups: Longs, values: Values) -> tuple[Encoded, Flags]:
    """The messages of the records that fit their groups' templates, and which those are."""
    starts = np.array([0, *accumulate(map(len, templates))])[groups] // len(NO_TEMPLATE)
    fits = np.zeros(len(values.firsts) - 1, bool)
    spans = np.empty((len(fits), _FIELD_COUNT, 2), np.int64)
    flags = np.empty(len(fits), np.int64)
    code = np.frombuffer(b"".join(templates), np.int32)
    spans = spans[: _fill(code, starts, values, spans, flags, fits)]
    if len(marked := np.flatnonzero(flags[: len(spans)] & NEEDS_PYTHON)):
        start, stop = spans[marked, BODY].T
        sizes = np.fromiter(_show_bodies(values.data.data, start, stop, flags[marked]), np.int64)
        spans[marked, BODY, STOP] = start + sizes
        may_be_title = sizes == spans[marked, TITLE, STOP] - spans[marked, TITLE, START]
        left = marked[(sizes == DOUBT) | may_be_title]
        fits[np.flatnonzero(fits)[left]] = False
        spans = np.delete(spans, left, axis=0)
    return Encoded(values.data, spans), fits


def _show_bodies(data: memoryview, starts: Longs, stops: Longs, flags: Longs) -> Iterator[int]:
    """Writes over each body what it shows, and yields the new size, or DOUBT."""
    for start, stop, own in zip(starts.tolist(), stops.tolist(), flags.tolist(), strict=True):
        text = visible_body(str(data[start:stop], "utf-8"), own)
        if text is None or (size := len(body := text.encode())) > stop - start:
            yield DOUBT
        else:
            data[start : start + size] = body
            yield size


def visible_body(written: str, flags: int) -> str | None:
    """From values with a zero byte between them. None if the record is left to the reader."""
    if "\0" in written:
        texts = [visible_body(it, flags >> n & 1) for n, it in enumerate(written.split("\0"))]
        return None if None in texts else joined(filter(None, texts))
    text = readable(written, flags & 1 == 1)
    # The reader may look elsewhere for a body that shows nothing, and strips some bodies.
    if (bare := text.strip()) != text and (not bare or written == written.strip()):
        return None
    return text if text or flags & MAY_BE_BLANK else None


@kernel
def _fill(
    templates: Ints, starts: Longs, values: Values, spans: Longs, flags: Longs, fits: Flags
) -> int:
    count, free = 0, after_values(values, values.firsts[len(fits)])
    for record in range(len(fits)):
        at, first = starts[record], values.firsts[record]
        if templates[at] and _passes(templates, at + 2, values, first):
            own, sources = templates[at + 1], at + 3 + templates[at + 2]
            after, flags[count] = _fields(
                templates, sources, values, first, spans[count], free, own
            )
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
def _fields(
    templates: Ints, at: int, values: Values, first: int, spans: Longs, free: int, flags: int
) -> tuple[int, int]:
    """Joined values are written at `free`. Return where they end, and the body's flags."""
    for field in range(_FIELD_COUNT):
        count, span = templates[at], (0, 0)
        for member in range(at + 1, at + 1 + count * (field == BODY)):
            start, stop = _span(values, first + templates[member])
            flags |= NEEDS_PYTHON * _has_markup(values.data, start, stop)
        if count == 1:
            span = _span(values, first + templates[at + 1])
        elif count and field == BODY and not flags & NEEDS_PYTHON:
            span = _pair(values, first + templates[at + 1], first + templates[at + 2], free)
        elif count:
            separator = 0 if field == BODY else _SPACE
            span = _listed(values, first, templates[at + 1 : at + 1 + count], free, separator)
        if span[START] == DOUBT:
            return DOUBT, flags
        spans[field, START], spans[field, STOP] = span
        at, free = at + 1 + count, max(free, span[STOP])
    title, body = (spans[TITLE, START], spans[TITLE, STOP]), (spans[BODY, START], spans[BODY, STOP])
    # With `read.title`, the reader drops a body that only repeats it.
    is_repeated = title[STOP] > title[START] and _are_equal(values, title, body)
    return DOUBT if is_repeated else free, flags


@inlined
def _span(values: Values, value: int) -> Span:
    return values.spans[value, START], values.spans[value, STOP]


@inlined
def _are_equal(values: Values, one: Span, other: Span) -> bool:
    size = one[STOP] - one[START]
    is_as_long = size == other[STOP] - other[START]
    return is_as_long and matches(values.data, one[START], other[START], size) == size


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
def _listed(values: Values, first: int, members: Ints, free: int, separator: int) -> Span:
    """Recipients, or the texts of a body. The reader names each recipient only once."""
    text, end = values.data, free
    for index in range(len(members)):
        own = _span(values, first + members[index])
        for earlier in members[:index]:
            if separator and _are_equal(values, own, _span(values, first + earlier)):
                return DOUBT, DOUBT
        end = append_byte(text, append(text, end, text, own), separator)
    return free, end - 1
