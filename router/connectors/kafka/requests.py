"""Requests that aiokafka lacks, or encodes slowly."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.protocol.api import RequestStruct
from aiokafka.protocol.produce import ProduceRequest_v7
from aiokafka.protocol.types import String

_ALL_REPLICAS = -1
_TEXT = String("utf-8")
_OPENING, _INT32, _PAIR = struct.Struct(">hii"), struct.Struct(">i"), struct.Struct(">ii")


class Fixed(NamedTuple):
    """A request in one version, where aiokafka's own would negotiate."""

    request: RequestStruct

    def prepare(self, versions: object) -> RequestStruct:
        return self.request


class Produce(ProduceRequest_v7):  # type: ignore[misc]  # aiokafka is untyped
    """aiokafka's encoder copies the records six times, once at each level of nesting."""

    def __init__(
        self, transaction: str | None, timeout_ms: int, batches: Mapping[TopicPartition, memoryview]
    ) -> None:
        self._transaction, self._timeout_ms, self._batches = transaction, timeout_ms, batches

    def parts(self) -> list[bytes | memoryview]:
        topics = by_topic((place, (place.partition, data)) for place, data in self._batches.items())
        parts: list[bytes | memoryview] = [
            _TEXT.encode(self._transaction),
            _OPENING.pack(_ALL_REPLICAS, self._timeout_ms, len(topics)),
        ]
        for topic, partitions in topics:
            parts += _TEXT.encode(topic), _INT32.pack(len(partitions))
            for partition, data in partitions:
                parts += _PAIR.pack(partition, len(data)), data
        return parts


def by_topic(entries: Iterable[tuple[TopicPartition, Any]]) -> list[tuple[str, list[Any]]]:
    """The nesting that Kafka's requests use."""
    nested = defaultdict(list)
    for place, entry in entries:
        nested[place.topic].append(entry)
    return list(nested.items())
