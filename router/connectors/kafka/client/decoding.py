"""A partition's fetched bytes to records, a few at a time, however well they are compressed.

aiokafka's decoder reads an ordinary batch. It decompresses a batch whole, and refuses one with a
header name that is not UTF-8, which Kafka accepts. Such batches are read here as a stream, and the
name is spelled with U+FFFD, as Java's clients do.
"""

import gzip
import io
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import google_crc32c
import lz4.frame
from aiokafka import codec
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords

from router.connectors.kafka.client.protocol import Position

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGEST_RECORD = 256 << 20
_WHOLE_BYTES = 2 << 20  # a batch that decompresses to more is read as a stream
_CHUNK_RECORDS = 16
_HEADER_BYTES = 61
_FRAME = struct.Struct(">qi")  # a batch's first offset, and the length of the rest
_EPOCH = struct.Struct(">12xi")
_VERSION_AT, _CHECKED_FROM, _CODEC_AT, _CODEC_BITS = 16, 21, 22, 7
_DECOMPRESSORS: dict[int, Callable[[IO[bytes]], Any]] = {
    0: lambda packed: packed,
    1: gzip.open,
    2: lambda packed: io.BytesIO(codec.snappy_decode(packed.read())),  # it grows 21 times at most
    3: lz4.frame.open,
    4: zstd.open,
}


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Chunk(NamedTuple):
    records: list[Record]
    position: Position  # of the next record; it also passes markers and aborted records
    size: int = 0  # in bytes once decompressed, taking the records of a small batch to be equal


class DamageError(Exception):
    def __init__(self, cause: str, skip_to: int | None) -> None:
        super().__init__(cause)
        self.skip_to = skip_to  # the offset after the batch, if that can be told


def read_chunks(
    data: bytes, start: Position, aborted: Iterable[tuple[int, int]]
) -> Iterator[Chunk]:
    """`aborted` has the producer and the first offset of each transaction to leave out."""
    pending, skipped = sorted(aborted, key=lambda it: -it[1]), set[int]()
    position, _, topic_id = start
    for raw in _batches(data):
        batch = None
        try:
            is_current = raw[_VERSION_AT] >= 2
            batch = DefaultRecordBatch(raw) if is_current else MemoryRecords(raw).next_batch()
            if not (_is_intact(batch, raw) if is_current else batch.validate_crc()):
                raise ValueError("its checksum is wrong")
            end, epoch = batch.next_offset, _EPOCH.unpack_from(raw)[0] if is_current else -1
            while pending and pending[-1][1] < end:
                skipped.add(pending.pop()[0])
            records: list[Record] = []
            if is_current and batch.is_control_batch:
                skipped.discard(batch.producer_id)
            elif not (is_current and batch.is_transactional and batch.producer_id in skipped):
                for some, size in _records(batch, raw) if is_current else _old_records(batch):
                    each = size // max(1, len(some))
                    if some and some[0].offset < position:
                        some = [record for record in some if record.offset >= position]
                    for first in range(0, len(some), _CHUNK_RECORDS):
                        records = some[first : first + _CHUNK_RECORDS]
                        position = records[-1].offset + 1
                        yield Chunk(
                            records, Position(position, epoch, topic_id), each * len(records)
                        )
        except Exception as error:  # each codec has errors of its own
            cause = str(error) or type(error).__name__
            raise DamageError(cause, batch and batch.next_offset) from None
        if position < end:
            position = end
            yield Chunk([], Position(position, epoch, topic_id))


def _batches(data: bytes) -> Iterator[bytes]:
    """The whole ones. A fetch may end with part of one."""
    start = 0
    while start + _FRAME.size <= len(data):
        end = start + _FRAME.size + max(0, _FRAME.unpack_from(data, start)[1])
        if end > len(data):
            return
        yield data[start:end]
        start = end


def _is_intact(batch: Any, raw: bytes) -> bool:
    return bool(google_crc32c.value(raw[_CHECKED_FROM:]) == batch.crc)


def _records(batch: Any, raw: bytes) -> Iterator[tuple[list[Record], int]]:
    """All at once or one by one, with their size."""
    if whole := _uncompressed(batch, raw):
        try:
            records = list(DefaultRecordBatch(whole))
        except UnicodeDecodeError:
            pass
        else:
            yield records, len(whole)
            return
    stream = _decompressing(batch, raw)
    while stream.peek(1):
        size = _read_number(stream)
        yield [_read_record(batch, stream, size)], size


def _old_records(batch: Any) -> list[tuple[list[Record], int]]:
    """In the formats from before Kafka 0.11."""
    return [([record], len(record.value or b"")) for record in batch]


def _uncompressed(batch: Any, raw: bytes) -> bytes | None:
    """None if it would be large."""
    if not batch.compression_type:
        return raw
    records = _decompressing(batch, raw).read(_WHOLE_BYTES + 1)
    if len(records) > _WHOLE_BYTES:
        return None
    header = bytearray(raw[:_HEADER_BYTES])
    header[_CODEC_AT] &= ~_CODEC_BITS
    return bytes(header) + records


def _decompressing(batch: Any, raw: bytes) -> "io.BufferedReader[Any]":
    packed = io.BytesIO(raw[_HEADER_BYTES:])
    return io.BufferedReader(_DECOMPRESSORS[batch.compression_type](packed))


def _read_record(batch: Any, stream: IO[bytes], room: int) -> Record:
    if room > LARGEST_RECORD:
        raise ValueError(f"a record is over {LARGEST_RECORD >> 20} MiB once decompressed")

    def field() -> bytes | None:
        nonlocal room
        if (length := _read_number(stream)) < 0:
            return None
        room -= length
        if room < 0 or len(value := stream.read(length)) < length:
            raise ValueError("a record is cut short")
        return value

    stream.read(1)  # its attributes
    created = batch.first_timestamp + _read_number(stream)
    offset = batch.base_offset + _read_number(stream)
    key, value = field(), field()
    count = _read_number(stream)
    headers = [((field() or b"").decode(errors="replace"), field()) for _ in range(count)]
    return Record(
        offset, batch.max_timestamp if batch.timestamp_type else created, key, value, headers
    )


def _read_number(stream: IO[bytes]) -> int:
    """A zigzag varint."""
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (number >> 1) ^ -(number & 1)
    raise ValueError("a record is cut short")
