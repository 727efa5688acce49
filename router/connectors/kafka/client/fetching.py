"""Fetches and decodes committed records, and asks where partitions begin and end.

aiokafka's decoder reads an ordinary batch. It decompresses a batch whole, and refuses one with a
header name that is not UTF-8, which Kafka accepts. Such batches are read here as a stream, and the
name is spelled with U+FFFD, as Java's clients do.
"""

import gzip
import io
import struct
import sys
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import IO, Any, Literal, NamedTuple

import google_crc32c
import lz4.frame
import numpy as np
from aiokafka import TopicPartition, codec, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords

from router.connectors.kafka.client import protocol
from router.connectors.kafka.client.cluster import Address, Cluster, Quota, no_leader, together
from router.connectors.kafka.client.protocol import (
    NotYetError,
    Position,
    Positions,
    by_topic,
    check,
)
from router.errors import RouterError, TransientError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Moment = Literal["earliest", "latest"] | datetime
Offsets = dict[TopicPartition, int]

READ_COMMITTED = 1
_OUT_OF_RANGE = errors.OffsetOutOfRangeError.errno
_TIMESTAMPS = {"earliest": -2, "latest": -1}
RESPONSE_BYTES = 4 << 20  # the first batch comes, whatever its size
_NO_SESSION = 0, -1
_PIECE_BYTES = 8 << 20  # of a scan, once decompressed
_LEAST, _FIRST, _MOST = 32 << 10, 256 << 10, 128 << 20
_AIM_SECONDS, _SLOW_SECONDS = 3.0, 10.0
_CALM_SECONDS = 10.0  # a broker measures a client's rate over about this long

LARGEST_RECORD = 256 << 20
_WHOLE_BYTES = 2 << 20  # a batch that decompresses to more is read as a stream
_HEADER_BYTES = 61
_OFFSET = attrgetter("offset")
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
    data: bytes | memoryview, start: Position, aborted: Iterable[tuple[int, int]]
) -> Iterator[Chunk]:
    """`aborted` has the producer and the first offset of each transaction to leave out."""
    pending, skipped = sorted(aborted, key=lambda it: -it[1]), set[int]()
    position, _, topic_id = start
    for raw in _batches(memoryview(data)):
        batch = None
        try:
            if is_current := raw[_VERSION_AT] >= 2:
                batch, epoch = DefaultRecordBatch(raw), _EPOCH.unpack_from(raw)[0]
                checked = np.frombuffer(raw, np.uint8, offset=_CHECKED_FROM)
                is_intact = google_crc32c.value(checked) == batch.crc
            else:
                batch, epoch = MemoryRecords(bytes(raw)).next_batch(), -1
                is_intact = batch.validate_crc()
            if not is_intact:
                raise ValueError("its checksum is wrong")
            end = batch.next_offset
            while pending and pending[-1][1] < end:
                skipped.add(pending.pop()[0])
            if is_current and batch.is_control_batch:
                skipped.discard(batch.producer_id)
            elif not (is_current and batch.is_transactional and batch.producer_id in skipped):
                for every, size in _records(batch, raw):
                    if records := every[bisect_left(every, position, key=_OFFSET) :]:
                        position = records[-1].offset + 1
                        reached = Position(position, epoch, topic_id)
                        yield Chunk(records, reached, size * len(records) // len(every))
        except Exception as error:  # each codec has errors of its own
            cause = str(error) or type(error).__name__
            raise DamageError(cause, batch and batch.next_offset) from None
        if position < end:
            position = end
            yield Chunk([], Position(position, epoch, topic_id))


def _batches(data: memoryview) -> Iterator[memoryview]:
    """The whole ones. A fetch may end with part of one."""
    start = 0
    while start + _FRAME.size <= len(data):
        end = start + _FRAME.size + max(0, _FRAME.unpack_from(data, start)[1])
        if end > len(data):
            return
        yield data[start:end]
        start = end


def _records(batch: Any, raw: memoryview) -> Iterator[tuple[list[Record], int]]:
    """All at once or one by one, with their size."""
    if raw[_VERSION_AT] < 2:  # from before Kafka 0.11
        yield from [([record], len(record.value or b"")) for record in batch]
        return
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


def _uncompressed(batch: Any, raw: memoryview) -> memoryview | bytes | None:
    """None if it would be large."""
    if not batch.compression_type:
        return raw
    records = _decompressing(batch, raw).read(_WHOLE_BYTES + 1)
    if len(records) > _WHOLE_BYTES:
        return None
    header = bytearray(raw[:_HEADER_BYTES])
    header[_CODEC_AT] &= ~_CODEC_BITS
    return bytes(header) + records


def _decompressing(batch: Any, raw: memoryview) -> "io.BufferedReader[Any]":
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
    timestamp = batch.max_timestamp if batch.timestamp_type else created
    return Record(offset, timestamp, key, value, headers)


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


def partitions_of(topics: Mapping[str, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for topic, count in topics.items() for n in range(count)]


async def offsets_at(
    cluster: Cluster, partitions: Collection[TopicPartition], when: Moment
) -> Offsets:
    """The first offset at or after `when`. An open transaction lies beyond "latest"."""
    found: Offsets = {}
    if isinstance(when, datetime):
        found = await offsets_at(cluster, partitions, "latest")  # first, so that none is passed
        moment = when if when.tzinfo else when.replace(tzinfo=UTC)
        timestamp = max(0, round(moment.timestamp() * 1000))
    else:
        timestamp = _TIMESTAMPS[when]
    await cluster.retry(lambda: _list_offsets(cluster, partitions, timestamp, found))
    return found


async def known_ends(cluster: Cluster, partitions: Collection[TopicPartition]) -> Offsets:
    """As `offsets_at` "latest", but it leaves out the partitions that cannot tell just now."""
    ends: Offsets = {}
    with suppress(TransientError):
        await _list_offsets(cluster, partitions, _TIMESTAMPS["latest"], ends)
    return ends


async def _list_offsets(
    cluster: Cluster, partitions: Collection[TopicPartition], timestamp: int, found: Offsets
) -> None:
    """Adds to `found` what it can, before it raises for the rest."""

    async def ask(leader: Address | None, led: list[TopicPartition]) -> None:
        if leader is None:
            raise no_leader(led)
        entries = by_topic((partition, (partition.partition, timestamp)) for partition in led)
        response = await cluster.ask(leader, OffsetRequest(-1, READ_COMMITTED, entries))
        for topic, results in response.topics:
            for number, code, _, offset in results:
                if offset >= 0 and not code:
                    found[TopicPartition(topic, number)] = offset
        protocol.check_partitions(response.topics, "list the offsets of")

    await together(ask(*it) for it in (await cluster.by_leader(partitions)).items())


class Fetched(NamedTuple):
    code: int
    end: int  # of the committed records
    aborted: list[tuple[int, int]]
    data: bytes | memoryview
    diverging: tuple[int, int] | None = None  # the last epoch that the log shares, and its end


async def fetch(
    cluster: Cluster, leader: Address, positions: Positions, seconds: float, size: int
) -> dict[TopicPartition, Fetched]:
    """The broker waits up to `seconds` for a record, and serves the partitions in order."""
    topic_ids, checked = {}, defaultdict(list)
    for partition, (offset, epoch, topic_id) in positions.items():
        # Given the current epoch, a follower would answer too, from a log that may be behind.
        if cluster.leader(partition) != leader:
            raise no_leader([partition])
        current = cluster.position(partition, offset)
        topic_ids[topic_id or current.topic_id] = partition.topic
        entry = partition.partition, current.epoch, offset, epoch, -1, size // 2
        checked[topic_id or current.topic_id].append(entry)
    limits = round(seconds * 1000), 1, size, READ_COMMITTED
    plain = by_topic((p, (p.partition, at.offset, size // 2)) for p, at in positions.items())
    request = FetchRequest(*limits, plain)
    if all(topic_ids):
        newer = protocol.CheckedFetch(-1, *limits, *_NO_SESSION, list(checked.items()), [], "")
        request = protocol.PreferNewer(newer, request)
    response = await cluster.ask(leader, request, held_for=seconds)
    check(getattr(response, "error_code", 0), "fetch records")
    answers, is_checked = {}, response.API_VERSION == protocol.CheckedFetch.API_VERSION
    for topic, entries in response.topics:
        for number, code, _, end, *rest in entries:
            diverging = rest.pop() if is_checked else None
            aborted = rest[response.API_VERSION >= 5]  # version 5 put the log's start before it
            partition = TopicPartition(topic_ids.get(topic, topic), number)
            answers[partition] = Fetched(code, end, aborted or [], rest[-1] or b"", diverging)
    return answers


class Reset(NamedTuple):
    position: Position
    cause: str | None  # None if the records before the old position are all as they were


async def find_reset(
    cluster: Cluster, partition: TopicPartition, position: Position, answer: Fetched
) -> Reset | None:
    """Where to go on, if the answer says that the log has no such position. Other errors raise."""
    if answer.code in (_OUT_OF_RANGE, protocol.UNKNOWN_TOPIC_ID, protocol.INCONSISTENT_TOPIC_ID):
        await cluster.topics([partition.topic])
    _, leader_epoch, topic_id = cluster.position(partition, 0)
    is_made_again = answer.code and position.topic_id and topic_id not in (b"", position.topic_id)
    if is_made_again or answer.code == _OUT_OF_RANGE:
        start = (await offsets_at(cluster, [partition], "earliest"))[partition]
        end = (await offsets_at(cluster, [partition], "latest"))[partition]
        # A replica that is catching up also says "out of range", and so does a leader that has
        # been replaced without knowing it. Only a leader lists offsets.
        is_behind = start <= position.offset <= end or 0 <= leader_epoch < position.epoch
        if is_behind and not is_made_again:
            raise NotYetError(f"a replica of {partition.topic} has not caught up")
        cause = "the topic was made again" if is_made_again else "offset out of range"
        return Reset(Position(start, leader_epoch, topic_id), cause)
    check(answer.code, f"read the topic {partition.topic}")
    if not answer.diverging:
        return None
    epoch, end = answer.diverging
    if end >= position.offset:  # only the epoch is gone, which held none of these records
        return Reset(position._replace(epoch=epoch), None)
    return Reset(position._replace(offset=end, epoch=epoch), "the log was cut short")


async def scan(
    cluster: Cluster, starts: Offsets, ends: Offsets, *, skip_damage: bool = False
) -> AsyncGenerator[tuple[TopicPartition, list[Record]], None]:
    """Each partition of `starts` in turn, up to but not including its end, in bounded pieces.

    A record's value may be None. A damaged batch is a RouterError, unless it is to be skipped.
    """
    for partition, position in starts.items():
        end = ends[partition]
        while position < end:
            answer, position = await _fetch_from(cluster, partition, position, end)
            records: list[Record] = []
            size, first = 0, position
            try:
                for chunk in read_chunks(answer.data, Position(first), answer.aborted):
                    records += (record for record in chunk.records if record.offset < end)
                    position, size = chunk.position.offset, size + chunk.size
                    if position >= end:
                        break
                    if size > _PIECE_BYTES:
                        yield partition, records
                        records, size = [], 0
            except DamageError as damage:
                if not skip_damage:
                    where = f"{partition.topic}/{partition.partition}/{position}"
                    raise RouterError(f"kafka: the batch at {where} is damaged: {damage}") from None
                position = damage.skip_to or end
            if records:
                yield partition, records
            if position == first:  # compaction has removed the rest
                break


async def _fetch_from(
    cluster: Cluster, partition: TopicPartition, position: int, end: int
) -> tuple[Fetched, int]:
    """Returns the position too, which moves if retention has passed it."""

    async def attempt() -> Fetched | None:
        nonlocal position
        [leader] = await cluster.by_leader([partition])
        if leader is None:
            raise no_leader([partition])
        answers = await fetch(cluster, leader, {partition: Position(position)}, 0, RESPONSE_BYTES)
        if (answer := answers.get(partition)) is None:
            return None  # a quota's answer; the next request waits as long as it says
        reset = await find_reset(cluster, partition, Position(position), answer)
        if reset and reset.position.offset > position:
            position = reset.position.offset
            return None
        check(answer.code, f"read the topic {partition.topic}")
        if not answer.data and answer.end < end:
            raise NotYetError(f"the new leader of {partition.topic} has not caught up")
        return answer

    while (answer := await cluster.retry(attempt, through_outage=True)) is None:
        pass
    return answer, position


class BatchSizer:
    """How many bytes of input may be fetched and not yet acknowledged.

    They must be published within a transaction's timeout, and before a rebalance stops waiting.
    Under a quota or over a slow link, that is far less than a full batch.
    """

    def __init__(self, quota: Quota, *, has_window: bool) -> None:
        """A caller that gathers a window is cut short only once that has proved necessary."""
        self._quota = quota
        self._limit = _MOST if has_window else _FIRST
        self._in_flight = 0
        self._taken_at = 0.0

    @property
    def room(self) -> int:
        return self._limit - self._in_flight

    def take(self, size: int) -> None:
        """Call it for an empty batch too, so that a window's waiting does not count as slowness."""
        self._in_flight += size
        self._taken_at = time.monotonic()

    def settle(self) -> None:
        """All that was in flight is acknowledged or released."""
        size, self._in_flight = self._in_flight, 0
        now, paused_until = time.monotonic(), self._quota.paused_until
        seconds = max(now, paused_until) - self._taken_at
        is_throttled = now - paused_until < _CALM_SECONDS
        if size and seconds > (_AIM_SECONDS if is_throttled else _SLOW_SECONDS):
            self._limit = max(_LEAST, int(size * _AIM_SECONDS / seconds))
        elif 2 * size > self._limit and not is_throttled:
            self._limit = min(2 * self._limit, _MOST)
