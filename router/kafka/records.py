"""Rows of fields to Kafka's records.

msgspec flattens Python's strings and bytes into MessagePack far faster than a loop can visit
them, and a kernel then only has to change the framing.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from router.compiled import inlined, kernel
from router.kafka.headers import Field

Bytes = NDArray[np.uint8]

_MOST_FRAMING = 17  # a record: no field's length takes more room in Kafka than in MessagePack
_NULL = -1


def encode_records(rows: Sequence[Sequence[Field]], start: int, room: int) -> tuple[Bytes, int]:
    """A row is a key, a value, and names and values of headers.

    Returns a buffer with records from `start` on, and how many rows fitted in `room` bytes.
    The first always does.
    """
    packed = np.frombuffer(msgspec.msgpack.encode(rows), np.uint8)
    buffer = np.empty(start + len(packed) + _MOST_FRAMING * len(rows), np.uint8)
    end, count = _reframe(packed, buffer, start, start + room)
    return buffer[:end], count


@kernel
def _reframe(packed: Bytes, buffer: Bytes, end: int, limit: int) -> tuple[int, int]:
    rows, at = _length(packed, 0)
    for offset in range(rows):
        fields, at = _length(packed, at)
        headers = fields // 2 - 1
        size, ahead = 2 + _varint_size(offset) + _varint_size(headers), at
        for _ in range(fields):
            length, ahead = _length(packed, ahead)
            size += _varint_size(length) + max(length, 0)
            ahead += max(length, 0)
        if offset and end + _varint_size(size) + size > limit:
            return end, offset

        end = _put_varint(buffer, end, size)
        buffer[end] = buffer[end + 1] = 0  # no attributes, and the batch's own time
        end = _put_varint(buffer, end + 2, offset)
        for field in range(fields):
            length, at = _length(packed, at)
            end = _put_varint(buffer, end, length)
            length = max(length, 0)
            origin, target = packed[at : at + length], buffer[end : end + length]
            for index in range(length):
                target[index] = origin[index]
            at, end = at + length, end + length
            if field == 1:
                end = _put_varint(buffer, end, headers)
    return end, rows


@inlined
def _length(packed: Bytes, at: int) -> tuple[int, int]:
    """The length of MessagePack's array, string or bytes at `at`, and where its content begins."""
    tag = packed[at]
    if tag < 0xC0:  # a short array or string has its length in the tag
        return tag & (0x0F if tag < 0xA0 else 0x1F), at + 1
    if tag == 0xC0:
        return _NULL, at + 1
    width = 1 if tag in (0xC4, 0xD9) else 2 if tag in (0xC5, 0xDA, 0xDC) else 4
    length = 0
    for index in range(at + 1, at + 1 + width):
        length = length << 8 | packed[index]
    return length, at + 1 + width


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
