import asyncio
from contextlib import asynccontextmanager

import pytest

from router.connectors.configuration import Settings
from router.connectors.feeds.source import FeedSource
from router.pipeline.read.reader import Reader
from router.storage.state import State
from tests.support.web import web  # noqa: F401 - a fixture


class Poller:
    """Each call is a new start of the source, on one state file."""

    def __init__(self, folder):
        self.path = folder / "router.state"

    @asynccontextmanager
    async def running(self, addresses, *, once=False, network=None, start="earliest", **options):
        feeds = {"addresses": addresses, **options}
        settings = Settings.model_validate({"input": {"feeds": feeds, "start": start}})
        with State(self.path) as state:
            source = FeedSource(settings, state, once=once, network=network)
            await source.start()
            try:
                yield source
            finally:
                await source.close()

    async def once(self, addresses, **options):
        """The ids of all that is routed."""
        async with self.running(addresses, once=True, **options) as source:
            return await self.take(source, until=lambda _: False)

    async def take(self, source, until):
        ids = []
        async with asyncio.timeout(30):
            while not until(ids) and (batch := await source.fetch(0.02)) is not None:
                ids += self.ids(batch)
                await source.acknowledge(batch)
        return ids

    async def next_batch(self, source):
        async with asyncio.timeout(30):
            while not (batch := await source.fetch(0.02)).envelopes:
                await source.acknowledge(batch)
        return batch

    def ids(self, batch):
        return [Reader().read(envelope.value).id for envelope in batch.envelopes]


@pytest.fixture
def poller(tmp_path):
    return Poller(tmp_path)
