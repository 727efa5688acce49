"""As much of MessagePack as a row of fields needs, inside kernels."""

import math

from router.kernels.arrays import Bytes
from router.kernels.compiled import inlined

_NULL = -1
_FLOAT, _SIGNED = 0xCB, 0xD0  # four unsigned widths lie between; four signed start at _SIGNED
_ZERO, _POINT, _MINUS = b"0.-"
_DECIMALS = 4


@inlined
def length_at(packed: Bytes, at: int) -> tuple[int, int]:
    """The length of the array, string or bytes at `at`, and where its content begins."""
    tag = packed[at]
    if tag < 0xC0:  # a short array or string has its length in the tag
        return tag & (0x0F if tag < 0xA0 else 0x1F), at + 1
    if tag == 0xC0:
        return _NULL, at + 1
    width = 1 if tag in (0xC4, 0xD9) else 2 if tag in (0xC5, 0xDA, 0xDC) else 4
    return _big_endian(packed, at + 1, width), at + 1 + width


@inlined
def is_number(packed: Bytes, at: int) -> bool:
    return bool(packed[at] < 0x80 or packed[at] >= 0xE0 or _FLOAT <= packed[at] < _SIGNED + 4)


@inlined
def put_number(packed: Bytes, at: int, text: Bytes, end: int) -> tuple[int, int]:
    """Spell it as JSON does. A float is taken to be from 0 to 1, with at most four decimals."""
    tag = packed[at]
    if tag == _FLOAT:
        return at + 9, _put_share(_big_endian(packed, at + 1, 8), text, end)
    width = 0 if tag < 0x80 or tag >= 0xE0 else 1 << (tag & 3)
    number = _big_endian(packed, at + 1, width) if width else _big_endian(packed, at, 1)
    if tag >= _SIGNED:
        unused = 64 - 8 * max(width, 1)
        number = number << unused >> unused
    return at + 1 + width, _put_integer(number, text, end)


@inlined
def _put_share(bits: int, text: Bytes, end: int) -> int:
    share = math.ldexp(float(bits & (1 << 52) - 1 | 1 << 52), (bits >> 52 & 0x7FF) - 1075)
    steps, unit = round(min(share, 1.0) * 10**_DECIMALS), 10**_DECIMALS
    text[end], text[end + 1], end = _ZERO + steps // unit, _POINT, end + 2
    while True:
        steps, unit = steps % unit, unit // 10
        text[end], end = _ZERO + steps // unit, end + 1
        if steps % unit == 0:
            return end


@inlined
def _put_integer(number: int, text: Bytes, end: int) -> int:
    if number < 0:
        text[end], end = _MINUS, end + 1
    rest = -abs(number)  # the lowest number has no positive twin
    digits, left = 1, rest
    while left <= -10:
        digits, left = digits + 1, (left + 9) // 10
    for place in range(end + digits - 1, end - 1, -1):
        left = (rest + 9) // 10
        text[place], rest = _ZERO + 10 * left - rest, left
    return end + digits


@inlined
def _big_endian(packed: Bytes, at: int, width: int) -> int:
    number = 0
    for index in range(at, at + width):
        number = number << 8 | packed[index]
    return number
