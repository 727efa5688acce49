"""Outgoing records as Kafka's record batches, and the partition that each goes to."""

import struct
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import google_crc32c  # aiokafka's own does without the processor's instruction
import numpy as np
from aiokafka import TopicPartition, codec
from numpy.typing import NDArray

from router.connectors.kafka.headers import DECISION, ORIGIN
from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK, copy_block
from router.pipeline.envelope import Outgoing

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


# Kafka's record batch, version 2. aiokafka's builder takes twice as long with our headers.

# First offset, length of the rest, leader epoch, version, and the checksum of all that follows.
_FRAME = struct.Struct(">qiibI")
# Attributes, last offset, first and last time, producer, epoch, first sequence, record count.
_SUMMARY = struct.Struct(">hiqqqhii")
HEADER_BYTES = _FRAME.size + _SUMMARY.size
_BEFORE_LENGTH = 12
_TRANSACTIONAL = 1 << 4

_CODECS = {  # each with its number in the attributes
    "none": (0, bytes),
    "gzip": (1, codec.gzip_encode),
    "snappy": (2, codec.snappy_encode),
    "lz4": (3, codec.lz4_encode),
    "zstd": (4, codec.zstd_encode),
}


class ProducerState(NamedTuple):
    """Lets the broker drop a batch that it already has, or that a replaced producer sent."""

    producer: int
    epoch: int
    sequence: int
    is_transactional: bool


class RecordBatch:
    def __init__(self, columns: Columns, rows: range, room: int, compression: str) -> None:
        """Takes as many rows as fit in `room` bytes before compression, and always the first."""
        buffer, self.record_count = encode_records(columns, rows, HEADER_BYTES, room)
        self.data = buffer.data
        self._codec, compress = _CODECS[compression]
        if self._codec:
            compressed = compress(buffer[HEADER_BYTES:].tobytes())
            self.data = memoryview(bytearray(HEADER_BYTES) + compressed)

    def seal(self, state: ProducerState) -> None:
        """Fill in the header. The time is now, as retention would soon delete an old record."""
        now_ms, count = time.time_ns() // 1_000_000, self.record_count
        attributes = self._codec | (_TRANSACTIONAL if state.is_transactional else 0)
        summary = attributes, count - 1, now_ms, now_ms, *state[:3], count
        _SUMMARY.pack_into(self.data, _FRAME.size, *summary)
        checksum = google_crc32c.value(np.frombuffer(self.data, np.uint8, offset=_FRAME.size))
        _FRAME.pack_into(self.data, 0, 0, len(self.data) - _BEFORE_LENGTH, -1, 2, checksum)


# Which partition a record goes to. A key lands where Java's clients would put it.

_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_WORD = 0xFFFFFFFF


def by_partition(
    topic: str, count: int, records: list[Outgoing]
) -> dict[TopicPartition, list[Outgoing]]:
    """Records with no key stay with the others of their input partition, and so in order."""
    if count == 1:
        return {TopicPartition(topic, 0): records}
    keys = [key for out in records if (key := out.envelope.key) is not None]
    hashes = iter(key_hashes(keys) if keys else ())
    numbered = defaultdict(list)
    for out in records:
        number = out.envelope.partition if out.envelope.key is None else next(hashes)
        numbered[number % count].append(out)
    return {TopicPartition(topic, number): own for number, own in numbered.items()}


def key_hashes(keys: Sequence[bytes]) -> list[int]:
    """A key's partition is its hash modulo the number of partitions."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    hashes = np.empty_like(lengths)
    _murmur2(np.frombuffer(b"".join(keys), np.uint8), lengths, hashes)
    listed: list[int] = hashes.tolist()
    return listed


@kernel
def _murmur2(
    joined: NDArray[np.uint8], lengths: NDArray[np.int64], hashes: NDArray[np.int64]
) -> None:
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
