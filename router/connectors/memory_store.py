"""Where the memory of recent messages outlives a process."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Protocol

from router.storage.state import Records, State


class MemoryStore(Protocol):
    """Holds segments of the memory by name. None stands for a segment that is deleted."""

    def news(self) -> AsyncIterator[tuple[str, bytes | None]]:
        """What has been written since the last call, oldest first. The first call gives all."""

    async def write(self, segments: Mapping[str, bytes | None]) -> None:
        """They are durable when this returns."""

    async def close(self) -> None: ...


class StateMemoryStore:
    """In the state file, which only one process uses."""

    def __init__(self, state: State) -> None:
        self._state, self._records = state, Records(state, "memory", bytes)
        self._is_read = False

    async def news(self) -> AsyncIterator[tuple[str, bytes | None]]:
        if not self._is_read:
            for segment in (await asyncio.to_thread(self._records.all)).items():
                yield segment
            self._is_read = True

    async def write(self, segments: Mapping[str, bytes | None]) -> None:
        await asyncio.to_thread(self._write, segments)

    async def close(self) -> None:
        pass

    def _write(self, segments: Mapping[str, bytes | None]) -> None:
        with self._state.transaction():
            self._records.put({name: data for name, data in segments.items() if data is not None})
            self._records.delete(name for name, data in segments.items() if data is None)
