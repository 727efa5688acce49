"""The batches that are published and settled together."""

import time
from collections import deque
from collections.abc import Callable

from router.connectors.base import Batch, Source
from router.pipeline.envelope import Envelope

_IDLE_SECONDS = 0.25  # how long a stop or a reload may wait for an idle source
MAX_MESSAGES, MAX_BYTES = 50_000, 64 << 20


class Window:
    """One fetch, or with a priority window all that arrives within it of the first message."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._batches: deque[Batch] = deque()
        self.opened = 0.0
        self.drained = False
        self._is_ended = False

    async def gather(self, seconds: float, is_stopping: Callable[[], bool]) -> list[Envelope]:
        envelopes = list(await self._fetch(_IDLE_SECONDS))
        self.opened = time.monotonic()
        if not (seconds and envelopes):
            return envelopes
        size = size_of(envelopes)
        while len(envelopes) < MAX_MESSAGES and size < MAX_BYTES:
            left = self.opened + seconds - time.monotonic()
            if left <= 0 or self.drained or self._is_ended or is_stopping():
                break
            more = await self._fetch(min(left, _IDLE_SECONDS))
            envelopes += more
            size += size_of(more)
        return envelopes

    async def acknowledge(self) -> None:
        while self._batches:
            await self._source.acknowledge(self._batches[0])
            self._batches.popleft()

    async def release(self) -> None:
        self.drained = False
        while self._batches:
            await self._source.release(self._batches[0])
            self._batches.popleft()

    async def _fetch(self, seconds: float) -> list[Envelope]:
        batch = await self._source.fetch(seconds)
        if batch is None:
            self.drained = True
            return []
        self._is_ended = batch.ends_window
        # A batch with no message may still have progress to record, as after a tombstone.
        if batch.envelopes or batch.receipt is not None:
            self._batches.append(batch)
        return batch.envelopes


def size_of(envelopes: list[Envelope]) -> int:
    return sum(len(envelope.value) for envelope in envelopes)
