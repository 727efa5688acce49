"""Takes the values out of JSON records. What is left of each is its outline.

In an outline, one control character stands for a value and says its kind. Keys, brackets, empty
strings, 0, true, false and null stay as written. So a record is sound JSON if its outline is, and
the kernel need only check the values. An object that came inside a string is taken apart too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import (
    BLOCK,
    bytes_below,
    bytes_equal,
    copy_block,
    eight_bytes,
    first_bit,
)
from router.kernels.utf8 import append, append_byte, code_point
from router.pipeline.read.encoded import START, STOP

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


_SLOT_BITS = 12
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Groups(NamedTuple):
    """Outlines that fall in one slot take it in turns. That only makes more groups."""

    outlines: Bytes  # one after another, each filled up to whole words with zeros
    starts: Longs  # of each group's outline, and then of the free room
    numbers: Longs  # by record, its group
    slots: Longs  # by hash, a group

    def counted(self) -> list[tuple[bytes, int]]:
        """Each group's outline, and how many records it has."""
        counts = np.bincount(self.numbers).tolist()
        starts = self.starts[: len(counts) + 1].tolist()
        written = self.outlines[: starts[-1]].tobytes()
        spans = zip(starts, starts[1:], counts, strict=False)
        return [(written[start:stop].rstrip(b"\0"), count) for start, stop, count in spans]


@inlined
def join_group(groups: Groups, count: int, record: int, end: int) -> int:
    """The record's outline is in the free room, up to `end`. Return the new count of groups."""
    text, start = groups.outlines, groups.starts[count]
    for at in range(end, end + 8):
        text[at] = 0
    size, key = end - start + 7 & ~7, np.uint64(0)
    for at in range(start, start + size, 8):
        key = (key ^ key >> np.uint64(32) ^ eight_bytes(text, at)) * _MULTIPLIER
    slot = key >> np.uint64(64 - _SLOT_BITS)
    group, difference = groups.slots[slot], np.uint64(1)
    if count and groups.starts[group + 1] - groups.starts[group] == size:
        difference, known = np.uint64(0), groups.starts[group]
        for at in range(0, size, 8):
            difference |= eight_bytes(text, start + at) ^ eight_bytes(text, known + at)
    if difference:
        group = groups.slots[slot] = count
        count += 1
        groups.starts[count] = start + size
    groups.numbers[record] = group
    return count


# A WORD is ASCII with no space. `<a@b>` is BRACKETED, and `Name <a@b>` is a MAILBOX of two values.
# A NUMBER is written as Python would write it.
TEXT, WORD, ADDRESS, BRACKETED, MAILBOX, NUMBER, ODD_NUMBER = KINDS = range(1, 8)
INNER = 8  # stands for each quote of a string that holds an object
MAX_VALUES = 200  # in a record
_MAX_WORD = 256  # bytes, also of an address or a mailbox
_MAX_INTEGER, _MAX_DECIMAL, _MAX_NUMBER = 19, 16, 40  # characters
_SPARE = 2 * BLOCK

_LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_IS_SPACE, _IS_DIGIT, _ENDS_VALUE, _IS_LETTER, _IN_NAME, _IN_ADDRESS = (
    np.isin(np.arange(256), list(members))
    for members in (
        *(b" \t\r\n", b"0123456789", b" \t\r\n,]}"),
        *(_LETTERS, _LETTERS + b"0123456789_.-", _LETTERS + b"0123456789_.+-"),
    )
)
_COLON, _MINUS, _PLUS, _POINT, _ZERO, _AT, _OPEN, _CLOSE, _SPACE, _E = b":-+.0@<> e"
_OPEN_BRACE, _CLOSE_BRACE = b"{}"


class Values(NamedTuple):
    data: Bytes  # unescaped; more than half of it is spare
    spans: Longs  # by value, its START and its STOP
    firsts: Longs  # by record, its first value; and then the count of all


def take_apart(records: Sequence[bytes]) -> tuple[Groups, Values]:
    """Their outlines, and their values. A record that is in doubt has an empty outline."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    data = np.frombuffer(bytearray(1).join([*records, bytes(_SPARE)]), np.uint8)
    most = min(len(data), (MAX_VALUES + 2) * len(records))
    values = Values(
        np.empty(2 * len(data), np.uint8),
        np.empty((most, 2), np.int64),
        np.zeros(len(records) + 1, np.int64),
    )
    starts, slots = np.zeros(len(records) + 1, np.int64), np.zeros(1 << _SLOT_BITS, np.int64)
    room = np.empty(len(data) + 8 * len(records), np.uint8)
    groups = Groups(room, starts, np.empty_like(sizes), slots)
    _take_apart(data, sizes, groups, values)
    return groups, values


@kernel
def _take_apart(data: Bytes, sizes: Longs, groups: Groups, values: Values) -> None:
    start = group_count = 0
    for record in range(len(sizes)):
        first, stop, free = values.firsts[record], start + sizes[record], groups.starts[group_count]
        end, count = _record(data, start, stop, groups.outlines, free, values, first)
        group_count = join_group(groups, group_count, record, free if end == DOUBT else end)
        values.firsts[record + 1], start = count, stop + 1


@inlined
def _record(
    data: Bytes, at: int, stop: int, outlines: Bytes, end: int, values: Values, first: int
) -> tuple[int, int]:
    """Return where its outline ends, and the new count of values."""
    count, free, inner_stop = first, after_values(values, first), DOUBT
    while at < stop:
        byte, kind, filled = data[at], 0, free
        if byte == QUOTE:
            after, filled = copy_string(data, at + 1, values.data, free)
            if after != DOUBT and filled > free and not _is_key(data, after):
                if at > inner_stop and _is_object(values.data, free, filled):
                    inner_stop, end = after - 1, append_byte(outlines, end, INNER)
                    at = _write_back(values.data, free, filled, data, inner_stop)
                    continue
                kind = _string_kind(values.data, free, filled)
        elif _IS_DIGIT[byte] or byte == _MINUS:
            after, kind = _number(data, at)
            filled = append(values.data, free, data, (at, after))
        elif byte >= _SPACE or _IS_SPACE[byte] or at == inner_stop:
            at, end = at + 1, append_byte(outlines, end, byte)
            continue
        else:
            after = DOUBT
        if after == DOUBT or count - first >= MAX_VALUES:
            return DOUBT, first
        if kind:
            count = _note(values, count, kind, free, filled)
            end, free = append_byte(outlines, end, kind), filled
        else:
            end = append(outlines, end, data, (at, after))
        at = after
    return end, count


@inlined
def _is_object(text: Bytes, start: int, stop: int) -> bool:
    """Text such as `{name}` is none."""
    has_braces = text[start] == _OPEN_BRACE and text[stop - 1] == _CLOSE_BRACE
    return bool(has_braces and (text[start + 1] == QUOTE or _IS_SPACE[text[start + 1]]))


@called
def _write_back(text: Bytes, start: int, stop: int, data: Bytes, quote: int) -> int:
    """Put an unescaped string before its closing quote, to be read again. Return its start."""
    at, data[quote] = quote - (stop - start), INNER
    for offset in range(stop - start):
        data[np.uint64(at + offset)] = text[np.uint64(start + offset)]
    return at


@inlined
def after_values(values: Values, count: int) -> int:
    """Where the room after the first `count` values starts."""
    return int(values.spans[count - 1, STOP]) if count else 0


@inlined
def _is_key(data: Bytes, after: int) -> bool:
    while _IS_SPACE[data[after]]:
        after += 1
    return bool(data[after] == _COLON)


@inlined
def _note(values: Values, count: int, kind: int, start: int, stop: int) -> int:
    if kind == MAILBOX:
        bracket = _name_end(values.data, start, stop) + 1
        values.spans[count, START], values.spans[count, STOP] = start, bracket - 1
        count, start = count + 1, bracket
    inside = int(kind in (MAILBOX, BRACKETED))
    values.spans[count, START], values.spans[count, STOP] = start + inside, stop - inside
    return count + 1


@inlined
def _string_kind(text: Bytes, start: int, stop: int) -> int:
    if stop - start > _MAX_WORD:
        return TEXT
    is_word, has_at = True, False
    for at in range(start, stop, BLOCK):
        space = at + first_bit(bytes_below(text, at, _SPACE + 1) | 1 << BLOCK)
        is_word &= space >= min(stop, at + BLOCK)
        has_at |= first_bit(bytes_equal(text, at, _AT)) < min(stop - at, BLOCK)
    kind = _address_kind(text, start, stop) if has_at else 0
    return kind or (WORD if is_word else TEXT)


@called
def _address_kind(text: Bytes, start: int, stop: int) -> int:
    """0 unless it is so plain that any parser would agree on it."""
    if text[stop - 1] != _CLOSE:
        return ADDRESS * _is_address(text, start, stop)
    if text[start] == _OPEN:
        return BRACKETED * _is_address(text, start + 1, stop - 1)
    at = _name_end(text, start, stop)
    has_name = _IS_LETTER[text[start]] and text[at] == _SPACE and text[at + 1] == _OPEN
    return MAILBOX * (has_name and _is_address(text, at + 2, stop - 1))


@inlined
def _name_end(text: Bytes, at: int, stop: int) -> int:
    while at < stop - 1 and (_IN_NAME[text[at]] or (text[at] == _SPACE and _IN_NAME[text[at + 1]])):
        at += 1
    return at


@inlined
def _is_address(text: Bytes, start: int, stop: int) -> bool:
    others = signs = 0
    for at in range(start, stop):
        others, signs = others + (not _IN_ADDRESS[text[at]]), signs + (text[at] == _AT)
    return others == signs == 1 and text[start] != _AT and text[stop - 1] != _AT


@inlined
def _number(data: Bytes, start: int) -> tuple[int, int]:
    """Where it ends, and its kind."""
    first = start + (data[start] == _MINUS)
    at = whole = first + 1 if data[first] == _ZERO else _digits(data, first, _MAX_NUMBER)
    is_usual = at - start <= _MAX_INTEGER
    if at != DOUBT and data[at] == _POINT:
        at = _digits(data, at + 1, _MAX_NUMBER)
        is_usual = at - start <= _MAX_DECIMAL and data[first] != _ZERO
        is_usual &= at in (DOUBT, whole + 2) or data[at - 1] != _ZERO
    if at != DOUBT and data[at] | 0x20 == _E:
        is_usual = False
        at = _digits(data, at + 1 + (data[at + 1] in (_PLUS, _MINUS)), 2)
    if at == DOUBT or not _ENDS_VALUE[data[at]]:
        return DOUBT, 0
    if at == whole and data[first] == _ZERO:
        return at, 0
    return at, NUMBER if is_usual else ODD_NUMBER


@inlined
def _digits(data: Bytes, start: int, most: int) -> int:
    at = start
    while _IS_DIGIT[data[at]]:
        at += 1
    return at if 0 < at - start <= most else DOUBT
