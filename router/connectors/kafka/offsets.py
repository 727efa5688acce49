"""Where partitions begin and end, and how far a group has come."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Literal

from aiokafka import TopicPartition, errors
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.offset import OffsetRequest

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.errors import check, check_partitions
from router.connectors.kafka.requests import by_topic

Moment = Literal["earliest", "latest"] | datetime
Offsets = dict[TopicPartition, int]

READ_COMMITTED = 1
_TIMESTAMPS = {"earliest": -2, "latest": -1}


def partitions_of(topics: Mapping[str, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for topic, count in topics.items() for n in range(count)]


async def offsets_at(cluster: Cluster, places: Collection[TopicPartition], when: Moment) -> Offsets:
    """The first offset at or after `when`. An open transaction lies beyond "latest"."""
    if not isinstance(when, datetime):
        return await _list(cluster, places, _TIMESTAMPS[when])
    ends = await offsets_at(cluster, places, "latest")  # first, so that no new record is passed
    moment = when if when.tzinfo else when.replace(tzinfo=UTC)
    return ends | await _list(cluster, places, max(0, round(moment.timestamp() * 1000)))


async def committed(cluster: Cluster, group: str, places: Collection[TopicPartition]) -> Offsets:
    """Partitions with no offset are left out.

    aiokafka's own call ignores the response's outer error, so it finds no offsets at all
    while a coordinator is loading.
    """

    async def fetch() -> Offsets:
        request = OffsetFetchRequest(group, by_topic((p, p.partition) for p in places))
        response = await cluster.ask_coordinator("group", group, request)
        check(response.error_code, f"read the offsets of the group {group}")
        found = {}
        for topic, partitions in response.topics:
            for partition, offset, _, code in partitions:
                check(code, f"read the offsets of the group {group} in {topic}")
                if offset >= 0:
                    found[TopicPartition(topic, partition)] = offset
        return found

    return await cluster.retry(fetch) if places else {}


async def set_start(
    cluster: Cluster, group: str, places: Collection[TopicPartition], when: Moment
) -> None:
    """Commit where a new group begins. What has no offset after this is read from its start."""
    if when == "earliest" or not places or await committed(cluster, group, places):
        return
    starts = await offsets_at(cluster, places, when)
    entries = by_topic((place, (place.partition, start, "")) for place, start in starts.items())
    as_outsider = OffsetCommitRequest(group, -1, "", -1, entries)

    async def commit() -> None:
        response = await cluster.ask_coordinator("group", group, as_outsider)
        codes = {code for _, partitions in response.topics for _, code in partitions}
        # Only an empty group takes an outsider's offsets. If it has a member, that one came first.
        if errors.UnknownMemberIdError.errno not in codes:
            check_partitions(response.topics, f"read as the group {group} from")

    await cluster.retry(commit)


async def _list(cluster: Cluster, places: Collection[TopicPartition], timestamp: int) -> Offsets:
    async def fetch() -> Offsets:
        found: Offsets = {}
        for leader, led in (await cluster.leaders(places)).items():
            entries = by_topic((place, (place.partition, timestamp)) for place in led)
            response = await cluster.ask(leader, OffsetRequest(-1, READ_COMMITTED, entries))
            check_partitions(response.topics, "list the offsets of")
            for topic, partitions in response.topics:
                found |= {TopicPartition(topic, n): at for n, _, _, at in partitions if at >= 0}
        return found

    return await cluster.retry(fetch)
