"""Kafka's protocol: what its error codes mean, and the requests that aiokafka lacks.

A request's `prepare` picks the highest version that both sides know.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.protocol import types
from aiokafka.protocol.admin import DescribeGroupsRequest_v3, DescribeGroupsResponse_v3
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitResponse_v3
from aiokafka.protocol.group import HeartbeatResponse_v1
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Array, Boolean, CompactArray, Int16, Int32, Int64, Schema

from router.errors import RouterError, TransientError

INVALID_RECORD, UNSTABLE_OFFSET_COMMIT = 87, 88
UNKNOWN_TOPIC_ID, INCONSISTENT_TOPIC_ID = 100, 103
# Codes that are worth a retry, though aiokafka lacks them, misnames them or says otherwise.
_ALSO_RETRIABLE = {
    2: "CORRUPT_MESSAGE",
    9: "REPLICA_NOT_AVAILABLE",
    13: "NETWORK_EXCEPTION",
    72: "LISTENER_NOT_FOUND",
    74: "FENCED_LEADER_EPOCH",
    75: "UNKNOWN_LEADER_EPOCH",
    78: "OFFSET_NOT_AVAILABLE",
    89: "THROTTLING_QUOTA_EXCEEDED",
    UNKNOWN_TOPIC_ID: "UNKNOWN_TOPIC_ID",
    INCONSISTENT_TOPIC_ID: "INCONSISTENT_TOPIC_ID",
}
_NAMES = _ALSO_RETRIABLE | {
    76: "UNSUPPORTED_COMPRESSION_TYPE",
    81: "GROUP_MAX_SIZE_REACHED",
    INVALID_RECORD: "INVALID_RECORD",
    UNSTABLE_OFFSET_COMMIT: "UNSTABLE_OFFSET_COMMIT",
    90: "PRODUCER_FENCED",
}
_FORBIDDEN = {  # each with its remedy, where there is only one
    errors.TopicAuthorizationFailedError.errno: "",
    errors.GroupAuthorizationFailedError.errno: "; grant Read on the group",
    errors.ClusterAuthorizationFailedError.errno: "",
    errors.TransactionalIdAuthorizationFailed.errno: "; grant Write on the transactional id",
}
_BUSY = {errors.ConcurrentTransactions.errno, UNSTABLE_OFFSET_COMMIT}
_WHY_BUSY = (
    "; it has not finished an earlier transaction, which can take the brokers'"
    " request.timeout.ms if one of them hangs"
)


class UnreachableError(TransientError):
    """No answer came, so the request may or may not have taken effect."""


class HungUpError(UnreachableError):
    """The broker accepted the connection, and closed it in answer to the request."""


class NotYetError(TransientError):
    """The same request will succeed later, perhaps at another broker."""


class BusyError(NotYetError):
    """The same request will succeed at the same broker, once a transaction has ended."""


class RefusedError(TransientError):
    """Repeating the request will not help, but starting afresh may."""


class ForbiddenError(RouterError):
    """An ACL is missing."""


class MissingApiError(RouterError):
    """The broker offers no version of a request that the router can send."""


def error_for(code: int, action: str) -> TransientError | RouterError:
    """`action` completes "Kafka could not ..."."""
    name = error_name(code)
    if code in _FORBIDDEN:
        return ForbiddenError(f"kafka: not allowed to {action} ({name}){_FORBIDDEN[code]}")
    message = f"Kafka could not {action}: {name}"
    if code in _BUSY:
        return BusyError(message + _WHY_BUSY)
    if errors.for_code(code).retriable or code in _ALSO_RETRIABLE:
        return NotYetError(message)
    return RefusedError(message)


def check(code: int, action: str) -> None:
    """Raise unless `code` is success."""
    if code:
        raise error_for(code, action)


def check_partitions(topics: Iterable[tuple[str, Sequence[Any]]], action: str) -> None:
    """Check a response that has a code for each partition. `action` ends with the topic."""
    codes = [(code, topic) for topic, partitions in topics for _, code, *_ in partitions if code]
    # "Not attempted" only says that another partition failed, so that one is named first.
    for code, topic in sorted(codes, key=lambda c: c[0] == errors.OperationNotAttempted.errno):
        check(code, f"{action} {topic}")


def error_name(code: int) -> str:
    kind = errors.for_code(code)
    return _NAMES.get(code, str(kind.message) if kind.errno == code else f"error {code}")


Versions = Mapping[int, tuple[int, int]]  # the lowest and highest that a broker offers, by API

_TEXT = types.String("utf-8")
_COMPACT_TEXT = types.CompactString("utf-8")
_ALL_REPLICAS = -1
_OPENING, _INT32, _PAIR = struct.Struct(">hii"), struct.Struct(">i"), struct.Struct(">ii")


class Position(NamedTuple):
    """A place in a partition. The offset alone can come to mean another record."""

    offset: int  # of the next record
    epoch: int = -1  # of the leader that wrote the record before it, or of a later leader
    topic_id: bytes = b""  # a topic that is made again under its old name gets a new one


Positions = Mapping[TopicPartition, Position]


class _TopicId:
    """Kafka's Uuid type. All zeros on the wire stand for none."""

    @staticmethod
    def encode(value: bytes) -> bytes:
        return value or bytes(16)

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return value if any(value := data.read(16)) else b""


class _Records(types.CompactBytes):  # type: ignore[misc]  # aiokafka is untyped
    """Megabytes of records are read where they lie in the response."""

    @staticmethod
    def decode(data: BytesIO) -> memoryview:
        size = max(0, types.UnsignedVarInt32.decode(data) - 1)
        start = data.tell()
        if len(records := memoryview(data.getvalue())[start : data.seek(start + size)]) < size:
            raise ValueError("the response is cut short")
        return records


def _define(name: str, key: int, version: int, request: Schema, response: Schema) -> Any:
    """A class for one version of a request."""
    api = {"API_KEY": key, "API_VERSION": version}
    answer = type(f"{name}Response", (Response,), {**api, "SCHEMA": response})
    fields = {**api, "SCHEMA": request, "RESPONSE_TYPE": answer}
    return type(f"{name}Request", (RequestStruct,), fields)


def offers(versions: Versions, request: Any) -> bool:
    lowest, highest = versions.get(request.API_KEY, (0, -1))
    return bool(lowest <= request.API_VERSION <= highest)


class PreferNewer:
    """One of the versions below where the broker offers it, and otherwise aiokafka's request."""

    def __init__(self, request: Any, otherwise: Any = None) -> None:
        self.request, self._otherwise = request, otherwise
        self.API_KEY = request.API_KEY

    def prepare(self, versions: Versions) -> Any:
        if offers(versions, self.request):
            return self.request
        if self._otherwise is None:
            raise errors.IncompatibleBrokerVersion
        return self._otherwise.prepare(versions)


def _flexible(*fields: tuple[str, Any]) -> Schema:
    return Schema(*fields, tagged_fields=())


def _topics(partition: Any, topic: Any = _COMPACT_TEXT) -> tuple[str, CompactArray]:
    partitions = "partitions", CompactArray(partition)
    return "topics", CompactArray(_flexible(("topic", topic), partitions))


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


_THROTTLE, _ERROR = ("throttle_time_ms", Int32), ("error_code", Int16)
_PARTITION = "partition", Int32
_OFFSET = _PARTITION, ("offset", Int64), ("leader_epoch", Int32), ("metadata", _COMPACT_TEXT)
_MEMBER = ("group", _TEXT), ("generation", Int32), ("member", _TEXT)

# It names the static member, so the broker can say that another has taken its place.
_HEARTBEAT = Schema(*_MEMBER, ("instance", _TEXT))
StaticHeartbeat = _define("Heartbeat", 12, 3, _HEARTBEAT, HeartbeatResponse_v1.SCHEMA)

# KIP-447: the broker refuses offsets from a past generation of the group...
_TXN_COMMIT = _flexible(
    *_fields(_COMPACT_TEXT, "transactional_id group"),
    ("producer_id", Int64),
    ("producer_epoch", Int16),
    ("generation", Int32),
    *_fields(_COMPACT_TEXT, "member instance"),
    _topics(_flexible(*_OFFSET)),
)
_TXN_COMMIT_ANSWER = _flexible(_THROTTLE, ("errors", _topics(_flexible(_PARTITION, _ERROR))[1]))
FencedTxnOffsetCommit = _define("TxnOffsetCommit", 28, 3, _TXN_COMMIT, _TXN_COMMIT_ANSWER)
# ...and tells no offset that an open transaction may still change.
_OFFSET_FETCH = _flexible(("group", _COMPACT_TEXT), _topics(Int32), ("require_stable", Boolean))
_OFFSET_FETCH_ANSWER = _flexible(_THROTTLE, _topics(_flexible(*_OFFSET, _ERROR)), _ERROR)
StableOffsetFetch = _define("OffsetFetch", 9, 7, _OFFSET_FETCH, _OFFSET_FETCH_ANSWER)

# It keeps the leader epoch with each offset.
_EPOCH_OFFSETS = Array(*_OFFSET[:-1], ("metadata", _TEXT))
_COMMIT = Schema(*_MEMBER, ("topics", Array(("topic", _TEXT), ("partitions", _EPOCH_OFFSETS))))
EpochOffsetCommit = _define("OffsetCommit", 8, 6, _COMMIT, OffsetCommitResponse_v3.SCHEMA)

_WANTED = _flexible(
    *_fields(Int32, "partition leader_epoch"),
    ("offset", Int64),
    ("last_fetched_epoch", Int32),
    ("log_start", Int64),
    ("max_bytes", Int32),
)
_FETCHED = Schema(
    _PARTITION,
    _ERROR,
    *_fields(Int64, "high_watermark last_stable log_start"),
    ("aborted", CompactArray(_flexible(*_fields(Int64, "producer_id first_offset")))),
    ("preferred_replica", Int32),
    ("records", _Records),
    tagged_fields=[(0, "diverging", _flexible(("epoch", Int32), ("end_offset", Int64)))],
)
_FETCH = _flexible(
    *_fields(Int32, "replica max_wait_ms min_bytes max_bytes"),
    ("isolation", types.Int8),
    *_fields(Int32, "session session_epoch"),
    _topics(_WANTED, _TopicId),
    ("forgotten", CompactArray(Int32)),
    ("rack", _COMPACT_TEXT),
)
_FETCH_ANSWER = _flexible(_THROTTLE, _ERROR, ("session", Int32), _topics(_FETCHED, _TopicId))
# The broker checks each position: that the topic has this id (KIP-516), and that its log has not
# been cut short since this epoch (KIP-320, KIP-595).
CheckedFetch = _define("Fetch", 1, 13, _FETCH, _FETCH_ANSWER)

_BROKER = _flexible(
    ("node", Int32), ("host", _COMPACT_TEXT), ("port", Int32), ("rack", _COMPACT_TEXT)
)
_LEADERSHIP = _flexible(
    _ERROR,
    *_fields(Int32, "partition leader leader_epoch"),
    *_fields(CompactArray(Int32), "replicas in_sync offline"),
)
_TOPIC = _flexible(
    _ERROR,
    ("topic", _COMPACT_TEXT),
    ("topic_id", _TopicId),
    ("is_internal", Boolean),
    ("partitions", CompactArray(_LEADERSHIP)),
    ("operations", Int32),
)
_METADATA = _flexible(
    ("topics", CompactArray(_flexible(("topic_id", _TopicId), ("topic", _COMPACT_TEXT)))),
    *_fields(Boolean, "auto_create include_cluster_operations include_topic_operations"),
)
_METADATA_ANSWER = _flexible(
    _THROTTLE,
    ("brokers", CompactArray(_BROKER)),
    ("cluster_id", _COMPACT_TEXT),
    ("controller_id", Int32),
    ("topics", CompactArray(_TOPIC)),
    ("cluster_operations", Int32),
)
# It tells leader epochs, topic ids and rights.
Metadata = _define("Metadata", 3, 10, _METADATA, _METADATA_ANSWER)
# aiokafka reads the answer as version 2, without the rights.
DescribeGroups = _define(
    "DescribeGroups", 15, 3, DescribeGroupsRequest_v3.SCHEMA, DescribeGroupsResponse_v3.SCHEMA
)


@dataclass
class Produce:
    """aiokafka's encoder copies the records once at each level of nesting."""

    API_KEY = ProduceRequest.API_KEY
    _LOWEST, _HIGHEST = 3, 7  # these have one layout

    transaction: str | None
    timeout_ms: int
    batches: Mapping[TopicPartition, memoryview]

    def prepare(self, versions: Versions) -> Any:
        lowest, highest = versions.get(self.API_KEY, (0, -1))
        shared = {self.API_KEY: (max(lowest, self._LOWEST), min(highest, self._HIGHEST))}
        request = ProduceRequest(None, _ALL_REPLICAS, 0, []).prepare(shared)
        request.encode = self.encode
        return request

    def encode(self) -> bytes:
        topics = by_topic((p, (p.partition, data)) for p, data in self.batches.items())
        parts = [
            _TEXT.encode(self.transaction),
            _OPENING.pack(_ALL_REPLICAS, self.timeout_ms, len(topics)),
        ]
        for topic, partitions in topics:
            parts += _TEXT.encode(topic), _INT32.pack(len(partitions))
            for number, data in partitions:
                parts += _PAIR.pack(number, len(data)), data
        return b"".join(parts)


def metadata_request(topics: Collection[str] | None, *, rights: bool = False) -> PreferNewer:
    """None asks for all topics. Asking never creates one."""
    names = None if topics is None else list(topics)
    newer = Metadata(None if names is None else [(b"", it) for it in names], False, False, rights)
    return PreferNewer(newer, MetadataRequest(names, allow_auto_topic_creation=False))


def api_name(request: Any) -> str:
    named = request.request if isinstance(request, PreferNewer) else request
    name = type(named).__name__.partition("Request")[0]
    return "ListOffsets" if name == "Offset" else name  # aiokafka has Kafka's old name for it


def by_topic(entries: Iterable[tuple[TopicPartition, Any]]) -> list[tuple[str, list[Any]]]:
    """The nesting that Kafka's requests use."""
    nested = defaultdict(list)
    for partition, entry in entries:
        nested[partition.topic].append(entry)
    return list(nested.items())
