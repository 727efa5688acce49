"""Records as Kafka's record batches, and the hash that gives a key its partition.

aiokafka's builder takes twice as long for records with eleven headers. So msgspec packs the fields
of many records in one call, and a kernel copies them from MessagePack's framing into Kafka's.
"""

import struct
import time
from collections.abc import Sequence
from typing import NamedTuple

import google_crc32c  # aiokafka's own does without the processor's instruction
import msgspec
import numpy as np
from aiokafka import codec

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK
from router.kernels.utf8 import append

Header = tuple[str, bytes | None]

# A record: its key, its value, and then the name and the value of each header.
Row = Sequence[str | bytes | None]

_PADDING = bytes(BLOCK)  # fields are copied in whole blocks
# MessagePack's first bytes. A short list or text has its length in that byte itself.
_SHORT_LIST, _SHORT_TEXT, _NIL, _BYTES, _TEXT, _LIST = 0x90, 0xA0, 0xC0, 0xC4, 0xD9, 0xDC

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


class Packed(NamedTuple):
    data: Bytes  # a list of rows, in MessagePack
    starts: Longs  # of each row
    sizes: Longs  # of each row's fields, as Kafka writes them


def pack(rows: Sequence[Row]) -> Packed:
    """What is not Unicode, as a file's name may not be, is written with backslashes."""
    try:
        data = msgspec.msgpack.encode([*rows, _PADDING])
    except UnicodeEncodeError:
        return pack([list(map(_escaped, row)) for row in rows])
    packed = Packed(np.frombuffer(data, np.uint8), *np.empty((2, len(rows)), np.int64))
    _measure(packed)
    return packed


def _escaped(field: str | bytes | None) -> bytes | None:
    return field.encode(errors="backslashreplace") if isinstance(field, str) else field


class RecordBatch:
    def __init__(self, packed: Packed, rows: range, room: int, compression: str) -> None:
        """Takes as many rows as fit in `room` bytes before compression, and always the first."""
        self.record_count, size = _fit(packed.sizes, rows.start, rows.stop, room)
        buffer = np.empty(_HEADER_BYTES + size + BLOCK, np.uint8)
        _write(packed, rows.start, self.record_count, buffer, _HEADER_BYTES)
        buffer = buffer[:-BLOCK]
        self.data = buffer.data
        self._codec, compress = _CODECS[compression]
        if self._codec:
            compressed = compress(buffer[_HEADER_BYTES:].tobytes())
            self.data = memoryview(bytearray(_HEADER_BYTES) + compressed)

    def seal(self, producer: int, epoch: int, sequence: int, is_transactional: bool) -> None:
        """Fill in the header, by which a broker drops a repeat or a replaced producer's batch."""
        # The time is now, as retention would soon delete an old record.
        now_ms, count = time.time_ns() // 1_000_000, self.record_count
        attributes = self._codec | (_TRANSACTIONAL if is_transactional else 0)
        summary = attributes, count - 1, now_ms, now_ms, producer, epoch, sequence, count
        _SUMMARY.pack_into(self.data, _FRAME.size, *summary)
        checksum = google_crc32c.value(np.frombuffer(self.data, np.uint8, offset=_FRAME.size))
        _FRAME.pack_into(self.data, 0, 0, len(self.data) - _BEFORE_LENGTH, -1, 2, checksum)


@kernel
def _measure(packed: Packed) -> None:
    _, at = _unpack_length(packed.data, 0)
    for row in range(len(packed.starts)):
        packed.starts[row] = at
        fields, at = _unpack_length(packed.data, at)
        size = _varint_size(fields // 2 - 1)  # the number of headers
        for _ in range(fields):
            length, at = _unpack_length(packed.data, at)
            size += _varint_size(length) + max(length, 0)
            at += max(length, 0)
        packed.sizes[row] = size


@kernel
def _fit(sizes: Longs, first: int, stop: int, room: int) -> tuple[int, int]:
    total = 0
    for row in range(first, stop):
        size = 2 + _varint_size(row - first) + sizes[row]
        size += _varint_size(size)
        if total and total + size > room:
            return row - first, total
        total += size
    return stop - first, total


@kernel
def _write(packed: Packed, first: int, count: int, buffer: Bytes, end: int) -> None:
    for offset in range(count):
        end = _put_varint(buffer, end, 2 + _varint_size(offset) + packed.sizes[first + offset])
        buffer[end] = buffer[end + 1] = 0  # no attributes, and the batch's own time
        end = _put_varint(buffer, end + 2, offset)
        fields, at = _unpack_length(packed.data, packed.starts[first + offset])
        for field in range(fields):
            length, at = _unpack_length(packed.data, at)
            end = _put_varint(buffer, end, length)
            span = at, at + max(length, 0)
            end, at = append(buffer, end, packed.data, span), span[1]
            if field == 1:  # the number of headers follows the value
                end = _put_varint(buffer, end, fields // 2 - 1)


@inlined
def _unpack_length(data: Bytes, at: int) -> tuple[int, int]:
    """Of the list, text or bytes at `at`, or -1 for None; and where its content starts."""
    kind = np.int64(data[at])
    if kind < _NIL:
        return int(kind - (_SHORT_LIST if kind < _SHORT_TEXT else _SHORT_TEXT)), at + 1
    if kind == _NIL:
        return -1, at + 1
    # Each kind comes with lengths of 1, 2 and 4 bytes, or for a list 2 and 4.
    width = 1 << (kind - (_BYTES if kind < _TEXT else _TEXT if kind < _LIST else _LIST - 1))
    length = 0
    for byte in range(width):
        length = length << 8 | data[at + 1 + byte]
    return length, int(at + 1 + width)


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
