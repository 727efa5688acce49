"""Reading committed records between two offsets, with no group and no offsets kept."""

from collections.abc import AsyncGenerator, Collection, Mapping

from aiokafka import TopicPartition, errors

from router.connectors.kafka.cluster import Cluster, no_leader
from router.connectors.kafka.decoding import DamageError, Record, read_chunks
from router.connectors.kafka.errors import NotYetError, check
from router.connectors.kafka.fetch import Fetched, fetch
from router.connectors.kafka.offsets import offsets_at, partitions_of, start_if_gone
from router.errors import RouterError

_ENOUGH_BYTES = 8 << 20  # once decompressed
_CHUNK_RECORDS = 16

Scanned = AsyncGenerator[tuple[TopicPartition, list[Record]], None]


async def scan_topics(cluster: Cluster, topics: Collection[str]) -> Scanned:
    """All that they hold now. A RouterError names a topic that is missing."""
    counts = await cluster.retry(lambda: cluster.topics(topics))
    if missing := sorted(set(topics) - counts.keys()):
        raise RouterError(f"kafka: there is no topic {', '.join(missing)}")
    starts = await offsets_at(cluster, partitions_of(counts), "earliest")
    async for found in scan(cluster, starts, await offsets_at(cluster, starts, "latest")):
        yield found


async def scan(
    cluster: Cluster,
    starts: Mapping[TopicPartition, int],
    ends: Mapping[TopicPartition, int],
    *,
    skip_damage: bool = False,
) -> Scanned:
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
                for chunk in read_chunks(answer.data, first, answer.aborted, _CHUNK_RECORDS):
                    records += (record for record in chunk.records if record.offset < end)
                    position, size = chunk.position, size + chunk.size
                    if position >= end:
                        break
                    if size > _ENOUGH_BYTES:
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
        answer = (await fetch(cluster, leader, {partition: position}, 0)).get(partition)
        if answer is None:  # a quota's answer; the next request waits as long as it says
            return None
        if answer.code == errors.OffsetOutOfRangeError.errno:
            start = await start_if_gone(cluster, partition, position)
            if start > position:
                position = start
                return None
        check(answer.code, f"read the topic {partition.topic}")
        if not answer.data and answer.end < end:
            raise NotYetError(f"the new leader of {partition.topic} has not caught up")
        return answer

    while (answer := await cluster.retry(attempt, through_outage=True)) is None:
        pass
    return answer, position
