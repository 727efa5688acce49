"""Keeps the memory of recent messages in step with its store and with the corrections file."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from router.connectors.memory_store import MemoryStore
from router.daemon.corrections import CorrectionsFollower

if TYPE_CHECKING:
    from router.pipeline.recent.recall import Recall

log = structlog.get_logger()


class MemoryKeeper:
    def __init__(self, recall: "Recall", store: MemoryStore, corrections: Path | None) -> None:
        self._memory, self._store = recall.memory, store
        self._corrections = CorrectionsFollower(corrections) if corrections else None
        self._has_new_corrections = False

    async def catch_up(self) -> None:
        """Before a batch: learn what other members have routed, and what has been corrected."""
        # The file comes first, so that every message that it names is in the store.
        if self._corrections:
            self._has_new_corrections |= await asyncio.to_thread(self._corrections.refresh)
        damaged = 0
        async for name, segment in self._store.news():
            damaged += not self._memory.restore(name, segment)
        if damaged:
            log.warning("passed over damaged parts of the memory", count=damaged)
        if self._corrections and self._has_new_corrections:
            self._memory.use_corrections(self._corrections.standing)
            self._has_new_corrections = False

    async def save(self) -> None:
        """Before publishing: whoever sees a message, and answers it, finds it remembered."""
        if unsaved := self._memory.unsaved:
            await self._store.write(dict(unsaved))
            unsaved.clear()

    async def close(self) -> None:
        await self._store.close()
