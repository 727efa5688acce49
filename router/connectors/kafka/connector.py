"""Kafka topics as a source and as a sink."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager

from router.config.endpoints import PLACEHOLDER
from router.config.mistakes import Mistake
from router.connectors.base import Follower, Replay, Sink, Source, Wanted
from router.connectors.connector import Connector, MemoryStore, OpenState
from router.connectors.kafka.settings import ILLEGAL, TOPICS, Settings, addressing, bare_table
from router.errors import RouterError
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import Addressing


class KafkaConnector(Connector[Settings]):
    schema = Settings
    source_keys = "topics", "pattern"
    sink_keys = reloadable_sink_keys = ("topic",)
    is_implied_sink = uses_up_messages = outlasts_outages = shares_input = True

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.kafka.source import KafkaSource

        return KafkaSource(self.settings, self._sink if self.is_sink else None, once=once)

    def open_sink(self, state: OpenState) -> Sink:
        from router.connectors.kafka.sink import KafkaSink

        transactional = self.settings.kafka.delivery == "exactly_once"
        self._sink = KafkaSink(self.settings, transactional=transactional)
        return self._sink

    def open_replay(self, name: str, *, unrouted: bool) -> AbstractAsyncContextManager[Replay]:
        from router.connectors.kafka.replay import open_replay

        return open_replay(self.settings, unrouted=unrouted)

    def as_data(self, *, with_filed: bool) -> list[str]:
        return ["kafka://"]

    def open_memory(self, state: OpenState) -> MemoryStore:
        from router.connectors.kafka.sink import KafkaMemoryStore

        return KafkaMemoryStore(self.settings, self._memory_topic)

    @property
    def _memory_topic(self) -> str:
        return bare_table(self.settings).fill(self.settings.memory.topic)

    @property
    def addressing(self) -> Addressing:
        return addressing(self.settings)

    def mistakes(self, destinations: Sequence[str]) -> Iterator[Mistake]:
        settings = self.settings
        for index, topic in enumerate(settings.input.topics):
            if not TOPICS.is_legal(topic):
                yield Mistake(("input", "topics", index), ILLEGAL)
        if settings.needs_memory and self.is_source:
            key, name = ("memory", "topic"), self._memory_topic
            if not TOPICS.is_legal(name):
                yield Mistake(key, ILLEGAL)
            elif settings.input.consumes(name) or (self.is_sink and name in destinations):
                yield Mistake(key, f"{name} is also an input or an output; give it another name")
        if settings.kafka.delivery == "exactly_once" and not (self.is_source and self.is_sink):
            complaint = "exactly_once needs Kafka as both input and output"
            yield Mistake(("kafka", "delivery"), complaint)

    def probe(self, destinations: Sequence[str]) -> Iterator[str]:
        from router.connectors.kafka.brokers import probe

        memory = self._memory_topic if self.settings.needs_memory and self.is_source else ""
        found = asyncio.run(probe(self.settings, destinations if self.is_sink else [], memory))
        yield from found.lines
        if not found.ok:
            raise RouterError("the configuration is valid, but the broker is not ready for it")

    def follower(self, wanted: Wanted) -> Follower:
        from router.connectors.kafka.tail import KafkaFollower

        return KafkaFollower(self.settings, wanted)

    def find(self, message_ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        from router.connectors.kafka.tail import with_ids

        return asyncio.run(with_ids(self.settings, message_ids)) if self.is_sink else ()

    async def resend(self, outgoing: Sequence[Outgoing]) -> None:
        from router.connectors.kafka.sink import KafkaSink

        sink = KafkaSink(self.settings)  # in no transaction, so that it fences no daemon
        try:
            await sink.prepare({out.destination for out in outgoing})
            await sink.publish(outgoing)
            if sink.spooled:
                raise RouterError("its topic refused it, so it is among the dead letters")
        finally:
            await sink.close()

    def forwarding_destination(self) -> str | Mistake:
        key, template = ("output", "topic"), self.settings.output.topic
        if {"topic", "band"} & set(PLACEHOLDER.findall(template)):
            return Mistake(key, "ingest needs the name of one topic, such as inbox")
        name = bare_table(self.settings).fill(template)
        if not TOPICS.is_legal(name):
            return Mistake(key, ILLEGAL)
        if self.settings.input.consumes(name):
            return Mistake(key, "is also an input, so messages would go round for ever")
        return name

    def for_worker(self, number: int) -> Settings:
        """Members that share an instance id would fence each other."""
        kafka = self.settings.kafka
        if kafka.instance_id:
            kafka = kafka.model_copy(update={"instance_id": f"{kafka.instance_id}-{number}"})
        return self.settings.model_copy(update={"kafka": kafka})


CONNECTOR = KafkaConnector
