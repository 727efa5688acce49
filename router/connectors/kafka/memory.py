"""A compacted topic as the store of recent messages. Every member of the group reads all of it."""

from collections.abc import AsyncIterator, Mapping

import structlog
from aiokafka import TopicPartition

from router.connectors.kafka.brokers import open_cluster
from router.connectors.kafka.client.encoding import Row
from router.connectors.kafka.client.fetching import offsets_at, scan
from router.connectors.kafka.client.producer import Delivery, Producer, RequestLimit
from router.connectors.kafka.settings import Settings
from router.connectors.kafka.topics import ensure_outputs
from router.errors import TransientError

log = structlog.get_logger()


class KafkaMemoryStore:
    """It uses one partition, so that all members see one order.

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
        delivery = Delivery[Row](self._cluster, self._limit, compression, to_rows=list)
        # A value of None is a tombstone, by which compaction removes the key.
        delivery.add({self._partition: list(segments.items())})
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
