"""Unescapes a JSON string, and checks its UTF-8."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_below, bytes_equal, copy_block, first_bit
from router.kernels.utf8 import append_byte, code_point

DOUBT = -1  # in place of a position: the record is left to the reader
QUOTE, _BACKSLASH, _UNICODE = b'"\\u'

_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(1 << 20), np.int64)  # any other sign makes the whole number negative
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_LEAST = np.array([0, 0, 0x80, 0x800, 0x10000])  # the first code point that takes so many bytes
_LEAD = np.array([0, 0, 0xC0, 0xE0, 0xF0])


@inlined
def copy_string(data: Bytes, at: int, out: Bytes, end: int) -> tuple[int, int]:
    """From after its opening quote. Return where it ends in `data`, and in `out`.

    A zero byte follows every record, so one that is cut short stops there.
    """
    while at != DOUBT:
        copy_block(data, at, out, end)
        special = bytes_equal(data, at, QUOTE) | bytes_equal(data, at, _BACKSLASH)
        plain = first_bit(special | bytes_below(data, at, 0x20) | 1 << BLOCK)  # or not ASCII
        at, end = at + plain, end + plain
        if plain == BLOCK:
            continue
        if data[at] == QUOTE:
            return at + 1, end
        if data[at] != _BACKSLASH:
            at, end = _copy_wide(data, at, out, end)
        elif _ESCAPED[data[at + 1]]:
            at, end = at + 2, append_byte(out, end, _ESCAPED[data[at + 1]])
        else:
            at, end = _copy_numbered(data, at, out, end)
    return DOUBT, end


@called
def _copy_wide(data: Bytes, at: int, out: Bytes, end: int) -> tuple[int, int]:
    """A run of characters that are not ASCII."""
    while 0xC2 <= data[at] <= 0xF4:
        point, after = code_point(data, at)
        if point < _LEAST[after - at] or not _is_character(point):
            return DOUBT, end
        end = append_byte(out, end, data[at])
        for following in range(at + 1, after):
            if data[following] & 0xC0 != 0x80:
                return DOUBT, end
            end = append_byte(out, end, data[following])
        at = after
    return at if 0x20 <= data[at] < 0x80 else DOUBT, end


@called
def _copy_numbered(data: Bytes, at: int, out: Bytes, end: int) -> tuple[int, int]:
    r"""An escape such as \u00e9, or a pair of them."""
    point, at = _code_unit(data, at), at + 6
    if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(data, at) < 0xE000:
        point, at = 0x10000 + (point - 0xD800 << 10) + _code_unit(data, at) - 0xDC00, at + 6
    if not _is_character(point):
        return DOUBT, end
    if point < 0x80:
        return at, append_byte(out, end, point)
    size = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    for back in range(size - 1, 0, -1):
        out[end + back], point = 0x80 | point & 0x3F, point >> 6
    out[end] = _LEAD[size] | point
    return at, end + size


@inlined
def _code_unit(data: Bytes, at: int) -> int:
    """Negative if there is none."""
    unit = 0
    for digit in range(at + 2, at + 6):
        unit = unit * 16 + _HEX[data[digit]]
    return unit if data[at] == _BACKSLASH and data[at + 1] == _UNICODE else DOUBT


@inlined
def _is_character(point: int) -> bool:
    return 0 < point < 0xD800 or 0xE000 <= point < 0x110000
