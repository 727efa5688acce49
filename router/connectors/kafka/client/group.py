"""Kafka's group protocol: joining, assigning the partitions, heartbeats and committed offsets."""

import asyncio
import re
import uuid
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
import structlog
from aiokafka import TopicPartition, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.protocol import group as group_protocol
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest

from router.connectors.kafka.client import protocol
from router.connectors.kafka.client.cluster import Cluster, in_own_thread
from router.connectors.kafka.client.fetching import Moment, offsets_at
from router.connectors.kafka.client.protocol import Position, Positions, by_topic, check
from router.errors import RouterError

log = structlog.get_logger()

_Entries = list[tuple[TopicPartition, Any]]

REBALANCE_SECONDS = 30
_STRATEGY = "skim-router"  # round robin, under a name that keeps other programs out of the group
# The metadata of a committed offset has one of these. Either a time follows, for an offset that is
# not known yet; or a topic id, which holds only in its own cluster, as mirroring copies offsets.
_START_NOTE, _TOPIC_NOTE = "router: start at ", "router 1: cluster {}, topic "
_REBALANCING = errors.RebalanceInProgressError.errno
_EVICTED = {errors.UnknownMemberIdError.errno, errors.IllegalGenerationError.errno}
_FATAL = {
    errors.GroupAuthorizationFailedError.errno: "may not be used: grant Read on it",
    errors.InvalidSessionTimeoutError.errno: "needs a session_timeout_ms that the broker allows",
    errors.InconsistentGroupProtocolError.errno: "has members that are not routers, or too old",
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


class Committed(NamedTuple):
    position: Position
    start_time: datetime | None = None  # if set, reading starts there, and not at `position`


class Group:
    def __init__(
        self, cluster: Cluster, name: str, instance_id: str | None, session_ms: int
    ) -> None:
        self.cluster, self.name = cluster, name
        self._instance_id, self._session_ms = instance_id, session_ms
        self._member_id = ""

    async def join(self, topics: Mapping[str, int]) -> MemberAssignment:
        """Start a rebalance, or take part in one."""
        # The random bytes make sure of it: the broker ignores a subscription that is unchanged.
        subscription = ConsumerProtocol.METADATA(0, sorted(topics), uuid.uuid4().bytes).encode()
        offer = ConsumerProtocol.PROTOCOL_TYPE, [(_STRATEGY, subscription)]
        timeouts = self._session_ms, REBALANCE_SECONDS * 1000

        async def attempt() -> MemberAssignment:
            member = self._member_id, self._instance_id
            request = group_protocol.JoinGroupRequest(self.name, *timeouts, *member, *offer)
            joined = await self._ask(request, held_for=REBALANCE_SECONDS)
            if joined.error_code in (0, errors.MemberIdRequired.errno):
                self._member_id = joined.member_id
            self._check_joining(joined.error_code)
            identity = joined.member_id, self._instance_id
            generation = Generation(self.name, joined.generation_id, *identity)
            is_leader = joined.leader_id == joined.member_id
            assignments = await self._assign(joined.members) if is_leader else []
            request = group_protocol.SyncGroupRequest(*generation, assignments)
            synced = await self._ask(request, held_for=REBALANCE_SECONDS)
            self._check_joining(synced.error_code)
            own = ConsumerProtocol.ASSIGNMENT.decode(synced.member_assignment)
            counts = msgspec.json.decode(own.user_data) if own.user_data else topics
            shared = {topic: counts.get(topic, 0) for topic in topics}
            return MemberAssignment(generation, own.partitions(), shared)

        return await self.cluster.retry(attempt)

    async def keep_alive(self, generation: Generation, heard: Callable[[bool], None]) -> None:
        """Send heartbeats from a thread of their own, so that no work can hold them up.

        That thread tells `heard` of each answer, and whether a rebalance has begun. A RefusedError
        means that this member has been evicted.
        """
        twin = Group(self.cluster.twin(), self.name, self._instance_id, self._session_ms)
        await in_own_thread(lambda: twin._send_heartbeats(generation, heard))

    async def commit(self, generation: Generation, positions: Positions) -> None:
        request = _commit_request(generation, offset_entries(self.cluster, positions))

        async def attempt() -> None:
            response = await self._ask(request)
            protocol.check_partitions(response.topics, f"commit as the group {self.name} in")

        await self.cluster.retry(attempt, through_outage=True)

    async def leave(self) -> None:
        """A static member stays, so that it can come back without a rebalance."""
        member_id, self._member_id = self._member_id, ""
        if member_id and not self._instance_id:
            await self._ask(group_protocol.LeaveGroupRequest(self.name, member_id))

    async def _send_heartbeats(self, generation: Generation, heard: Callable[[bool], None]) -> None:
        plain = group_protocol.HeartbeatRequest(*generation[:3])
        request = protocol.PreferNewer(protocol.StaticHeartbeat(*generation), plain)

        async def attempt() -> bool:
            code = (await self._ask(request)).error_code
            if code != _REBALANCING:
                self._check(code, "keep this member in")
            return bool(code)

        self.cluster.watch(quietly=True)
        try:
            while True:
                await asyncio.sleep(min(1.0, self._session_ms / 4000))
                try:
                    heard(await self.cluster.retry(attempt, through_outage=True))
                except (protocol.NotYetError, protocol.UnreachableError) as error:
                    log.warning("cannot reach the group's coordinator", cause=str(error))
        finally:
            await self.cluster.close()

    async def _assign(self, members: list[Any]) -> list[tuple[str, bytes]]:
        subscriptions = {who: ConsumerProtocol.METADATA.decode(data) for who, *_, data in members}
        wanted = {topic for each in subscriptions.values() for topic in each.subscription}
        counts = await self.cluster.topics(wanted)
        # As much of a cluster's metadata as aiokafka's assignor asks for.
        metadata = SimpleNamespace(partitions_for_topic=lambda topic: range(counts.get(topic, 0)))
        assignments = RoundRobinPartitionAssignor.assign(metadata, subscriptions)
        for assignment in assignments.values():
            assignment.user_data = msgspec.json.encode(counts)
        return [(member, assignment.encode()) for member, assignment in assignments.items()]

    async def _ask(self, request: Any, held_for: float = 0) -> Any:
        return await self.cluster.ask_coordinator("group", self.name, request, held_for=held_for)

    def _check_joining(self, code: int) -> None:
        try:
            self._check(code, "let this member join")
        except protocol.RefusedError as error:
            if code in {*_EVICTED, _REBALANCING, errors.MemberIdRequired.errno}:
                raise protocol.NotYetError(*error.args) from None
            raise

    def _check(self, code: int, action: str) -> None:
        if code in _FATAL:
            raise RouterError(f"kafka: the group {self.name} {_FATAL[code]}")
        if code == errors.UnknownMemberIdError.errno:
            self._member_id = ""
        check(code, f"{action} the group {self.name}")


async def committed(
    cluster: Cluster, group: str, partitions: Collection[TopicPartition], *, stable: bool = False
) -> dict[TopicPartition, Committed]:
    """Partitions with no offset are left out. `stable` waits for transactions that hold one."""
    topics = by_topic((partition, partition.partition) for partition in partitions)
    newer = protocol.StableOffsetFetch(group, topics, stable)
    request = protocol.PreferNewer(newer, OffsetFetchRequest(group, topics))

    async def fetch() -> dict[TopicPartition, Committed]:
        response = await cluster.ask_coordinator("group", group, request)
        check(getattr(response, "error_code", 0), f"read the offsets of the group {group}")
        found = {}
        for topic, entries in response.topics:
            for number, offset, *epoch, note, code in entries:
                check(code, f"read the offsets of the group {group} in {topic}")
                if offset >= 0:
                    found[TopicPartition(topic, number)] = _parsed(cluster, offset, epoch, note)
        return found

    return await cluster.retry(fetch) if partitions else {}


async def set_start(
    cluster: Cluster, group: str, partitions: Collection[TopicPartition], when: Moment
) -> None:
    """Commit where a new group begins. What has no offset after this is read from its start."""
    if when == "earliest" or not partitions or await committed(cluster, group, partitions):
        return
    # A partition with no leader cannot tell its offset, so the time is noted in its place.
    leaderless = (await cluster.by_leader(partitions)).get(None, [])
    note = _START_NOTE + (when if isinstance(when, datetime) else datetime.now(UTC)).isoformat()
    starts = await offsets_at(cluster, set(partitions) - set(leaderless), when)
    entries = offset_entries(cluster, {p: cluster.position(p, at) for p, at in starts.items()})
    entries += [(p, (p.partition, 0, -1, note)) for p in leaderless]
    await commit_from_outside(cluster, group, entries)


async def commit_from_outside(cluster: Cluster, group: str, entries: _Entries) -> None:
    as_outsider = _commit_request(Generation(group, -1, "", None), entries)

    async def commit() -> None:
        response = await cluster.ask_coordinator("group", group, as_outsider)
        codes = {code for _, results in response.topics for _, code in results}
        # Only an empty group takes an outsider's offsets. If it has a member, that one came first.
        if errors.UnknownMemberIdError.errno not in codes:
            protocol.check_partitions(response.topics, f"read as the group {group} from")

    await cluster.retry(commit)


def transactional_id(group: str, partition: TopicPartition) -> str:
    """Named after a partition, so that its next holder can end what a dead member left open."""
    return f"{group}.{partition.topic}.{partition.partition}"


def offset_entries(cluster: Cluster, positions: Positions) -> _Entries:
    """Each partition's number, offset, leader epoch and metadata, for a commit."""
    note = _TOPIC_NOTE.format(cluster.id)
    return [
        (p, (p.partition, offset, epoch, note + topic_id.hex() if topic_id else ""))
        for p, (offset, epoch, topic_id) in positions.items()
    ]


def _commit_request(generation: Generation, entries: _Entries) -> Any:
    plain = by_topic((p, (number, offset, note)) for p, (number, offset, _, note) in entries)
    newer = protocol.EpochOffsetCommit(*generation[:3], by_topic(entries))
    return protocol.PreferNewer(newer, OffsetCommitRequest(*generation[:3], -1, plain))


def _parsed(cluster: Cluster, offset: int, epoch: list[int], note: str | None) -> Committed:
    """`epoch` is empty if the broker is too old to keep one."""
    if note and note.startswith(_START_NOTE):
        return Committed(Position(offset), datetime.fromisoformat(note.removeprefix(_START_NOTE)))
    if found := re.match(re.escape(_TOPIC_NOTE.format(cluster.id)) + "([0-9a-f]{32})", note or ""):
        return Committed(Position(offset, max(epoch, default=-1), bytes.fromhex(found[1])))
    return Committed(Position(offset))
