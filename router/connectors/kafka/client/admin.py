"""Finds and creates topics, and asks which operations the broker allows."""

import re
from collections.abc import Collection, Iterable
from functools import partial

import structlog
from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import (
    CreateTopicsRequest,
    DescribeConfigsRequest,
    DescribeGroupsRequest_v3,
    DescribeGroupsResponse_v3,
)
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema

from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.errors import (
    ForbiddenError,
    MissingApiError,
    NotYetError,
    check,
    name,
)
from router.connectors.kafka.client.protocol import TEXT, PreferNewer, define, offers
from router.connectors.kafka.settings import STILL_UNROUTED, Settings, addressing
from router.errors import RouterError, TransientError
from router.pipeline.route.table import RoutingTable

log = structlog.get_logger()

DEFAULT_LIMIT = 1_048_588  # Kafka's own
HEADROOM = 64 * 1024  # for the router's headers
_SIZE_LIMIT = "max.message.bytes"
_BROKERS_CHOICE = -1
_COMPACTED_SEGMENT_BYTES = 32 << 20
_CREATED_AT_ONCE = 100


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


async def size_limit(cluster: Cluster, topics: Iterable[str]) -> int | None:
    """The largest batch that any of them takes, as far as we are allowed to know."""
    wanted = [(ConfigResourceType.TOPIC, topic, [_SIZE_LIMIT]) for topic in topics]
    try:
        response = await cluster.ask_any(DescribeConfigsRequest(wanted))
    except MissingApiError:
        return None
    limits = [int(entry[1]) for *_, entries in response.resources for entry in entries]
    return max(limits, default=None)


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
    limit = wishes.max_message_bytes or await _limit_for_outputs(cluster, settings, topics)
    partitions = 1 if compacted else wishes.partitions or _BROKERS_CHOICE
    shape = partitions, wishes.replication or _BROKERS_CHOICE
    # A broker that compacts by default would keep only the last message of each key.
    policy = "cleanup.policy", "compact" if compacted else "delete"
    ordinary = [policy, *([(_SIZE_LIMIT, str(limit))] if limit else [])]
    if compacted:  # the newest file of the log is never compacted, and a reader must get through it
        ordinary.append(("segment.bytes", str(_COMPACTED_SEGMENT_BYTES)))
    for_ever = [*ordinary, ("retention.ms", "-1"), ("retention.bytes", "-1")]
    is_dead_letter = _dead_letter_names(settings).fullmatch
    refused: dict[str, list[str]] = {}

    async def send(some: list[str]) -> None:
        entries: list[object] = [
            (t, *shape, [], for_ever if is_dead_letter(t) else ordinary) for t in some
        ]
        request = CreateTopicsRequest(entries, settings.kafka.timeout_ms, validate_only=pretend)
        await cluster.topics([])
        if cluster.controller is None:
            raise NotYetError("Kafka has no controller")
        response = await cluster.ask(cluster.controller, request)
        for topic, code, detail in response.topic_errors:
            if reason := _refusal(code, detail):
                refused.setdefault(reason, []).append(topic)

    try:
        for start in range(0, len(topics), _CREATED_AT_ONCE):
            await cluster.retry(partial(send, topics[start : start + _CREATED_AT_ONCE]))
    except MissingApiError:
        refused["the broker does not offer the CreateTopics API, so create them yourself"] = topics
    return [f"may not create {', '.join(sorted(names))}: {why}" for why, names in refused.items()]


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


def _refusal(code: int, detail: str | None) -> str | None:
    if code == errors.TopicAlreadyExistsError.errno:  # another member was quicker
        return None
    try:
        check(code, "create topics")
    except ForbiddenError:
        return "create them yourself, or grant Create on them"
    except NotYetError:
        raise
    except TransientError:
        return detail or name(code)
    return None


READ, WRITE = 1 << 3, 1 << 4  # a bit for each of Kafka's ACL operations
_NOT_TOLD = -(2**31)

_PARTITION = Schema(
    ("error_code", Int16),
    *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
    *((name, Array(Int32)) for name in ("replicas", "in_sync", "offline")),
)
_TOPIC = Schema(
    ("error_code", Int16),
    ("topic", TEXT),
    ("is_internal", Boolean),
    ("partitions", Array(_PARTITION)),
    ("operations", Int32),
)
# Version 8 is the first that tells rights, and aiokafka stops at 5.
_Metadata = define(
    "Metadata",
    3,
    8,
    Schema(
        ("topics", Array(TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
    ),
    Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node", Int32), ("host", TEXT), ("port", Int32), ("rack", TEXT))),
        ("cluster_id", TEXT),
        ("controller_id", Int32),
        ("topics", Array(_TOPIC)),
        ("cluster_operations", Int32),
    ),
)
# aiokafka reads the answer as version 2, without the rights.
_DescribeGroups = define(
    "DescribeGroups", 15, 3, DescribeGroupsRequest_v3.SCHEMA, DescribeGroupsResponse_v3.SCHEMA
)


async def are_told(cluster: Cluster) -> bool:
    """Where they are not, all that the broker lets us describe is taken to be allowed."""
    versions = await cluster.versions()
    return offers(versions, _Metadata) and offers(versions, _DescribeGroups)


async def on_topics(cluster: Cluster, topics: Collection[str]) -> dict[str, int]:
    """A missing topic is left out. One that we may not even describe has no rights."""
    plain = MetadataRequest(list(topics), allow_auto_topic_creation=False)
    response = await cluster.ask_any(
        PreferNewer(_Metadata(list(topics), False, False, True), plain)
    )
    return {
        topic: 0 if code == errors.TopicAuthorizationFailedError.errno else _granted(*operations)
        for code, topic, _, _, *operations in response.topics
        if code != errors.UnknownTopicOrPartitionError.errno
    }


async def on_group(cluster: Cluster, group: str) -> int:
    async def describe() -> int:
        request = PreferNewer(_DescribeGroups([group], True))
        [(code, *_, operations)] = (await cluster.ask_coordinator("group", group, request)).groups
        check(code, f"describe the group {group}")
        return _granted(operations)

    try:
        return await cluster.retry(describe)
    except ForbiddenError:
        return 0
    except MissingApiError:
        return _granted()


def _granted(operations: int = _NOT_TOLD) -> int:
    return READ | WRITE if operations == _NOT_TOLD else operations


async def knows_transaction(cluster: Cluster, name: str) -> bool:
    """Write implies Describe, and only Describe can be tried without fencing a running daemon."""
    response = await cluster.ask_any(FindCoordinatorRequest(name, 1))
    return bool(response.error_code != errors.TransactionalIdAuthorizationFailed.errno)
