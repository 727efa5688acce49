"""Records as Kafka's record batches, and the hash that gives a key its partition.

aiokafka's builder takes a call for each record, and a Python object for each header. So msgspec
packs many records in one call, and a kernel copies them from MessagePack's framing into Kafka's.
"""

import struct
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import google_crc32c  # aiokafka's own does without the processor's instruction
import msgspec
import numpy as np
from aiokafka import codec

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK
from router.kernels.utf8 import append, append_byte

Header = tuple[str, bytes | None]

# A record: its key, its value, a list of Headers, and the values of more headers, whose names are
# given once for all rows. A value is None, bytes, text, a count, or a float from 0 to 1.
Row = tuple[Any, ...]

_PADDING = bytes(BLOCK)  # fields are copied in whole blocks
_HEADER_GROWTH = 24  # more bytes than a header's two lengths and a number's digits can add
_STEPS = 10_000  # a float is written with up to four decimals
_ZERO, _POINT = b"0."
# MessagePack's first bytes. A small count, or a short list's or text's length, is in that byte.
_SHORT_LIST, _SHORT_TEXT, _NIL, _FLOAT, _TEXT = 0x90, 0xA0, 0xC0, 0xCB, 0xD9
_WIDTHS = np.zeros(256, np.int64)  # of the number that follows the others
_WIDTHS[0xC4:0xC7] = _WIDTHS[_TEXT:0xDC] = 1, 2, 4  # bytes and text
_WIDTHS[_FLOAT:0xD0] = 8, 1, 2, 4, 8  # a float, and counts
_WIDTHS[0xDC:0xDE] = 2, 4  # lists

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
    data: Bytes  # each row's key, value and headers, as Kafka writes them
    starts: Longs  # of each row, and then the end of the last


def pack(groups: Iterable[Sequence[Row]], names: Sequence[str], room: int = 0) -> Packed:
    """A row with fewer values than there are `names` has the last of them.

    `room` is a guess at the size. What is not Unicode, as a file's name may not be, is written
    with backslashes.
    """
    out, starts = np.empty(room, np.uint8), [np.zeros(1, np.int64)]
    growth, end = sum(len(name.encode()) + _HEADER_GROWTH for name in names), 0
    for rows in groups:
        try:
            data = msgspec.msgpack.encode((names, rows, _PADDING))
        except UnicodeEncodeError:
            data = msgspec.msgpack.encode(_escaped((names, rows, _PADDING)))
        if end + (most := len(data) + growth * len(rows)) > len(out):
            out = np.concatenate([out[:end], np.empty(max(most, end), np.uint8)])
        starts.append(np.empty(len(rows), np.int64))
        end = _transcode(np.frombuffer(data, np.uint8), out, end, starts[-1])
    return Packed(out, np.concatenate(starts))


def _escaped(field: object) -> object:
    if isinstance(field, list | tuple):
        return list(map(_escaped, field))
    return field.encode(errors="backslashreplace") if isinstance(field, str) else field


class RecordBatch:
    def __init__(self, packed: Packed, rows: Longs, room: int, compression: str) -> None:
        """Takes as many `rows` as fit in `room` bytes before compression, and always the first."""
        self.record_count, size = _fit(packed.starts, rows, room)
        buffer = np.empty(_HEADER_BYTES + size + BLOCK, np.uint8)
        _write(*packed, rows[: self.record_count], buffer)
        self.data = buffer.data[:-BLOCK]
        self._codec, compress = _CODECS[compression]
        if self._codec:
            compressed = compress(self.data[_HEADER_BYTES:].tobytes())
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
def _transcode(data: Bytes, out: Bytes, end: int, ends: Longs) -> int:
    """`data` is a list of the names, the rows and padding. Notes where each row ends in `out`."""
    names, first_name = _unpack_number(data, 1)
    _, at = _unpack_number(data, _after_texts(data, first_name, names))
    for row in range(len(ends)):
        fields, at = _unpack_number(data, at)
        for _ in range(2):
            at, end = _put_bytes(data, at, out, end)
        pairs, at = _unpack_number(data, at)
        values = fields - 3
        end = _put_varint(out, end, pairs + values)
        for _ in range(pairs):
            at, end = _put_bytes(data, at + 1, out, end)
            at, end = _put_bytes(data, at, out, end)
        name = _after_texts(data, first_name, names - values)
        for _ in range(values):
            name, end = _put_bytes(data, name, out, end)
            if data[at] < _SHORT_LIST or _FLOAT <= data[at] < _TEXT:
                at, end = _put_number(data, at, out, end)
            else:
                at, end = _put_bytes(data, at, out, end)
        ends[row] = end
    return end


@inlined
def _after_texts(data: Bytes, at: int, count: int) -> int:
    for _ in range(count):
        length, at = _unpack_number(data, at)
        at += length
    return at


@inlined
def _put_bytes(data: Bytes, at: int, out: Bytes, end: int) -> tuple[int, int]:
    """Returns where the field ends in `data`, and in `out`."""
    length, start = _unpack_number(data, at)
    stop = start + max(length, 0)
    return stop, append(out, _put_varint(out, end, length), data, (start, stop))


@inlined
def _put_number(data: Bytes, at: int, out: Bytes, end: int) -> tuple[int, int]:
    """As `_put_bytes`, spelled as in JSON. Its length takes one byte."""
    number, after = _unpack_number(data, at)
    if data[at] == _FLOAT:
        steps = int(np.int64(number).view(np.float64) * _STEPS + 0.5)
        point = append_byte(out, end + 1, _ZERO + steps // _STEPS)
        stop = _put_digits(out, point, _STEPS + steps % _STEPS)
        out[point] = _POINT  # in place of the 1 that kept the leading zeros
        while out[stop - 1] == _ZERO and stop > point + 2:
            stop -= 1
    else:
        stop = _put_digits(out, end + 1, number)
    _put_varint(out, end, stop - end - 1)
    return after, stop


@inlined
def _put_digits(out: Bytes, start: int, number: int) -> int:
    stop, rest = start + 1, number // 10
    while rest > 0:
        stop, rest = stop + 1, rest // 10
    for at in range(stop - 1, start - 1, -1):
        number, out[at] = number // 10, _ZERO + number % 10
    return stop


@inlined
def _unpack_number(data: Bytes, at: int) -> tuple[int, int]:
    """A length, a count, a float's bits, or -1 for None; and where what follows it starts."""
    kind = int(np.int64(data[at]))
    if kind < _NIL:
        base = _SHORT_TEXT if kind >= _SHORT_TEXT else _SHORT_LIST if kind >= _SHORT_LIST else 0
        return kind - base, at + 1
    number, stop = 0, at + 1 + _WIDTHS[kind]
    for byte in range(at + 1, stop):
        number = number << 8 | data[byte]
    return -1 if kind == _NIL else number, stop


@kernel
def _fit(starts: Longs, rows: Longs, room: int) -> tuple[int, int]:
    total = 0
    for offset, row in enumerate(rows):
        size = _record_size(starts, row, offset)
        size += _varint_size(size)
        if total and total + size > room:
            return offset, total
        total += size
    return len(rows), total


@kernel
def _write(data: Bytes, starts: Longs, rows: Longs, out: Bytes) -> None:
    end = _HEADER_BYTES
    for offset, row in enumerate(rows):
        end = _put_varint(out, end, _record_size(starts, row, offset))
        out[end] = out[end + 1] = 0  # no attributes, and the batch's own time
        end = _put_varint(out, end + 2, offset)
        end = append(out, end, data, (starts[row], starts[row + 1]))


@inlined
def _record_size(starts: Longs, row: int, offset: int) -> int:
    return int(2 + _varint_size(offset) + starts[row + 1] - starts[row])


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
