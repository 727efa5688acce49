"""Finds the input topics, and creates the topics that the router writes to."""

import re
from collections.abc import Collection
from itertools import product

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
_COMPACTED_SEGMENT_BYTES = 50 << 20  # the least that Confluent Cloud takes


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
    is_dead_letter = _dead_letter_names(settings).fullmatch
    for_ever = {"retention.ms": "-1", "retention.bytes": "-1"}
    refused = dict.fromkeys(topics, "")
    for config in await _configs(cluster, settings, topics, compacted=compacted):
        if (cause := next(iter(refused.values()))) and not pretend:
            log.warning("trying other topic settings", topics=list(refused), cause=cause)
        wanted = [
            NewTopic(it, *shape, config | for_ever if is_dead_letter(it) else config)
            for it in refused
        ]
        if not (refused := await create_topics(cluster, wanted, pretend=pretend)):
            break
    return [
        f"may not create {', '.join(it for it in topics if refused.get(it) == why)}: {why}"
        for why in dict.fromkeys(refused.values())
    ]


def _dead_letter_names(settings: Settings) -> re.Pattern[str]:
    table = RoutingTable(settings, (), addressing(settings))
    pieces = settings.output.dead_letter.split("{input_topic}")
    return re.compile(".+".join(re.escape(table.fill(piece)) for piece in pieces))


async def _configs(
    cluster: Cluster, settings: Settings, outputs: Collection[str], *, compacted: bool
) -> list[dict[str, str]]:
    """The best first. A managed cluster may cap a size, or not let it be set at all."""
    limits = [settings.kafka.new_topics.max_message_bytes]
    if limits == [None] and settings.input.is_kafka:
        inputs = settings.input.topics or await find_inputs(cluster, settings, outputs)
        limit = await size_limit(cluster, inputs) or DEFAULT_LIMIT
        limits = [min(limit + HEADROOM, 2**31 - 1), limit, None]
    # The newest file of a log is never compacted, and a reader must get through it.
    segments = [_COMPACTED_SEGMENT_BYTES, None] if compacted else [None]
    # A broker that compacts by default would keep only the last message of each key.
    policy = "compact" if compacted else "delete"
    keys = "cleanup.policy", SIZE_LIMIT, "segment.bytes"
    return [
        {key: str(value) for key, value in zip(keys, values, strict=True) if value}
        for values in product([policy], limits, segments)
    ]
