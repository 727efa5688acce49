"""Kafka's record batch, version 2. aiokafka's builder takes twice as long with our headers."""

import struct
import time
from typing import NamedTuple

import google_crc32c  # aiokafka's own does without the processor's instruction
import numpy as np
from aiokafka import codec

from router.connectors.kafka.records import Columns, encode_records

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
