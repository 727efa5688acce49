"""Keeps the memory of recent messages in step with its store and with the corrections file."""

import asyncio

import structlog

from router.connectors.base import MemoryStore
from router.corrections.standing import Standing
from router.daemon.runtime import Runtime

log = structlog.get_logger()


class MemorySync:
    def __init__(self, runtime: Runtime, store: MemoryStore) -> None:
        assert runtime.recall
        self._memory, self._store = runtime.recall.memory, store
        self._corrections = runtime.corrections
        self._used: Standing | None = None

    async def catch_up(self) -> None:
        """Before a batch: learn what other members have routed, and what has been corrected."""
        # The file comes first, so that every message that it names is in the store.
        file = self._corrections
        standing = await asyncio.to_thread(file.last_good) if file else None
        damaged = 0
        async for name, segment in self._store.news():
            damaged += not self._memory.restore(name, segment)
        if damaged:
            log.warning("passed over damaged parts of the memory", count=damaged)
        if standing and standing is not self._used:
            self._memory.use_corrections(standing.complete)
            self._used = standing

    async def save(self) -> None:
        """Before publishing, so that a message is remembered before anyone can answer it."""
        if unsaved := self._memory.unsaved:
            await self._store.write(dict(unsaved))
            unsaved.clear()
