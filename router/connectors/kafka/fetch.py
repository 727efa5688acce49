"""One Fetch request, for committed records only."""

from collections.abc import Mapping
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.protocol.fetch import FetchRequest

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.connection import Address
from router.connectors.kafka.errors import check
from router.connectors.kafka.offsets import READ_COMMITTED
from router.connectors.kafka.requests import by_topic

_RESPONSE_BYTES, _PARTITION_BYTES = 4 << 20, 1 << 20  # the first batch comes, whatever its size


class Fetched(NamedTuple):
    code: int
    end: int  # of the committed records
    aborted: list[tuple[int, int]]
    data: bytes


async def fetch(
    cluster: Cluster, leader: Address, positions: Mapping[TopicPartition, int], seconds: float
) -> dict[TopicPartition, Fetched]:
    """The broker waits up to `seconds` for a record, and serves the partitions in order."""
    wanted = by_topic((p, (p.partition, at, _PARTITION_BYTES)) for p, at in positions.items())
    request = FetchRequest(round(seconds * 1000), 1, _RESPONSE_BYTES, READ_COMMITTED, wanted)
    response = await cluster.ask(leader, request, held_for=seconds)
    check(getattr(response, "error_code", 0), "fetch records")
    aborted_at = 5 if response.API_VERSION >= 5 else 4  # version 5 put the log's start before it
    return {
        TopicPartition(topic, entry[0]): Fetched(
            entry[1], entry[3], entry[aborted_at] or [], entry[-1] or b""
        )
        for topic, entries in response.topics
        for entry in entries
    }
