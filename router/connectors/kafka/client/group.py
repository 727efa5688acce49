"""Kafka's group protocol: joining, assigning the partitions, heartbeats and leaving."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from aiokafka import TopicPartition, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.protocol import group as group_protocol
from aiokafka.protocol.commit import OffsetCommitRequest

from router.connectors.kafka.client import protocol
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.errors import NotYetError, RefusedError, check, check_partitions
from router.connectors.kafka.client.fetching import Offsets
from router.errors import RouterError

REBALANCE_SECONDS = 30
# Both assign partitions round robin. A group picks the first only if all its members offer it, and
# a member offers it only if it fences zombies by generation, which version 0.1 did not.
_FENCING, _PLAIN = "skim-router", RoundRobinPartitionAssignor.name
_REBALANCING = errors.RebalanceInProgressError.errno
_EVICTED = {errors.UnknownMemberIdError.errno, errors.IllegalGenerationError.errno}
_FATAL = {
    errors.GroupAuthorizationFailedError.errno: "may not be used: grant Read on it",
    errors.InvalidSessionTimeoutError.errno: "needs a session_timeout_ms that the broker allows",
    errors.InconsistentGroupProtocolError.errno: "has members that are not routers",
    errors.FencedInstanceIdError.errno: "has another member with this instance_id",
}


class Generation(NamedTuple):
    """This member, from one rebalance to the next."""

    group: str
    number: int
    member_id: str
    instance_id: str | None


class MemberAssignment(NamedTuple):
    generation: Generation
    partitions: list[TopicPartition]
    topics: dict[str, int]  # the numbers of partitions that the leader assigned
    fenced_by_generation: bool  # if not, only each partition's own transactional id fences


class Group:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._kafka = cluster, cluster.kafka
        self.name = cluster.kafka.group_id
        self._member_id = ""

    async def join(self, topics: Mapping[str, int]) -> MemberAssignment:
        """Start a rebalance, or take part in one."""
        # The random bytes make sure of it: the broker ignores a subscription that is unchanged.
        subscription = ConsumerProtocol.METADATA(0, sorted(topics), uuid.uuid4().bytes).encode()
        versions = await self._cluster.versions()
        needed = protocol.FencedTxnOffsetCommit, protocol.StableOffsetFetch
        can_fence = all(protocol.offers(versions, request) for request in needed)
        offered = [(name, subscription) for name in ([_FENCING] if can_fence else []) + [_PLAIN]]

        async def attempt() -> MemberAssignment:
            joined = await self._join(offered)
            instance = self._kafka.instance_id
            generation = Generation(self.name, joined.generation_id, joined.member_id, instance)
            is_leader = joined.leader_id == joined.member_id
            assignments = await self._assign(joined.members) if is_leader else []
            request = group_protocol.SyncGroupRequest(*generation, assignments)
            synced = await self._ask(request, held_for=REBALANCE_SECONDS)
            self._check_joining(synced.error_code)
            own = ConsumerProtocol.ASSIGNMENT.decode(synced.member_assignment)
            counts = msgspec.json.decode(own.user_data) if own.user_data else topics
            shared = {topic: counts.get(topic, 0) for topic in topics}
            return MemberAssignment(
                generation, own.partitions(), shared, joined.group_protocol == _FENCING
            )

        return await self._cluster.retry(attempt)

    async def heartbeat(self, generation: Generation) -> bool:
        """Whether a rebalance has begun. A RefusedError means that this member has been evicted."""
        plain = group_protocol.HeartbeatRequest(*generation[:3])
        request = protocol.PreferNewer(protocol.StaticHeartbeat(*generation), plain)

        async def attempt() -> bool:
            code = (await self._ask(request)).error_code
            if code != _REBALANCING:
                self._check(code, "keep this member in")
            return bool(code)

        return await self._cluster.retry(attempt, through_outage=True)

    async def commit(self, generation: Generation, offsets: Offsets) -> None:
        entries = protocol.by_topic((p, (p.partition, at, "")) for p, at in offsets.items())
        request = OffsetCommitRequest(*generation[:3], -1, entries)

        async def attempt() -> None:
            response = await self._ask(request)
            check_partitions(response.topics, f"commit as the group {self.name} in")

        await self._cluster.retry(attempt, through_outage=True)

    async def leave(self) -> None:
        """A static member stays, so that it can come back without a rebalance."""
        member_id, self._member_id = self._member_id, ""
        if member_id and not self._kafka.instance_id:
            await self._ask(group_protocol.LeaveGroupRequest(self.name, member_id))

    async def _join(self, offered: list[tuple[str, bytes]]) -> Any:
        request = group_protocol.JoinGroupRequest(
            self.name,
            self._kafka.session_timeout_ms,
            REBALANCE_SECONDS * 1000,
            self._member_id,
            self._kafka.instance_id,
            ConsumerProtocol.PROTOCOL_TYPE,
            offered,
        )
        joined = await self._ask(request, held_for=REBALANCE_SECONDS)
        if joined.error_code in (0, errors.MemberIdRequired.errno):
            self._member_id = joined.member_id
        self._check_joining(joined.error_code)
        return joined

    async def _assign(self, members: list[Any]) -> list[tuple[str, bytes]]:
        subscriptions = {
            member: ConsumerProtocol.METADATA.decode(data) for member, *_, data in members
        }
        wanted = {topic for each in subscriptions.values() for topic in each.subscription}
        counts = await self._cluster.topics(wanted)
        assignments = RoundRobinPartitionAssignor.assign(_Topics(counts), subscriptions)
        for assignment in assignments.values():
            assignment.user_data = msgspec.json.encode(counts)
        return [(member, assignment.encode()) for member, assignment in assignments.items()]

    async def _ask(self, request: Any, held_for: float = 0) -> Any:
        return await self._cluster.ask_coordinator("group", self.name, request, held_for=held_for)

    def _check_joining(self, code: int) -> None:
        try:
            self._check(code, "let this member join")
        except RefusedError as error:
            if code in {*_EVICTED, _REBALANCING, errors.MemberIdRequired.errno}:
                raise NotYetError(*error.args) from None
            raise

    def _check(self, code: int, action: str) -> None:
        if code in _FATAL:
            raise RouterError(f"kafka: the group {self.name} {_FATAL[code]}")
        if code == errors.UnknownMemberIdError.errno:
            self._member_id = ""
        check(code, f"{action} the group {self.name}")


class _Topics(NamedTuple):
    """As much of a cluster's metadata as aiokafka's assignor asks for."""

    counts: Mapping[str, int]

    def partitions_for_topic(self, topic: str) -> range:
        return range(self.counts.get(topic, 0))
