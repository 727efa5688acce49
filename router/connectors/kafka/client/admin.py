"""Creates topics, and asks for their limits and for the operations that the broker allows."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest

from router.connectors.kafka.client import protocol
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.protocol import ForbiddenError, MissingApiError, check

Config = dict[str, str]  # of a topic

SIZE_LIMIT = "max.message.bytes"
DEFAULT_LIMIT = 1_048_588  # Kafka's own
BROKERS_CHOICE = -1
READ, WRITE = 1 << 3, 1 << 4  # a bit for each of Kafka's ACL operations
# Where a broker does not tell rights, all that it lets us describe is taken to be allowed.
_NOT_TOLD = -(2**31)
_FORBIDDEN = errors.TopicAuthorizationFailedError.errno
_CREATED_AT_ONCE = 100


async def size_limit(cluster: Cluster, topics: Iterable[str]) -> int | None:
    """The largest batch that any of them takes, as far as we are allowed to know."""
    wanted = [(ConfigResourceType.TOPIC, topic, [SIZE_LIMIT]) for topic in topics]
    try:
        response = await cluster.ask_any(DescribeConfigsRequest(wanted))
    except MissingApiError:
        return None
    limits = [int(entry[1]) for *_, entries in response.resources for entry in entries]
    return max(limits, default=None)


async def create_topics(
    cluster: Cluster, configs: Mapping[str, Config], shape: tuple[int, int], *, pretend: bool
) -> dict[str, str]:
    """`shape` is the numbers of partitions and replicas. Returns the reason for each refusal."""
    topics: list[Any] = [(topic, *shape, [], list(it.items())) for topic, it in configs.items()]
    refused: dict[str, str] = {}

    async def send(some: list[Any]) -> None:
        request = CreateTopicsRequest(some, round(cluster.timeout * 1000), validate_only=pretend)
        await cluster.topics([])
        if cluster.controller is None:
            raise protocol.NotYetError("Kafka has no controller")
        response = await cluster.ask(cluster.controller, request)
        for topic, code, detail in response.topic_errors:
            try:
                if code != errors.TopicAlreadyExistsError.errno:  # another member was quicker
                    check(code, "create topics")
            except ForbiddenError:
                refused[topic] = "create them yourself, or grant Create on them"
            except protocol.RefusedError:
                refused[topic] = detail or protocol.error_name(code)

    try:
        for start in range(0, len(topics), _CREATED_AT_ONCE):
            await cluster.retry(partial(send, topics[start : start + _CREATED_AT_ONCE]))
    except MissingApiError:
        reason = "the broker does not offer the CreateTopics API, so create them yourself"
        return dict.fromkeys(configs, reason)
    return refused


async def rights_on_topics(cluster: Cluster, topics: Collection[str]) -> dict[str, int]:
    """A missing topic is left out. One that we may not even describe has no rights."""
    response = await cluster.ask_any(protocol.metadata_request(topics, rights=True))
    are_told = response.API_VERSION == protocol.Metadata.API_VERSION
    return {
        topic: 0 if code == _FORBIDDEN else _granted(rest[-1] if are_told else _NOT_TOLD)
        for code, topic, *rest in response.topics
        if code != errors.UnknownTopicOrPartitionError.errno
    }


async def rights_on_group(cluster: Cluster, group: str) -> int:
    async def describe() -> int:
        request = protocol.PreferNewer(protocol.DescribeGroups([group], True))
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
