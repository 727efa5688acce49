"""Reads committed records, and asks where partitions begin and end."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from router.connectors.kafka.client.cluster import Cluster, no_leader, together
from router.connectors.kafka.client.connection import Address
from router.connectors.kafka.client.decoding import DamageError, Record, read_chunks
from router.connectors.kafka.client.errors import (
    INCONSISTENT_TOPIC_ID,
    UNKNOWN_TOPIC_ID,
    NotYetError,
    check,
    check_partitions,
)
from router.connectors.kafka.client.protocol import (
    CheckedFetch,
    Position,
    Positions,
    PreferNewer,
    by_topic,
)
from router.errors import RouterError, TransientError

Moment = Literal["earliest", "latest"] | datetime
Offsets = dict[TopicPartition, int]

READ_COMMITTED = 1
_OUT_OF_RANGE = errors.OffsetOutOfRangeError.errno
_TIMESTAMPS = {"earliest": -2, "latest": -1}
_RESPONSE_BYTES, _PARTITION_BYTES = 4 << 20, 1 << 20  # the first batch comes, whatever its size
_NO_SESSION = 0, -1
_PIECE_BYTES = 8 << 20  # of a scan, once decompressed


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
        check_partitions(response.topics, "list the offsets of")

    await together(ask(*it) for it in (await cluster.by_leader(partitions)).items())


class Fetched(NamedTuple):
    code: int
    end: int  # of the committed records
    aborted: list[tuple[int, int]]
    data: bytes
    diverging: tuple[int, int] | None = None  # the last epoch that the log shares, and its end


async def fetch(
    cluster: Cluster, leader: Address, positions: Positions, seconds: float
) -> dict[TopicPartition, Fetched]:
    """The broker waits up to `seconds` for a record, and serves the partitions in order."""
    topic_ids, checked = {}, defaultdict(list)
    for partition, (offset, epoch, topic_id) in positions.items():
        # Given the current epoch, a follower would answer too, from a log that may be behind.
        if cluster.leader(partition) != leader:
            raise no_leader([partition])
        current = cluster.position(partition, offset)
        topic_ids[topic_id or current.topic_id] = partition.topic
        entry = partition.partition, current.epoch, offset, epoch, -1, _PARTITION_BYTES
        checked[topic_id or current.topic_id].append(entry)
    limits = round(seconds * 1000), 1, _RESPONSE_BYTES, READ_COMMITTED
    plain = by_topic((p, (p.partition, at.offset, _PARTITION_BYTES)) for p, at in positions.items())
    request = FetchRequest(*limits, plain)
    if all(topic_ids):
        newer = CheckedFetch(-1, *limits, *_NO_SESSION, list(checked.items()), [], "")
        request = PreferNewer(newer, request)
    response = await cluster.ask(leader, request, held_for=seconds)
    check(getattr(response, "error_code", 0), "fetch records")
    answers = {}
    for topic, entries in response.topics:
        for number, code, _, end, *rest in entries:
            diverging = rest.pop() if response.API_VERSION == CheckedFetch.API_VERSION else None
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
    if answer.code in (_OUT_OF_RANGE, UNKNOWN_TOPIC_ID, INCONSISTENT_TOPIC_ID):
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
    cluster: Cluster,
    starts: Mapping[TopicPartition, int],
    ends: Mapping[TopicPartition, int],
    *,
    skip_damage: bool = False,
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
        answer = (await fetch(cluster, leader, {partition: Position(position)}, 0)).get(partition)
        if answer is None:  # a quota's answer; the next request waits as long as it says
            return None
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
