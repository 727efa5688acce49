"""The dead-letter or unrouted topic as a source, with each message as it first arrived.

It reads only what is there when it starts, so a message that fails again waits for the next
replay. It has a group of its own, which remembers what has been replayed.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple, cast

from router.connectors.base import Batch, Replay
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.errors import ForbiddenError
from router.connectors.kafka.headers import SPOOL, with_first_origin
from router.connectors.kafka.settings import STILL_UNROUTED, Input, Settings, addressing
from router.connectors.kafka.sink import KafkaSink, Spool
from router.connectors.kafka.source import KafkaSource
from router.connectors.kafka.topics import find_inputs
from router.pipeline.envelope import Outgoing, input_topic
from router.pipeline.route.table import RoutingTable

_BATCH_RECORDS = 16  # a small pointer may stand for a huge message


@asynccontextmanager
async def open_replay(settings: Settings, *, unrouted: bool) -> AsyncIterator[Replay]:
    def remarks() -> dict[str, int]:
        return {
            "were refused by their topic, and stay in the spool": sink.spooled,
            f"are not in {source.spool.folder}, and stay dead letters": source.not_in_spool,
        }

    sink = ReplaySink(settings, transactional=settings.kafka.delivery == "exactly_once")
    async with AsyncExitStack() as stack:
        stack.push_async_callback(sink.close)
        names = await _names(sink.cluster, settings, unrouted=unrouted)
        sink.renamed = {name: name + STILL_UNROUTED for name in names} if unrouted else {}
        wanted = [*names, *sink.renamed.values()]
        topics = [name for name in wanted if await _exists(sink.cluster, name)]
        source = ReplaySource(settings, topics or names, sink)
        stack.push_async_callback(source.close)
        yield Replay(", ".join(source.topics), source, sink, remarks)


async def _names(cluster: Cluster, settings: Settings, *, unrouted: bool) -> list[str]:
    """There is one for each input topic if the name holds {input_topic}."""
    table = RoutingTable(settings, (), addressing(settings))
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


class ReplaySource(KafkaSource):
    def __init__(self, settings: Settings, topics: list[str], sink: KafkaSink) -> None:
        own = {"group_id": f"{settings.kafka.group_id}.replay", "instance_id": None}
        kafka = settings.kafka.model_copy(update=own)
        reading = settings.model_copy(update={"kafka": kafka, "input": Input(topics=tuple(topics))})
        super().__init__(reading, once=True, batch_records=_BATCH_RECORDS, cluster=sink.cluster)
        self.topics, self._sink = topics, sink
        self.spool = Spool(settings)
        self.not_in_spool = 0

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        batch = await super().fetch(timeout)
        if batch is None or batch.receipt is None:
            return batch
        return await asyncio.to_thread(self._restored, batch)

    async def acknowledge(self, batch: Batch) -> None:
        original, orphans = cast(_Receipt, batch.receipt)
        if orphans:  # another machine's spool may hold them, so their pointers stay
            await self._sink.publish(orphans)
        await super().acknowledge(original)
        self.not_in_spool += len(orphans)

    async def release(self, batch: Batch) -> None:
        await super().release(cast(_Receipt, batch.receipt).original)

    def _restored(self, batch: Batch) -> Batch:
        envelopes, orphans = [], []
        for record in batch.envelopes:
            envelope = with_first_origin(record)
            if not (name := dict(envelope.headers).get(SPOOL)):
                envelopes.append(envelope)
            elif whole := self.spool.restore(envelope, name.decode(errors="replace")):
                envelopes.append(whole)
            else:
                orphans.append(Outgoing(input_topic(record), envelope, envelope.value, None, None))
        return Batch(envelopes, _Receipt(batch, orphans), batch.ends_window)


class _Receipt(NamedTuple):
    original: Batch
    orphans: list[Outgoing]
