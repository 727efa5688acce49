"""Copies a JSON string without its escapes, if it is valid and needs no Unicode composition."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_below, bytes_equal, copy_block, first_bit

DOUBT = -1  # in place of a position: the reader must decide
QUOTE, _BACKSLASH, _SPACE, _U = b'"\\ u'

# Text of these characters alone is in normal form C. Each pair is a first and a last code point.
COMPOSED = np.array(
    [
        *((0, 0x2FF), (0x388, 0x482), (0x48A, 0x590), (0x5D0, 0x60F), (0x620, 0x64A)),
        *((0x660, 0x66F), (0x1E00, 0x1EFF), (0x2002, 0x20CF), (0x2100, 0x2125), (0x212C, 0x2328)),
        *((0x232B, 0x2ADB), (0x3000, 0x3029), (0x3030, 0x3098), (0x309B, 0x9FFF)),
        *((0xAC00, 0xD7A3), (0xFE00, 0xFE1F), (0xFE30, 0xFF9D), (0xFFA0, 0xFFFD)),
        (0x1F000, 0x1FAFF),
    ]
)
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_DIGITS = np.full(256, -(1 << 20))
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@called
def copy_string(data: Bytes, at: int, out: Bytes, to: int) -> tuple[int, int]:
    """Return the places after the string and after its copy. A 0 must end the message."""
    if data[at] != QUOTE:
        return DOUBT, to
    at += 1
    while at != DOUBT:
        copy_block(data, at, out, to)
        special = bytes_equal(data, at, QUOTE) | bytes_equal(data, at, _BACKSLASH)
        special |= bytes_below(data, at, _SPACE)  # controls, and all that is not ASCII
        if not special:
            at, to = at + BLOCK, to + BLOCK
            continue
        at, to = at + first_bit(special), to + first_bit(special)
        byte, following = data[np.uint64(at)], _ESCAPED[data[np.uint64(at + 1)]]
        if byte == QUOTE:
            return at + 1, to
        if byte == _BACKSLASH and following:
            out[np.uint64(to)] = following
            at, to = at + 2, to + 1
        else:
            at, to = _copy_characters(data, at, out, to)
    return DOUBT, to


@called
def _copy_characters(data: Bytes, at: int, out: Bytes, to: int) -> tuple[int, int]:
    while True:
        point, at = _by_number(data, at) if data[at] == _BACKSLASH else _from_utf8(data, at)
        if not _is_composed(point):
            return DOUBT, to
        size = _size(point)
        out[to] = (0xF00 >> size if size > 1 else 0) & 0xFF | point >> 6 * (size - 1)
        for place in range(1, size):
            out[to + place] = 0x80 | point >> 6 * (size - 1 - place) & 0x3F
        to += size
        if data[at] < 0x80:
            return at, to


@inlined
def _by_number(data: Bytes, at: int) -> tuple[int, int]:
    """A code point and the place after it. What is wrong gives a negative one, or a surrogate."""
    high, low = _unit(data, at), _unit(data, at + 6)
    if 0xD800 <= high < 0xDC00 <= low < 0xE000:
        return 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF), at + 12
    return high, at + 6


@inlined
def _unit(data: Bytes, at: int) -> int:
    unit = 0 if data[at] == _BACKSLASH and data[at + 1] == _U else DOUBT
    for place in range(at + 2, at + 6):
        unit = unit * 16 + _DIGITS[data[place]]
    return unit


@inlined
def _from_utf8(data: Bytes, at: int) -> tuple[int, int]:
    lead = np.int64(data[at])
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point, valid = int(lead & 0x7F >> size), 0xC0 <= lead < 0xF8
    for place in range(at + 1, at + size):
        point, valid = point << 6 | data[place] & 0x3F, valid and data[place] >> 6 == 2
    return point if valid and _size(point) == size else DOUBT, at + size


@inlined
def _size(point: int) -> int:
    return 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)


@inlined
def _is_composed(point: int) -> bool:
    for row in range(len(COMPOSED)):
        if point <= COMPOSED[row, 1]:
            return bool(point >= COMPOSED[row, 0])
    return False
