"""Which operations the broker allows us, asked without trying any of them."""

from collections.abc import Collection

from aiokafka import errors
from aiokafka.protocol.admin import DescribeGroupsRequest_v3, DescribeGroupsResponse_v3
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.errors import ForbiddenError, check
from router.connectors.kafka.requests import Fixed

READ, WRITE = 1 << 3, 1 << 4  # a bit for each of Kafka's ACL operations

_TEXT = String("utf-8")


class _MetadataResponse(Response):  # type: ignore[misc]  # aiokafka is untyped
    """Version 8 is the first that tells rights, and aiokafka stops at 5."""

    API_KEY, API_VERSION = 3, 8
    _PARTITION = Schema(
        ("error_code", Int16),
        *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
        *((name, Array(Int32)) for name in ("replicas", "in_sync", "offline")),
    )
    _TOPIC = Schema(
        ("error_code", Int16),
        ("topic", _TEXT),
        ("is_internal", Boolean),
        ("partitions", Array(_PARTITION)),
        ("operations", Int32),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", Array(_TOPIC)),
        ("cluster_operations", Int32),
    )


class _Metadata(RequestStruct):  # type: ignore[misc]  # aiokafka is untyped
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _MetadataResponse
    SCHEMA = Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
    )


class _DescribeGroups(DescribeGroupsRequest_v3):  # type: ignore[misc]  # aiokafka is untyped
    RESPONSE_TYPE = DescribeGroupsResponse_v3  # aiokafka reads it as version 2, without the rights


async def on_topics(cluster: Cluster, topics: Collection[str]) -> dict[str, int]:
    """A missing topic is left out. One that we may not even describe has no rights."""
    response = await cluster.ask_any(Fixed(_Metadata(list(topics), False, False, True)))
    return {
        topic: 0 if code == errors.TopicAuthorizationFailedError.errno else operations
        for code, topic, _, _, operations in response.topics
        if code != errors.UnknownTopicOrPartitionError.errno
    }


async def on_group(cluster: Cluster, group: str) -> int:
    async def describe() -> int:
        request = Fixed(_DescribeGroups([group], True))
        [(code, *_, operations)] = (await cluster.ask_coordinator("group", group, request)).groups
        check(code, f"describe the group {group}")
        return int(operations)

    try:
        return await cluster.retry(describe)
    except ForbiddenError:
        return 0


async def knows_transaction(cluster: Cluster, name: str) -> bool:
    """Write implies Describe, and only Describe can be tried without fencing a running daemon."""
    response = await cluster.ask_any(FindCoordinatorRequest(name, 1))
    return bool(response.error_code != errors.TransactionalIdAuthorizationFailed.errno)
