"""Topics as a sink."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import cast

import structlog
from aiokafka import TopicPartition

from router.connectors.base import Health
from router.connectors.kafka import commit, metrics
from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.delivery import Delivery, Reason, Run
from router.connectors.kafka.partition_state import Consumed
from router.connectors.kafka.partitioner import key_hashes
from router.connectors.kafka.producer import Producer
from router.connectors.kafka.records import encode_records
from router.connectors.kafka.settings import Settings, addressing
from router.connectors.kafka.spool import Spool
from router.connectors.kafka.topics import ensure_outputs
from router.errors import TransientError
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import RoutingTable

log = structlog.get_logger()

_RECOUNT_SECONDS = 60.0  # how soon a partition that is added to an output comes into use


class KafkaSink:
    def __init__(self, settings: Settings, *, transactional: bool = False) -> None:
        """A transactional sink writes with the producers that a KafkaSource's envelopes bring."""
        self._settings, self._transactional = settings, transactional
        self._cluster = Cluster(settings.kafka)
        self._spool = Spool(settings)
        self._dead_letter = RoutingTable(settings, (), addressing(settings)).dead_letter
        self._producer: Producer | None = None
        self._partitions: dict[str, int] = {}
        self._counted_at = time.monotonic()
        self.spooled = 0
        self.destinations = {self._dead_letter}  # every one that there has been
        metrics.declare_sink(settings.kafka.group_id)

    async def prepare(self, destinations: Collection[str]) -> None:
        await self._ensure(destinations)
        self._cluster.watch()
        await asyncio.to_thread(_compile_kernels)
        if not self._transactional:
            await self._own_producer()

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        try:
            if self._transactional:
                await commit.publish_in_transactions(outgoing, self._send)
            else:
                await self._send(outgoing)
        except BaseException:
            self._producer = None  # its sequence numbers are in doubt
            self._partitions = {}  # a topic may have been deleted
            raise

    def health(self) -> Health:
        return Health("connected" if self._cluster.reachable else "disconnected")

    async def close(self) -> None:
        await self._cluster.close()

    async def _send(self, outgoing: Sequence[Outgoing]) -> None:
        if not (refused := await self._deliver(outgoing)):
            return
        # A message that several topics refuse needs one dead letter: a replay serves them all.
        distinct = {(id(out.envelope), id(out.value)): (out, why) for out, why in refused}.values()
        pointers = [
            await asyncio.to_thread(self._spool.keep, out, reason, self._dead_letter)
            for out, reason in distinct
        ]
        if await self._deliver(pointers):
            raise TransientError(f"{self._dead_letter} refuses even a pointer to the spool")
        self.spooled += len(pointers)
        for out, reason in distinct:
            metrics.SPOOLED.labels(self._settings.kafka.group_id, reason).inc()
            log.warning("spooled", source=out.envelope.source, topic=out.destination, cause=reason)

    async def _deliver(self, outgoing: Sequence[Outgoing]) -> list[tuple[Outgoing, Reason]]:
        by_topic = defaultdict(list)
        for out in outgoing:
            by_topic[out.destination].append(out)
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._partitions, self._counted_at = {}, time.monotonic()
        if unknown := [topic for topic in by_topic if topic not in self._partitions]:
            await self._ensure(unknown)
        lanes = [lane for topic, own in by_topic.items() for lane in self._lanes(topic, own)]
        if self._transactional:
            runs = [(place, run) for place, records in lanes for run in _by_transaction(records)]
        else:
            producer = await self._own_producer()
            runs = [(place, Run(producer, records)) for place, records in lanes]
        return await Delivery(self._cluster, runs).complete()

    def _lanes(
        self, topic: str, records: list[Outgoing]
    ) -> list[tuple[TopicPartition, list[Outgoing]]]:
        """Records with no key stay with the others of their input partition, and so in order."""
        if (count := self._partitions[topic]) == 1:
            return [(TopicPartition(topic, 0), records)]
        keys = [key for out in records if (key := out.envelope.key) is not None]
        hashes = iter(key_hashes(keys) if keys else ())
        lanes = defaultdict(list)
        for out in records:
            number = out.envelope.partition if out.envelope.key is None else next(hashes)
            lanes[number % count].append(out)
        return [(TopicPartition(topic, number), lane) for number, lane in lanes.items()]

    async def _ensure(self, topics: Collection[str]) -> None:
        self.destinations.update(topics)
        self._partitions |= await ensure_outputs(self._cluster, self._settings, topics)

    async def _own_producer(self) -> Producer:
        self._producer = self._producer or await Producer.start(self._cluster)
        return self._producer


def _compile_kernels() -> None:
    key_hashes([b""])
    encode_records([], 0, 0)


def _by_transaction(records: list[Outgoing]) -> Iterator[Run]:
    for producer, run in groupby(records, lambda out: cast(Consumed, out.envelope).claim.producer):
        assert producer is not None
        yield Run(producer, list(run))
