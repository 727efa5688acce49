"""Steps over JSON that is not read, and makes sure that it is valid."""

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import eight_bytes
from router.pipeline.classify.stories.strings import DOUBT, QUOTE, copy_string

OPEN, CLOSE, COMMA, COLON = b"{},:"
_OPEN_LIST, _CLOSE_LIST, _MINUS, _POINT, _ZERO, _NINE = b"[]-.09"
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_MOST_DEPTH = 30
_MOST_DIGITS = 18


@inlined
def after_space(data: Bytes, at: int) -> int:
    while data[at] <= 0x20 and data[at] in (0x20, 0x0A, 0x0D, 0x09):
        at += 1
    return at


@inlined
def after_sign(data: Bytes, at: int, sign: int) -> int:
    """Past a sign and the space on both sides of it."""
    if at == DOUBT:
        return DOUBT
    at = after_space(data, at)
    return after_space(data, at + 1) if data[at] == sign else DOUBT


@inlined
def after_whole_number(data: Bytes, at: int) -> int:
    end = _after_digits(data, at)
    return DOUBT if end > at + 1 and data[at] == _ZERO else end


@called
def after_value(data: Bytes, at: int, spare: Bytes, to: int) -> int:
    """Strings are copied to `spare[to:]`, and forgotten."""
    nesting = 1  # under this bit, a bit for each open bracket: 1 for an object, 0 for a list
    while at != DOUBT and not nesting >> _MOST_DEPTH:
        byte = data[at]
        if byte != OPEN and byte != _OPEN_LIST:
            at = _after_scalar(data, at, spare, to)
        else:
            at, nesting = after_space(data, at + 1), nesting << 1 | (byte == OPEN)
            if data[at] != _closer(nesting):
                at = _to_member(data, at, nesting, spare, to)
                continue
        while at != DOUBT and nesting > 1 and data[after_space(data, at)] == _closer(nesting):
            at, nesting = after_space(data, at) + 1, nesting >> 1
        if nesting == 1:
            return at
        at = _to_member(data, after_sign(data, at, COMMA), nesting, spare, to)
    return DOUBT


@inlined
def _closer(nesting: int) -> int:
    return CLOSE if nesting & 1 else _CLOSE_LIST


@inlined
def _to_member(data: Bytes, at: int, nesting: int, spare: Bytes, to: int) -> int:
    if at == DOUBT or not nesting & 1:
        return at
    return after_sign(data, copy_string(data, at, spare, to)[0], COLON)


@inlined
def _after_scalar(data: Bytes, at: int, spare: Bytes, to: int) -> int:
    if data[at] == QUOTE:
        return copy_string(data, at, spare, to)[0]
    word = int(eight_bytes(data, at) & 0xFF_FFFF_FFFF)
    if word == _FALSE:
        return at + 5
    if word & 0xFFFF_FFFF in (_TRUE, _NULL):
        return at + 4
    at = after_whole_number(data, at + (data[at] == _MINUS))
    return _after_digits(data, at + 1) if at != DOUBT and data[at] == _POINT else at


@inlined
def _after_digits(data: Bytes, at: int) -> int:
    end = at
    while _ZERO <= data[end] <= _NINE:
        end += 1
    return end if 0 < end - at <= _MOST_DIGITS else DOUBT
