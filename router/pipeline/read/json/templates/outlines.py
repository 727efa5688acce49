"""Takes the values out of JSON records. What is left of each is its outline.

In an outline, one control character stands for a value and says its kind. Keys, brackets, empty
strings, 0, true, false and null stay as written. So a record is sound JSON if its outline is, and
the kernel need only check the values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import BLOCK, bytes_below, bytes_equal, first_bit
from router.kernels.utf8 import append, append_byte
from router.pipeline.read.encoded import START, STOP
from router.pipeline.read.json.templates.grouping import Groups, join_group, make_groups
from router.pipeline.read.json.templates.strings import DOUBT, QUOTE, copy_string

# A WORD is ASCII with no space. `<a@b>` is BRACKETED, and `Name <a@b>` is a MAILBOX of two values.
# A NUMBER is written as Python would write it.
TEXT, WORD, ADDRESS, BRACKETED, MAILBOX, NUMBER, ODD_NUMBER = KINDS = range(1, 8)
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


class Values(NamedTuple):
    data: Bytes  # unescaped; more than half of it is spare
    spans: Longs  # by value, its START and its STOP
    firsts: Longs  # by record, its first value; and then the count of all


def take_apart(records: Sequence[bytes]) -> tuple[Groups, Values]:
    """Their outlines, and their values. A record that is in doubt has an empty outline."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    data = np.frombuffer(b"\0".join([*records, bytes(_SPARE)]), np.uint8)
    most = min(len(data), (MAX_VALUES + 2) * len(records))
    values = Values(
        np.empty(2 * len(data), np.uint8),
        np.empty((most, 2), np.int64),
        np.zeros(len(records) + 1, np.int64),
    )
    groups = make_groups(len(records), len(data))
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
    count, free = first, after_values(values, first)
    while at < stop:
        byte, kind, filled = data[at], 0, free
        if byte == QUOTE:
            after, filled = copy_string(data, at + 1, values.data, free)
            if after != DOUBT and filled > free and not _is_key(data, after):
                kind = _string_kind(values.data, free, filled)
        elif _IS_DIGIT[byte] or byte == _MINUS:
            after, kind = _number(data, at)
            filled = append(values.data, free, data, (at, after))
        elif byte >= _SPACE or _IS_SPACE[byte]:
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
        is_word &= at + first_bit(bytes_below(text, at, _SPACE + 1) | 1 << BLOCK) >= min(
            stop, at + BLOCK
        )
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
        is_usual &= at == whole + 2 or data[at - 1] != _ZERO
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
