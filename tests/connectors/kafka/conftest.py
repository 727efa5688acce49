import asyncio
import json

import pytest

from benchmarks.chaos.relay import Relay
from router.connectors.configuration import Settings
from router.connectors.kafka.connector import KafkaConnector
from router.pipeline.envelope import Outgoing
from tests.support.daemon import write_config
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.toy import story


class Site:
    """A group with topics of its own on a shared broker."""

    def __init__(self, node, folder):
        self.broker, self.folder = node, folder
        self.group = unique("g")
        self.inbox, self.out = f"{self.group}.inbox", f"{self.group}.out"
        self.dead_letter, self.unrouted = f"{self.group}.dead-letter", f"{self.group}.unrouted"
        self.opened = []

    def keys(self, kafka=None, **keys):
        own = {"bootstrap_servers": self.broker.address, "group_id": self.group}
        return {
            "kafka": {**own, "session_timeout_ms": 4000, **(kafka or {})},
            "input": {"topics": [self.inbox]},
            "output": {"topic": "{group}.routed.{topic}"},
            "state": self.folder / "router.state",
            "metrics": {"port": 0},
            **keys,
        }

    def settings(self, **keys):
        return Settings.model_validate(self.keys(**keys))

    def config(self, model, **keys):
        return write_config(self.folder, model=model, **self.keys(**keys))

    def fill(self, count, partitions=1):
        """Records b"0", b"1"... dealt over the partitions."""
        if self.inbox not in self.broker.topics():
            self.broker.create(self.inbox, partitions)
        records = ({"value": b"%d" % n, "partition": n % partitions} for n in range(count))
        self.broker.produce(self.inbox, records)

    def send_stories(self, topic, numbers):
        self.broker.produce(self.inbox, [json.dumps(story(topic, n)).encode() for n in numbers])

    def routed(self, topic):
        return self.broker.read(f"{self.group}.routed.{topic}")

    def values(self, topic=None):
        """A transaction shows a moment after its commit returns, so wait for what is expected."""
        return [record.value() for record in self.broker.read(topic or self.out)]

    def committed(self):
        return self.broker.committed(self.group, self.inbox)

    async def open(self, once=False, **keys):
        connector = KafkaConnector(self.settings(**keys), is_source=True, is_sink=True)
        sink, source = connector.open_sink(None), connector.open_source(None, once=once)
        self.opened += [source, sink]
        await sink.prepare([self.out])
        await source.start()
        return source, sink

    async def open_sink(self, destinations=None, **keys):
        sink = KafkaConnector(self.settings(**keys), is_source=False, is_sink=True).open_sink(None)
        self.opened.append(sink)
        await sink.prepare(destinations or [self.out])
        return sink

    def forwarded(self, *batches):
        return [Outgoing(self.out, e, e.value, None, None) for b in batches for e in b.envelopes]

    async def next_batch(self, source):
        async with asyncio.timeout(60):
            while not (batch := await source.fetch(0.1)).envelopes:
                await source.acknowledge(batch)
        return batch

    async def forward(self, source, sink, until=lambda: False):
        """As the daemon does, until `until` or a --once source's end. Returns the envelopes."""
        seen = []
        async with asyncio.timeout(60):
            while not until() and (batch := await source.fetch(0.1)) is not None:
                await sink.publish(self.forwarded(batch))
                await source.acknowledge(batch)
                seen += batch.envelopes
        return seen

    async def drain(self, **keys):
        source, sink = await self.open(once=True, **keys)
        seen = await self.forward(source, sink)
        await source.close()
        return seen

    async def close(self):
        for endpoint in self.opened:
            await endpoint.close()


@pytest.fixture
async def site(broker, tmp_path):  # noqa: F811 - the fixture imported above
    made = Site(broker, tmp_path)
    yield made
    await made.close()


@pytest.fixture
def relay(site):
    with Relay(site.broker.relay_port, site.broker.ports["RELAYED"]) as started:
        yield started


def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)
