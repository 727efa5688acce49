"""The spool as a source, to post again what a webhook has refused."""

import asyncio
import time
from typing import cast

from router.connectors.base import Batch, Source
from router.connectors.webhook.sink import SOURCE_HEADER, WebhookSink
from router.pipeline.envelope import Envelope


class SpoolSource(Source):
    """It reads only what is there when it starts. What is refused again stays."""

    def __init__(self, sink: WebhookSink) -> None:
        self._spool = sink.spool
        self._waiting = self._spool.names()[::-1]
        self._refused: set[str] = set()
        self._damaged = 0
        sink.on_spooled = self._refused.add

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        if not self._waiting:
            return None
        name = self._waiting.pop()
        if (spooled := await asyncio.to_thread(self._spool.restore, name)) is None:
            self._damaged += 1
            return Batch([])
        source = (dict(spooled.headers).get(SOURCE_HEADER) or b"").decode(errors="replace")
        now_ms = time.time_ns() // 1_000_000
        return Batch([Envelope(spooled.value, source, now_ms, spooled.key, spooled.headers)], name)

    async def acknowledge(self, batch: Batch) -> None:
        if batch.receipt not in self._refused:
            await asyncio.to_thread(self._spool.remove, cast(str, batch.receipt))

    async def release(self, batch: Batch) -> None:
        self._waiting.append(cast(str, batch.receipt))

    def remarks(self) -> dict[str, int]:
        return {
            "were refused again, and stay in the spool": len(self._refused),
            "are damaged, and stay in the spool": self._damaged,
        }
