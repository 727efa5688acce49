"""Records as Kafka's record batches, and the hash that gives a key its partition.

Python visits a whole column far faster than it visits each record's fields in turn. So the fields
of many records are gathered column by column, and a kernel writes the batches from those.
aiokafka's builder takes twice as long for records with eleven headers.
"""

import struct
import time
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import google_crc32c  # aiokafka's own does without the processor's instruction
import msgspec
import numpy as np
from aiokafka import codec

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK, copy_block

Header = tuple[str, bytes | None]

_NULL = -1
_PADDING = bytes(BLOCK)  # fields are copied in whole blocks
_KEY, _VALUE, _FIRST_HEADER = range(3)

# First offset, length of the rest, leader epoch, version, and the checksum of all that follows.
_FRAME = struct.Struct(">qiibI")
# Attributes, last offset, first and last time, producer, epoch, first sequence, record count.
_SUMMARY = struct.Struct(">hiqqqhii")
_HEADER_BYTES = _FRAME.size + _SUMMARY.size
_BEFORE_LENGTH = 12
_TRANSACTIONAL = 1 << 4
_SEED, _MULTIPLIER, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF  # of the key hash
_CODECS = {  # each with its number in the attributes
    "none": (0, bytes),
    "gzip": (1, codec.gzip_encode),
    "snappy": (2, codec.snappy_encode),
    "lz4": (3, codec.lz4_encode),
    "zstd": (4, codec.zstd_encode),
}


class Column(NamedTuple):
    pieces: Sequence[bytes]  # once joined, they hold the fields in order
    lengths: Longs
    spans: Longs  # from the start of each field to the start of the next


def binary_column(column: Sequence[bytes | None]) -> Column:
    lengths = np.fromiter(
        [_NULL if it is None else len(it) for it in column], np.int64, len(column)
    )
    return Column(list(filter(None, column)), lengths, np.maximum(lengths, 0))


def text_column(column: Sequence[str]) -> Column:
    """What is not Unicode, as a file's name may not be, is written with backslashes."""
    fields = _ended_by(b"\0", "\0".join(column).encode(errors="backslashreplace") + b"\0")
    if len(fields.lengths) > len(column):  # one of them holds the separator
        return binary_column([it.encode(errors="backslashreplace") for it in column])
    return fields


def number_column(column: Sequence[float]) -> Column:
    """Spelled as in JSON."""
    return _ended_by(b",", msgspec.json.encode(column)[1:-1] + b",")


def _ended_by(separator: bytes, data: bytes) -> Column:
    [ends] = (np.frombuffer(data, np.uint8) == ord(separator)).nonzero()
    spans = ends + 1
    spans[1:] -= ends[:-1] + 1
    return Column([data], spans - 1, spans)


class Columns(NamedTuple):
    """The fields are numbered in this order:

    - the names of the common headers;
    - the name and the value of each other header, record by record;
    - whole columns, with a field for each record: keys, values, and each common header.
    """

    data: Bytes  # all the fields, and then padding
    starts: Longs  # of each field, in `data`
    lengths: Longs  # of each field, or _NULL
    others: Longs  # the first field of each record's other headers, and then their end
    skipped: Bytes  # how many of the common headers each record lacks, counting from the first


def join_columns(
    names: Column, columns: Sequence[Column], others: Sequence[Sequence[Header]], skipped: bytes
) -> Columns:
    """`columns` has the keys, the values, and a common header for each of `names`.

    A record's `others` are written before its common headers.
    """
    own = binary_column([it for name, value in chain(*others) for it in (name.encode(), value)])
    pieces, lengths, spans = zip(names, own, *columns, strict=True)
    others_before = np.fromiter(accumulate(map(len, others), initial=0), np.int64)
    return Columns(
        np.frombuffer(b"".join(chain(*pieces, [_PADDING])), np.uint8),
        np.concatenate([[0], *spans]).cumsum(),
        np.concatenate(lengths),
        len(names.lengths) + 2 * others_before,
        np.frombuffer(skipped, np.uint8),
    )


class ProducerState(NamedTuple):
    """Lets the broker drop a batch that it already has, or that a replaced producer sent."""

    producer: int
    epoch: int
    sequence: int
    is_transactional: bool


class RecordBatch:
    def __init__(self, columns: Columns, rows: range, room: int, compression: str) -> None:
        """Takes as many rows as fit in `room` bytes before compression, and always the first."""
        self.record_count, size = _fit(columns, rows.start, rows.stop, room)
        buffer = np.empty(_HEADER_BYTES + size + BLOCK, np.uint8)
        _write(columns, rows.start, self.record_count, buffer, _HEADER_BYTES)
        buffer = buffer[:-BLOCK]
        self.data = buffer.data
        self._codec, compress = _CODECS[compression]
        if self._codec:
            compressed = compress(buffer[_HEADER_BYTES:].tobytes())
            self.data = memoryview(bytearray(_HEADER_BYTES) + compressed)

    def seal(self, state: ProducerState) -> None:
        """Fill in the header. The time is now, as retention would soon delete an old record."""
        now_ms, count = time.time_ns() // 1_000_000, self.record_count
        attributes = self._codec | (_TRANSACTIONAL if state.is_transactional else 0)
        summary = attributes, count - 1, now_ms, now_ms, *state[:3], count
        _SUMMARY.pack_into(self.data, _FRAME.size, *summary)
        checksum = google_crc32c.value(np.frombuffer(self.data, np.uint8, offset=_FRAME.size))
        _FRAME.pack_into(self.data, 0, 0, len(self.data) - _BEFORE_LENGTH, -1, 2, checksum)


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
        for name in _common_headers(columns, row):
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
    for name in _common_headers(columns, row):
        size += _field_size(columns, name)
        size += _field_size(columns, _cell(columns, _FIRST_HEADER + name, row))
    return size


@inlined
def _cell(columns: Columns, column: int, row: int) -> int:
    rows = len(columns.skipped)
    return int(columns.others[rows] + column * rows + row)


@inlined
def _common_headers(columns: Columns, row: int) -> range:
    return range(columns.skipped[row], columns.others[0])


@inlined
def _header_count(columns: Columns, row: int) -> int:
    others = (columns.others[row + 1] - columns.others[row]) // 2
    return int(others + columns.others[0] - columns.skipped[row])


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


def key_hashes(keys: Sequence[bytes]) -> list[int]:
    """A key's partition is its hash modulo the number of partitions, as in Java's clients."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    hashes = np.empty_like(lengths)
    _murmur2(np.frombuffer(b"".join(keys), np.uint8), lengths, hashes)
    listed: list[int] = hashes.tolist()
    return listed


@kernel
def _murmur2(joined: Bytes, lengths: Longs, hashes: Longs) -> None:
    start = 0
    for number in range(len(lengths)):
        end = start + lengths[number]
        state = _SEED ^ lengths[number]
        for at in range(start, end, 4):
            word = np.int64(0)
            for shift in range(min(4, end - at)):
                word |= np.int64(joined[at + shift]) << (8 * shift)
            if end - at >= 4:
                word = (word * _MULTIPLIER) & _WORD
                word = ((word ^ (word >> 24)) * _MULTIPLIER) & _WORD
                state = ((state * _MULTIPLIER) & _WORD) ^ word
            else:
                state = ((state ^ word) * _MULTIPLIER) & _WORD
        state = ((state ^ (state >> 13)) * _MULTIPLIER) & _WORD
        hashes[number] = (state ^ (state >> 15)) & 0x7FFFFFFF
        start = end
