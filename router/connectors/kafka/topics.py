"""Finds the input topics, and creates the topics that the router writes to."""

import re
from collections.abc import Collection

import structlog

from router.connectors.kafka.client.admin import (
    BROKERS_CHOICE,
    DEFAULT_LIMIT,
    SIZE_LIMIT,
    NewTopic,
    create_topics,
    size_limit,
)
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.errors import NotYetError
from router.connectors.kafka.settings import STILL_UNROUTED, Settings, addressing
from router.errors import RouterError
from router.pipeline.route.table import RoutingTable

log = structlog.get_logger()

HEADROOM = 64 * 1024  # for the router's headers
_COMPACTED_SEGMENT_BYTES = 32 << 20


async def find_inputs(
    cluster: Cluster, settings: Settings, outputs: Collection[str]
) -> dict[str, int]:
    """Those that exist, with their number of partitions. A pattern never takes in an output."""
    if not settings.input.is_kafka:
        return {}
    found = await cluster.retry(lambda: cluster.topics(settings.input.topics or None))
    if settings.input.topics:
        return found
    matched = [topic for topic in found if settings.input.consumes(topic)]
    of_tenants = RoutingTable(settings, (), addressing(settings)).tenant_outputs(matched)
    return {
        topic: found[topic]
        for topic in matched
        if not any(
            it in outputs or of_tenants.fullmatch(it)
            for it in (topic, topic.removesuffix(STILL_UNROUTED))
        )
    }


async def ensure_outputs(
    cluster: Cluster, settings: Settings, topics: Collection[str], *, compacted: bool = False
) -> dict[str, int]:
    """Create what is missing, and return the number of partitions of each.

    A `compacted` topic is made with one partition, and keeps the last record of each key.
    """
    found = await cluster.retry(lambda: cluster.topics(topics))
    if not (missing := sorted(set(topics) - found.keys())):
        return found
    refusals = await create(cluster, settings, missing, compacted=compacted)
    if refusals:
        raise RouterError("\n".join(f"kafka: {refusal}" for refusal in refusals))
    log.info("created topics", topics=missing)

    async def await_metadata() -> dict[str, int]:
        found = await cluster.topics(topics)
        if unseen := set(topics) - found.keys():
            raise NotYetError(f"the new topic {min(unseen)} has not appeared")
        return found

    return await cluster.retry(await_metadata)


async def create(
    cluster: Cluster,
    settings: Settings,
    topics: list[str],
    *,
    pretend: bool = False,
    compacted: bool = False,
) -> list[str]:
    """Returns one line for each reason that topics were refused."""
    wishes = settings.kafka.new_topics
    partitions = 1 if compacted else wishes.partitions or BROKERS_CHOICE
    shape = partitions, wishes.replication or BROKERS_CHOICE
    # A broker that compacts by default would keep only the last message of each key.
    ordinary = {"cleanup.policy": "compact" if compacted else "delete"}
    if limit := wishes.max_message_bytes or await _limit_for_outputs(cluster, settings, topics):
        ordinary[SIZE_LIMIT] = str(limit)
    if compacted:  # the newest file of the log is never compacted, and a reader must get through it
        ordinary["segment.bytes"] = str(_COMPACTED_SEGMENT_BYTES)
    for_ever = ordinary | {"retention.ms": "-1", "retention.bytes": "-1"}
    is_dead_letter = _dead_letter_names(settings).fullmatch
    wanted = [NewTopic(it, *shape, for_ever if is_dead_letter(it) else ordinary) for it in topics]
    refused = await create_topics(cluster, wanted, pretend=pretend)
    return [
        f"may not create {', '.join(it for it in topics if refused.get(it) == why)}: {why}"
        for why in dict.fromkeys(refused.values())
    ]


def _dead_letter_names(settings: Settings) -> re.Pattern[str]:
    table = RoutingTable(settings, (), addressing(settings))
    pieces = settings.output.dead_letter.split("{input_topic}")
    return re.compile(".+".join(re.escape(table.fill(piece)) for piece in pieces))


async def _limit_for_outputs(
    cluster: Cluster, settings: Settings, outputs: Collection[str]
) -> int | None:
    if not settings.input.is_kafka:
        return None
    inputs = settings.input.topics or await find_inputs(cluster, settings, outputs)
    limit = await size_limit(cluster, inputs)
    return min((limit or DEFAULT_LIMIT) + HEADROOM, 2**31 - 1)
