"""Columns of fields to Kafka's records."""

from typing import NamedTuple

import numpy as np

from router.connectors.kafka.headers import DECISION, ORIGIN
from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK, copy_block

NULL = -1
PADDING = bytes(BLOCK)  # fields are copied in whole blocks
_DECISION_HEADERS, _OWN_HEADERS = len(DECISION), len(DECISION) + len(ORIGIN)
_KEY, _VALUE, _FIRST_HEADER = range(3)


class Columns(NamedTuple):
    """The fields are numbered in this order:

    - the names of DECISION and ORIGIN;
    - the name and the value of each other header, record by record;
    - whole columns, with a field for each record: keys, values, and each of DECISION and ORIGIN.
    """

    data: Bytes  # all the fields, and then PADDING
    starts: Longs  # of each field, in `data`
    lengths: Longs  # of each field, or NULL
    others: Longs  # the first field of each record's other headers, and then their end
    has_decision: Bytes


def encode_records(columns: Columns, rows: range, start: int, room: int) -> tuple[Bytes, int]:
    """Returns a buffer with records from `start` on, and how many rows fitted in `room` bytes.

    The first always does.
    """
    count, size = _fit(columns, rows.start, rows.stop, room)
    buffer = np.empty(start + size + BLOCK, np.uint8)
    _write(columns, rows.start, count, buffer, start)
    return buffer[: start + size], count


@kernel
def _fit(columns: Columns, first: int, stop: int, room: int) -> tuple[int, int]:
    total = 0
    for row in range(first, stop):
        size = _record_size(columns, row, row - first)
        size += _varint_size(size)
        if total and total + size > room:
            return row - first, total
        total += size
    return stop - first, total


@kernel
def _write(columns: Columns, first: int, count: int, buffer: Bytes, at: int) -> None:
    for row in range(first, first + count):
        at = _put_varint(buffer, at, _record_size(columns, row, row - first))
        buffer[at] = buffer[at + 1] = 0  # no attributes, and the batch's own time
        at = _put_varint(buffer, at + 2, row - first)
        at = _put_field(columns, _cell(columns, _KEY, row), buffer, at)
        at = _put_field(columns, _cell(columns, _VALUE, row), buffer, at)
        at = _put_varint(buffer, at, _header_count(columns, row))
        for field in range(columns.others[row], columns.others[row + 1]):
            at = _put_field(columns, field, buffer, at)
        for name in range(_first_own_header(columns, row), _OWN_HEADERS):
            at = _put_field(columns, name, buffer, at)
            at = _put_field(columns, _cell(columns, _FIRST_HEADER + name, row), buffer, at)


@inlined
def _record_size(columns: Columns, row: int, offset: int) -> int:
    """Of what `_write` puts after the size itself."""
    size = 2 + _varint_size(offset) + _varint_size(_header_count(columns, row))
    for column in (_KEY, _VALUE):
        size += _field_size(columns, _cell(columns, column, row))
    for field in range(columns.others[row], columns.others[row + 1]):
        size += _field_size(columns, field)
    for name in range(_first_own_header(columns, row), _OWN_HEADERS):
        size += _field_size(columns, name)
        size += _field_size(columns, _cell(columns, _FIRST_HEADER + name, row))
    return size


@inlined
def _cell(columns: Columns, column: int, row: int) -> int:
    rows = len(columns.has_decision)
    return int(columns.others[rows] + column * rows + row)


@inlined
def _first_own_header(columns: Columns, row: int) -> int:
    return 0 if columns.has_decision[row] else _DECISION_HEADERS


@inlined
def _header_count(columns: Columns, row: int) -> int:
    others = (columns.others[row + 1] - columns.others[row]) // 2
    return int(others + _OWN_HEADERS - _first_own_header(columns, row))


@inlined
def _field_size(columns: Columns, field: int) -> int:
    return int(_varint_size(columns.lengths[field]) + max(columns.lengths[field], 0))


@inlined
def _put_field(columns: Columns, field: int, buffer: Bytes, at: int) -> int:
    at, length = _put_varint(buffer, at, columns.lengths[field]), max(columns.lengths[field], 0)
    for block in range(0, length, BLOCK):
        copy_block(columns.data, columns.starts[field] + block, buffer, at + block)
    return int(at + length)


@inlined
def _varint_size(number: int) -> int:
    size, rest = 1, _zigzag(number) >> 7
    while rest:
        size, rest = size + 1, rest >> 7
    return size


@inlined
def _put_varint(buffer: Bytes, at: int, number: int) -> int:
    rest = _zigzag(number)
    while rest > 0x7F:
        buffer[at] = rest & 0x7F | 0x80
        at, rest = at + 1, rest >> 7
    buffer[at] = rest
    return at + 1


@inlined
def _zigzag(number: int) -> int:
    return (number << 1) ^ (number >> 63)
