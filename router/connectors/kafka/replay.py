"""The dead-letter or unrouted topic as a source, with each message as it first arrived.

It reads only what is there when it starts, so a message that fails again waits for the next
replay. It has a group of its own, which remembers what has been replayed.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import cast

from msgspec.structs import replace

from router.connectors.base import Batch, Replay
from router.connectors.kafka.brokers import find_inputs
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.protocol import ForbiddenError
from router.connectors.kafka.headers import ORIGIN, SPOOL, with_first_origin
from router.connectors.kafka.settings import STILL_UNROUTED, Input, Settings, bare_table
from router.connectors.kafka.sink import KafkaSink
from router.connectors.kafka.source import KafkaSource
from router.pipeline.envelope import Envelope, Outgoing, input_topic
from router.pipeline.route.table import RoutingTable
from router.storage.spool import Spool


@asynccontextmanager
async def open_replay(settings: Settings, *, unrouted: bool) -> AsyncIterator[Replay]:
    sink = ReplaySink(settings, transactional=settings.kafka.delivery == "exactly_once")
    async with AsyncExitStack() as stack:
        stack.push_async_callback(sink.close)
        names = await _names(sink.cluster, settings, unrouted=unrouted)
        sink.renamed = {name: name + STILL_UNROUTED for name in names} if unrouted else {}
        wanted = [*names, *sink.renamed.values()]
        topics = [name for name in wanted if await _exists(sink.cluster, name)] or names
        source = ReplaySource(settings, topics, sink)
        yield Replay(", ".join(topics), source, sink, source.remarks)


async def _names(cluster: Cluster, settings: Settings, *, unrouted: bool) -> list[str]:
    """There is one for each input topic if the name holds {input_topic}."""
    table = bare_table(settings)
    tables = table.tenants
    if table.has_tenants and settings.input.pattern:
        inputs = await find_inputs(cluster, settings, ())
        tables = [RoutingTable(settings, (), table.addressing, it) for it in inputs] or tables
    return sorted({it.unrouted if unrouted else it.dead_letter for it in tables})


async def _exists(cluster: Cluster, topic: str) -> bool:
    try:
        return bool(await cluster.retry(lambda: cluster.topics([topic]), through_outage=True))
    except ForbiddenError:
        if topic.endswith(STILL_UNROUTED):  # the right is needed only once something stays
            return False
        raise


class ReplaySink(KafkaSink):
    """What stays unrouted is kept in a topic of its own, so its readers do not see it again."""

    renamed: Mapping[str, str]

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        for out in outgoing:
            out.destination = self.renamed.get(out.destination, out.destination)
        await super().publish(outgoing)


class _Restored(Batch):
    orphans: Sequence[Outgoing] = ()  # pointers to messages that this spool lacks


class ReplaySource(KafkaSource):
    batch_limit = 16  # a small pointer may stand for a huge message

    def __init__(self, settings: Settings, topics: list[str], sink: KafkaSink) -> None:
        own = {"group_id": f"{settings.kafka.group_id}.replay", "instance_id": None}
        kafka = settings.kafka.model_copy(update=own)
        reading = settings.model_copy(update={"kafka": kafka, "input": Input(topics=tuple(topics))})
        super().__init__(reading, sink, once=True)
        self._sink, self._orphans = sink, 0

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        batch = await super().fetch(timeout)
        return batch and await asyncio.to_thread(self._restored, batch)

    async def acknowledge(self, batch: Batch) -> None:
        orphans = cast(_Restored, batch).orphans
        await self._sink.publish(orphans)  # another machine's spool may hold them
        await super().acknowledge(batch)
        self._orphans += len(orphans)

    def remarks(self) -> dict[str, int]:
        return {
            "were refused by their topic, and stay in the spool": self._sink.spooled,
            f"are not in {self._sink.spool.folder}, and stay dead letters": self._orphans,
        }

    def _restored(self, batch: Batch) -> Batch:
        envelopes, orphans = [], []
        for record in batch.envelopes:
            envelope = with_first_origin(record)
            if not (name := dict(envelope.headers).get(SPOOL)):
                envelopes.append(envelope)
            elif whole := restored(self._sink.spool, envelope, name.decode(errors="replace")):
                envelopes.append(whole)
            else:
                orphans.append(Outgoing(input_topic(record), envelope, envelope.value, None, None))
        return _Restored(envelopes, batch.receipt, batch.ends_window, orphans)


def restored(spool: Spool, pointer: Envelope, name: str) -> Envelope | None:
    """None if this spool does not hold the message, or holds it damaged."""
    if (kept := spool.restore(name)) is None:
        return None
    headers = [*kept.headers, *(header for header in pointer.headers if header[0] in ORIGIN)]
    return replace(pointer, value=kept.value, key=kept.key, headers=headers)
