"""Reading a partition by hand, after aiokafka has failed to.

Kafka accepts header names that are not UTF-8, and one of them makes aiokafka refuse the whole
batch. Here such a name is spelled with U+FFFD, as Java's clients do. Real damage is located.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from aiokafka import TopicPartition, codec, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint_py  # the compiled one checks no bounds

from router.connectors.kafka.batches import HEADER_BYTES
from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.errors import check
from router.connectors.kafka.offsets import READ_COMMITTED

_FETCH_BYTES = 1 << 20
_ENOUGH_BYTES = 8 << 20  # once decompressed
_FRAME = struct.Struct(">qi")  # a batch's first offset, and the length of the rest
_DECOMPRESSORS = bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Salvaged(NamedTuple):
    records: list[Record]
    position: int  # of the next record
    damage: str | None = None  # what is wrong with the batch at `position`
    beyond_damage: int | None = None


async def salvage(cluster: Cluster, place: TopicPartition, position: int) -> Salvaged:
    async def fetch() -> Any:
        [leader] = await cluster.leaders([place])
        wanted = [(place.topic, [(place.partition, position, _FETCH_BYTES)])]
        response = await cluster.ask(
            leader, FetchRequest(0, 0, _FETCH_BYTES, READ_COMMITTED, wanted)
        )
        [found] = response.to_object()["topics"][0]["partitions"]
        check(found["error_code"], f"read the topic {place.topic}")
        return found

    found = await cluster.retry(fetch)
    aborted = [
        (each["first_offset"], each["producer_id"]) for each in found["aborted_transactions"]
    ]
    return read_batches(found["message_set"], position, aborted)


def read_batches(data: bytes, position: int, aborted: list[tuple[int, int]]) -> Salvaged:
    """`aborted` has the first offset and the producer of each transaction to leave out."""
    records: list[Record] = []
    pending, skipped, size = sorted(aborted, reverse=True), set(), 0
    for raw in _frames(data):
        batch = None
        try:
            batch = MemoryRecords(raw).next_batch()
            if not batch.validate_crc():
                raise errors.CorruptRecordException
            while pending and pending[-1][0] < batch.next_offset:
                skipped.add(pending.pop()[1])
            if batch.is_control_batch:
                skipped.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in skipped):
                read = _records(batch, raw) if isinstance(batch, DefaultRecordBatch) else batch
                fresh = [record for record in read if record.offset >= position]
                records += fresh
                size += sum(len(record.value or b"") for record in fresh)
        except Exception as error:  # each codec has errors of its own
            return Salvaged(records, position, type(error).__name__, batch and batch.next_offset)
        position = max(position, batch.next_offset)
        if size > _ENOUGH_BYTES:
            break
    return Salvaged(records, position)


def _frames(data: bytes) -> Iterator[bytes]:
    """The whole batches. A fetch may end with part of one."""
    start = 0
    while start + _FRAME.size <= len(data):
        end = start + _FRAME.size + max(0, _FRAME.unpack_from(data, start)[1])
        if end > len(data):
            return
        yield data[start:end]
        start = end


def _records(batch: DefaultRecordBatch, raw: bytes) -> Iterator[Record]:
    data = bytearray(_DECOMPRESSORS[batch.compression_type](raw[HEADER_BYTES:]))
    at = 0

    def number() -> int:
        nonlocal at
        value, at = decode_varint_py(data, at)
        return int(value)

    def field() -> bytes | None:
        nonlocal at
        if (length := number()) < 0:
            return None
        at += length
        return bytes(data[at - length : at])

    while at < len(data):
        number()  # the record's length
        at += 1  # its attributes
        created, offset = batch.first_timestamp + number(), batch.base_offset + number()
        key, value = field(), field()
        headers = [((field() or b"").decode(errors="replace"), field()) for _ in range(number())]
        timestamp = batch.max_timestamp if batch.timestamp_type else created
        yield Record(offset, timestamp, key, value, headers)
