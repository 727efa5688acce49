"""The dead-letter or unrouted topic as a source, with each message as it first arrived.

It reads only what is there when it starts, so a message that fails again waits for the next
replay. It has a group of its own, which remembers what has been replayed.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, cast

import msgspec

from router.connectors.base import Batch, Health
from router.connectors.kafka.headers import SOURCE, SPOOL, TIMESTAMP
from router.connectors.kafka.settings import Input, Settings
from router.connectors.kafka.sink import KafkaSink
from router.connectors.kafka.source import KafkaSource
from router.connectors.kafka.spool import Spool
from router.pipeline.envelope import Envelope, Outgoing

_BATCH_RECORDS = 16  # a small pointer may stand for a huge message


@asynccontextmanager
async def open_replay(
    settings: Settings, topic: str
) -> AsyncIterator[tuple["ReplaySource", KafkaSink]]:
    sink = KafkaSink(settings, transactional=settings.kafka.delivery == "exactly_once")
    source = ReplaySource(settings, topic, sink)
    try:
        yield source, sink
    finally:
        await source.close()
        await sink.close()


class ReplaySource:
    def __init__(self, settings: Settings, topic: str, sink: KafkaSink) -> None:
        own = {"group_id": f"{settings.kafka.group_id}.replay", "instance_id": None}
        reading = {"kafka": settings.kafka.model_copy(update=own), "input": Input(topics=(topic,))}
        self._source = KafkaSource(
            settings.model_copy(update=reading),
            once=True,
            batch_records=_BATCH_RECORDS,
            cluster=sink.cluster,
        )
        self._topic, self._sink = topic, sink
        self.spool = Spool(settings)
        self.not_in_spool = 0

    async def start(self) -> None:
        await self._source.start()

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        batch = await self._source.fetch(timeout)
        if batch is None or batch.receipt is None:
            return batch
        return await asyncio.to_thread(self._restored, batch)

    async def acknowledge(self, batch: Batch) -> None:
        original, orphans = cast(_Receipt, batch.receipt)
        if orphans:  # another machine's spool may hold them, so their pointers stay
            await self._sink.publish(
                [Outgoing(self._topic, o, o.value, None, None) for o in orphans]
            )
        await self._source.acknowledge(original)
        self.not_in_spool += len(orphans)

    async def release(self, batch: Batch) -> None:
        await self._source.release(cast(_Receipt, batch.receipt).original)

    def health(self) -> Health:
        return self._source.health()

    async def close(self) -> None:
        await self._source.close()

    def _restored(self, batch: Batch) -> Batch:
        envelopes, orphans = [], []
        for envelope in map(_with_first_origin, batch.envelopes):
            if not (name := dict(envelope.headers).get(SPOOL)):
                envelopes.append(envelope)
            elif whole := self.spool.restore(envelope, name.decode(errors="replace")):
                envelopes.append(whole)
            else:
                orphans.append(envelope)
        return Batch(envelopes, _Receipt(batch, orphans), batch.ends_window)


class _Receipt(NamedTuple):
    original: Batch
    orphans: list[Envelope]


def _with_first_origin(envelope: Envelope) -> Envelope:
    headers = dict(envelope.headers)
    source, timestamp = headers.get(SOURCE) or b"", headers.get(TIMESTAMP) or b""
    is_time = timestamp.isdigit() and len(timestamp) < 19
    return msgspec.structs.replace(
        envelope,
        source=source.decode(errors="replace") or envelope.source,
        timestamp_ms=int(timestamp) if is_time else envelope.timestamp_ms,
    )
