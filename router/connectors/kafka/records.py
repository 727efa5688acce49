"""Rows of fields to Kafka's records.

msgspec flattens Python's strings, bytes and numbers into MessagePack far faster than a loop can
visit them, and a kernel then only has to change the framing.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from router.connectors.kafka.headers import WRITTEN, Row
from router.connectors.kafka.packed import is_number, length_at, put_number
from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import BLOCK, copy_block

_PADDING = bytes(BLOCK)  # fields are copied in whole blocks
_NAMES = np.frombuffer(b"".join(map(msgspec.msgpack.encode, WRITTEN)) + _PADDING, np.uint8)
_NAME_STARTS = np.cumsum([0, *(len(msgspec.msgpack.encode(name)) for name in WRITTEN)])
# No field's length takes more room in Kafka than in MessagePack, but numbers and names do.
_MOST_GROWTH = 17 + len(_NAMES) + 20 * len(WRITTEN)


def encode_records(rows: Sequence[Row], start: int, room: int) -> tuple[Bytes, int]:
    """Returns a buffer with records from `start` on, and how many rows fitted in `room` bytes.

    The first always does.
    """
    packed = np.frombuffer(msgspec.msgpack.encode((rows, _PADDING)), np.uint8)
    buffer = np.empty(start + len(packed) + _MOST_GROWTH * len(rows), np.uint8)
    end, count = _reframe(packed, buffer, start, start + room)
    return buffer[:end], count


@kernel
def _reframe(packed: Bytes, buffer: Bytes, end: int, limit: int) -> tuple[int, int]:
    rows, at = length_at(packed, 1)
    for offset in range(rows):
        # A record opens with its size. Room is left for the usual two bytes, and mended after.
        start = end + 2
        at, stop = _put_record(packed, at, buffer, start, offset)
        shift = _varint_size(stop - start) - 2
        if offset and stop + shift > limit:
            return end, offset
        for place in range(stop - start if shift else 0):
            moved = start + place if shift < 0 else stop - 1 - place
            buffer[moved + shift] = buffer[moved]
        _put_varint(buffer, end, stop - start)
        end = stop + shift
    return end, rows


@inlined
def _put_record(packed: Bytes, at: int, buffer: Bytes, end: int, offset: int) -> tuple[int, int]:
    fields, at = length_at(packed, at)
    buffer[end] = buffer[end + 1] = 0  # no attributes, and the batch's own time
    end = _put_varint(buffer, end + 2, offset)
    for _ in range(2):  # the key and the value
        at, end = _put_field(packed, at, buffer, end)
    others, at = length_at(packed, at)
    end = _put_varint(buffer, end, others // 2 + fields - 3)
    for _ in range(others):
        at, end = _put_field(packed, at, buffer, end)
    for name in range(len(WRITTEN) - (fields - 3), len(WRITTEN)):
        _, end = _put_field(_NAMES, _NAME_STARTS[name], buffer, end)
        at, end = _put_field(packed, at, buffer, end)
    return at, end


@called
def _put_field(packed: Bytes, at: int, buffer: Bytes, end: int) -> tuple[int, int]:
    if is_number(packed, at):
        at, stop = put_number(packed, at, buffer, end + 1)
        _put_varint(buffer, end, stop - end - 1)
        return at, stop
    length, at = length_at(packed, at)
    end, length = _put_varint(buffer, end, length), max(length, 0)
    for block in range(0, length, BLOCK):
        copy_block(packed, at + block, buffer, end + block)
    return at + length, end + length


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
