"""Versions of requests that aiokafka lacks, and one that it encodes slowly.

A request's `prepare` picks the highest version that both sides know.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import IncompatibleBrokerVersion
from aiokafka.protocol.admin import DescribeGroupsRequest_v3, DescribeGroupsResponse_v3
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.group import HeartbeatResponse_v1
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
)

Versions = Mapping[int, tuple[int, int]]  # the lowest and highest that a broker offers, by API

_TEXT = String("utf-8")
_COMPACT_TEXT = CompactString("utf-8")
_ALL_REPLICAS = -1
_OPENING, _INT32, _PAIR = struct.Struct(">hii"), struct.Struct(">i"), struct.Struct(">ii")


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
            raise IncompatibleBrokerVersion
        return self._otherwise.prepare(versions)


def _flexible(*fields: tuple[str, Any]) -> Schema:
    return Schema(*fields, tagged_fields=())


def _topics(partition: Any) -> tuple[str, CompactArray]:
    partitions = "partitions", CompactArray(partition)
    return "topics", CompactArray(_flexible(("topic", _COMPACT_TEXT), partitions))


_THROTTLE, _ERROR = ("throttle_time_ms", Int32), ("error_code", Int16)
_PARTITION = "partition", Int32
_OFFSET = _PARTITION, ("offset", Int64), ("leader_epoch", Int32), ("metadata", _COMPACT_TEXT)

# It names the static member, so the broker can say that another has taken its place.
StaticHeartbeat = _define(
    "Heartbeat",
    12,
    3,
    Schema(("group", _TEXT), ("generation", Int32), ("member", _TEXT), ("instance", _TEXT)),
    HeartbeatResponse_v1.SCHEMA,
)
# KIP-447: the broker refuses offsets from a past generation of the group...
FencedTxnOffsetCommit = _define(
    "TxnOffsetCommit",
    28,
    3,
    _flexible(
        ("transactional_id", _COMPACT_TEXT),
        ("group", _COMPACT_TEXT),
        ("producer_id", Int64),
        ("producer_epoch", Int16),
        ("generation", Int32),
        ("member", _COMPACT_TEXT),
        ("instance", _COMPACT_TEXT),
        _topics(_flexible(*_OFFSET)),
    ),
    _flexible(_THROTTLE, ("errors", _topics(_flexible(_PARTITION, _ERROR))[1])),
)
# ...and tells no offset that an open transaction may still change.
StableOffsetFetch = _define(
    "OffsetFetch",
    9,
    7,
    _flexible(("group", _COMPACT_TEXT), _topics(Int32), ("require_stable", Boolean)),
    _flexible(_THROTTLE, _topics(_flexible(*_OFFSET, _ERROR)), _ERROR),
)

_LEADERSHIP = Schema(
    ("error_code", Int16),
    *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
    *((name, Array(Int32)) for name in ("replicas", "in_sync", "offline")),
)
_TOPIC = Schema(
    ("error_code", Int16),
    ("topic", _TEXT),
    ("is_internal", Boolean),
    ("partitions", Array(_LEADERSHIP)),
    ("operations", Int32),
)
# Version 8 is the first that tells rights, and aiokafka stops at 5.
Metadata = _define(
    "Metadata",
    3,
    8,
    Schema(
        ("topics", Array(_TEXT)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
    ),
    Schema(
        ("throttle_time_ms", Int32),
        ("brokers", Array(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", Array(_TOPIC)),
        ("cluster_operations", Int32),
    ),
)
# aiokafka reads the answer as version 2, without the rights.
DescribeGroups = _define(
    "DescribeGroups", 15, 3, DescribeGroupsRequest_v3.SCHEMA, DescribeGroupsResponse_v3.SCHEMA
)


class Produce:
    """aiokafka's encoder copies the records once at each level of nesting."""

    API_KEY = ProduceRequest.API_KEY
    _LOWEST, _HIGHEST = 3, 7  # these have one layout

    def __init__(
        self, transaction: str | None, timeout_ms: int, batches: Mapping[TopicPartition, memoryview]
    ) -> None:
        self._transaction, self._timeout_ms, self._batches = transaction, timeout_ms, batches

    def prepare(self, versions: Versions) -> Any:
        lowest, highest = versions.get(self.API_KEY, (0, -1))
        shared = {self.API_KEY: (max(lowest, self._LOWEST), min(highest, self._HIGHEST))}
        request = ProduceRequest(None, _ALL_REPLICAS, 0, []).prepare(shared)
        request.encode = self.encode
        return request

    def encode(self) -> bytes:
        topics = by_topic((p, (p.partition, data)) for p, data in self._batches.items())
        parts = [
            _TEXT.encode(self._transaction),
            _OPENING.pack(_ALL_REPLICAS, self._timeout_ms, len(topics)),
        ]
        for topic, partitions in topics:
            parts += _TEXT.encode(topic), _INT32.pack(len(partitions))
            for number, data in partitions:
                parts += _PAIR.pack(number, len(data)), data
        return b"".join(parts)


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
