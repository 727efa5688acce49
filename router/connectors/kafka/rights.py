"""Which operations the broker allows us, asked without trying any of them."""

from collections.abc import Collection

from aiokafka import errors
from aiokafka.protocol.admin import DescribeGroupsRequest_v3, DescribeGroupsResponse_v3
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.errors import ForbiddenError, MissingApiError, check
from router.connectors.kafka.requests import TEXT, PreferNewer, define, offers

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
