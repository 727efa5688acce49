"""Writing to topics: the routed messages, and the memory of recent ones."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial
from typing import get_args

import msgspec
import numpy as np
import structlog
from aiokafka import TopicPartition
from prometheus_client import Counter

from router.connectors.base import Health, UnfinishedError
from router.connectors.kafka import commit
from router.connectors.kafka.brokers import ensure_outputs, open_cluster
from router.connectors.kafka.client.encoding import RecordBatch, key_hashes, pack
from router.connectors.kafka.client.fetching import offsets_at, scan
from router.connectors.kafka.client.producer import Delivery, Producer, Reason, RequestLimit
from router.connectors.kafka.client.protocol import RefusedError
from router.connectors.kafka.headers import ERROR, SPOOL, Pointer, foreign_headers, packed
from router.connectors.kafka.settings import Settings, bare_table
from router.errors import TransientError
from router.pipeline.envelope import Outgoing
from router.storage.spool import VERSION, Spool

log = structlog.get_logger()

_Rows = list[int]  # places in a batch

_RECOUNT_SECONDS = 60.0  # how soon a partition that is added to an output comes into use
_BLOCKED_SECONDS = 5.0  # a change of leader takes less
_SMALL_BYTES = 1024
_SPOOLED = Counter(
    "router_kafka_spooled", "Messages that a topic refused, now in the spool", ["group", "reason"]
)


class KafkaSink:
    def __init__(self, settings: Settings, *, transactional: bool = False) -> None:
        """A transactional sink writes with the producer that a KafkaSource's envelopes bring."""
        self._settings, self._transactional = settings, transactional
        self.cluster = open_cluster(settings.kafka)
        self._limit = RequestLimit(settings.kafka.max_request_bytes)
        self.spool = Spool(settings.spool_folder)
        self._table = bare_table(settings)
        self._idle_producer: Producer | None = None
        self._under_way: Delivery[Outgoing] | None = None
        self._partition_counts: dict[str, int] = {}
        self._counted_at = time.monotonic()
        self.spooled = 0
        self.destinations = {self._table.dead_letter}  # all so far, which are never inputs
        for reason in get_args(Reason):  # a series that starts at zero shows its first increase
            _SPOOLED.labels(settings.kafka.group_id, reason)

    async def prepare(self, destinations: Collection[str]) -> None:
        await self._ensure(destinations)
        self.cluster.watch()
        await asyncio.to_thread(_compile_kernels)
        if not self._transactional:
            self._idle_producer = self._idle_producer or await Producer.start(self.cluster)

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        if not outgoing:
            return
        delivery = Delivery[Outgoing](self.cluster, self._limit, self._settings.kafka.compression)
        await self._add(delivery, outgoing)
        if self._transactional:
            producer: Producer | None = commit.begin_transaction(outgoing)
        else:
            # It is reused only after a complete delivery, when its sequence numbers are certain.
            producer, self._idle_producer = self._idle_producer, None
        await self._finish(delivery, producer)

    def health(self) -> Health:
        if not self.cluster.reachable:
            return Health("disconnected")
        if not (delivery := self._under_way):
            return Health("connected")
        is_blocked = delivery.stalled_for > _BLOCKED_SECONDS
        return Health("blocked" if is_blocked else "connected", progress=delivery.acknowledged)

    async def close(self) -> None:
        await self.cluster.close()

    async def _finish(
        self, delivery: Delivery[Outgoing], producer: Producer | None, *, resumed: bool = False
    ) -> None:
        self._under_way = delivery
        try:
            if resumed:
                await self._ensure({partition.topic for partition in delivery.partitions})
            producer = producer or await Producer.start(self.cluster)
            await delivery.complete(producer)
            await self._spool_refused(delivery, producer)
        except TransientError as error:
            if isinstance(error, RefusedError):
                producer = None
            if not self._can_resume(delivery, producer):
                raise
            resume = partial(self._finish, delivery, producer, resumed=True)
            raise UnfinishedError(str(error), resume) from error
        finally:
            self._under_way = None
        commit.outputs_are_written(producer)
        self._idle_producer = None if self._transactional else producer

    def _can_resume(self, delivery: Delivery[Outgoing], producer: Producer | None) -> bool:
        if self._transactional and (producer is None or producer.is_retired):
            return False
        # A topic may have been made anew, with fewer partitions.
        counts = self._partition_counts
        if any(topic in counts and n >= counts[topic] for topic, n in delivery.partitions):
            return False
        # If nothing is written yet, give the batch back: an LMTP sender is waiting for an answer.
        return bool(delivery.acknowledged or self._settings.input.is_kafka)

    async def _spool_refused(self, delivery: Delivery[Outgoing], producer: Producer) -> None:
        """Put what no topic takes into the spool, and deliver a dead letter for each."""
        if not delivery.refused:
            return
        # A message that several topics refuse needs one dead letter: a replay serves them all.
        distinct = {(id(o.envelope), id(o.value)): (o, why) for o, why in delivery.refused}.values()
        pointers = []
        for out, reason in distinct:
            if not isinstance(out, Pointer):  # or else it is from an earlier attempt
                topic = self._table.for_input(out.envelope).dead_letter
                out = await asyncio.to_thread(put_in_spool, self.spool, out, reason, topic)
            pointers.append(out)
        await self._add(delivery, pointers)
        delivery.refused = []
        for out, reason in distinct:
            if not isinstance(out, Pointer):
                self.spooled += 1
                _SPOOLED.labels(self._settings.kafka.group_id, reason).inc()
                source, topic = out.envelope.source, out.destination
                log.warning("spooled", source=source, topic=topic, cause=reason)
        await delivery.complete(producer)
        if delivery.refused:
            topic = delivery.refused[0][0].destination
            raise TransientError(f"{topic} refuses even a pointer to the spool")

    async def _add(self, delivery: Delivery[Outgoing], outgoing: Sequence[Outgoing]) -> None:
        by_topic = defaultdict(list)
        for row, out in enumerate(outgoing):
            by_topic[out.destination].append(row)
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._partition_counts, self._counted_at = {}, time.monotonic()
        if unknown := by_topic.keys() - self._partition_counts.keys():
            await self._ensure(unknown)
        by_partition = {
            TopicPartition(topic, number): own
            for topic, rows in by_topic.items()
            for number, own in _by_partition(outgoing, rows, self._partition_counts[topic]).items()
        }
        delivery.add(outgoing, packed(outgoing), by_partition)

    async def _ensure(self, topics: Collection[str]) -> None:
        self.destinations.update(topics)
        self._partition_counts |= await ensure_outputs(self.cluster, self._settings, topics)


def _by_partition(outgoing: Sequence[Outgoing], rows: _Rows, count: int) -> dict[int, _Rows]:
    """Records with no key stay with the others of their input partition, and so in order."""
    if count == 1:
        return {0: rows}
    envelopes = [outgoing[row].envelope for row in rows]
    keys = [it.key for it in envelopes if it.key is not None]
    hashes = iter(key_hashes(keys) if keys else ())
    numbered = defaultdict(list)
    for row, envelope in zip(rows, envelopes, strict=True):
        numbered[(envelope.partition if envelope.key is None else next(hashes)) % count].append(row)
    return numbered


def _compile_kernels() -> None:
    key_hashes([b""])
    RecordBatch(pack([[(None, None, ())]], ()), np.zeros(1, np.int64), 0, "none")


def put_in_spool(spool: Spool, out: Outgoing, reason: Reason, topic: str) -> Pointer:
    """Returns the dead letter, which keeps what is small of the original's key, headers and id."""
    envelope, decision, value = out.envelope, out.decision, out.value
    if out.assignment and value == msgspec.json.encode(decision):
        value = envelope.value  # a replay needs the message, and not what was said of it
    path = spool.keep(value, envelope.key, envelope.headers)
    details = {"version": VERSION, "spool": str(path), "bytes": len(value), "error": reason}
    note, name = json.dumps(details).encode(), path.name.encode()
    headers = foreign_headers(envelope)
    if sum(len(key) + len(value or b"") + 2 for key, value in headers) > _SMALL_BYTES:
        headers = []
    key = envelope.key if envelope.key and len(envelope.key) <= _SMALL_BYTES else name
    headers += (ERROR, reason.encode()), (SPOOL, name)
    trimmed = msgspec.structs.replace(envelope, key=key, headers=headers)
    if decision:
        decision = msgspec.structs.replace(decision, id=decision.id[:_SMALL_BYTES])
    return Pointer(topic, trimmed, note, decision, out.assignment, out.band, part=out.part)


class KafkaMemoryStore:
    """A compacted topic with one partition, so that every member reads all of it in one order.

    It writes outside any transaction. A batch that is aborted comes again, and is then recognised.
    """

    def __init__(self, settings: Settings, topic: str) -> None:
        self._settings, self._partition = settings, TopicPartition(topic, 0)
        self._cluster = open_cluster(settings.kafka)
        self._limit = RequestLimit(settings.kafka.max_request_bytes)
        self._producer: Producer | None = None
        self._is_ensured = False
        self._position = 0
        self._written = 0  # records of ours that lie after the position

    async def news(self) -> AsyncIterator[tuple[str, bytes | None]]:
        cluster, partition = self._cluster, self._partition
        try:
            if not self._is_ensured:
                await ensure_outputs(cluster, self._settings, [partition.topic], compacted=True)
                cluster.watch()
                self._is_ensured = True
            ends = await offsets_at(cluster, [partition], "latest")
            if self._position + self._written == ends[partition]:  # nobody else has written
                self._position = ends[partition]
            self._written = 0
            # An end before our position means that the topic has been made anew.
            starts = {partition: self._position if self._position <= ends[partition] else 0}
            async for _, records in scan(cluster, starts, ends, skip_damage=True):
                for record in records:
                    yield (record.key or b"").decode(errors="replace"), record.value
                self._position = records[-1].offset + 1
        except TransientError:
            self._is_ensured = False
            raise
        self._position = ends[partition]

    async def write(self, segments: Mapping[str, bytes | None]) -> None:
        topic, compression = self._partition.topic, self._settings.kafka.compression
        delivery = Delivery[str](self._cluster, self._limit, compression)
        # A value of None is a tombstone, by which compaction removes the key.
        rows = [(name, value, ()) for name, value in segments.items()]
        delivery.add(list(segments), pack([rows], ()), {self._partition: range(len(rows))})
        # It is kept only after a success, when its sequence numbers are certain.
        producer, self._producer = self._producer, None
        producer = producer or await Producer.start(self._cluster)
        await delivery.complete(producer)
        self._producer = producer
        self._written += len(segments) - len(delivery.refused)
        if delivery.refused:  # no message is held up for the memory's sake
            log.warning("part of the memory is refused", topic=topic, cause=delivery.refused[0][1])

    async def close(self) -> None:
        await self._cluster.close()
