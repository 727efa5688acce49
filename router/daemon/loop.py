"""source -> read -> classify -> route -> sink -> acknowledge"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import cast

import structlog

from router.connectors.base import Batch, Collecting, Paced, Sink, Source, UnfinishedError
from router.connectors.connector import MemoryStore
from router.corrections.standing import Standing
from router.daemon.crashes import CrashGuard
from router.daemon.health import Monitor
from router.daemon.runtime import Runtime
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.processor import BatchResult
from router.pipeline.route.table import by_priority
from router.retrying import Backoff, wait_at_most

log = structlog.get_logger()

_IDLE_SECONDS = 0.25  # how long a stop or a reload may wait for an idle source
MAX_MESSAGES, MAX_BYTES = 50_000, 64 << 20
_ADOPTION_RETRY_SECONDS = 5.0
_BRIEF_MESSAGES, _BRIEF_BYTES = 128, 128 << 10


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


class Loop:
    def __init__(
        self,
        source: Source,
        sink: Sink,
        runtime: Runtime,
        monitor: Monitor,
        guard: CrashGuard,
        patience: float | None = None,
        memory: MemorySync | None = None,
    ) -> None:
        """After `patience` seconds of failures it gives up. With None, it never does."""
        self.source, self.sink, self._window = source, sink, Window(source)
        self.runtime, self._memory = runtime, memory
        self._monitor, self._guard, self._patience = monitor, guard, patience
        self._metrics = monitor.metrics
        self._offered: Runtime | None = None
        self._next_adoption = 0.0
        self._stop = asyncio.Event()
        self._backoff = Backoff()
        is_paced = isinstance(source, Paced) and isinstance(sink, Paced)
        self._paced = cast(tuple[Paced, Paced], (source, sink)) if is_paced else None
        self._decoding = None
        if runtime.decider and runtime.settings.schema_registry:
            from router.daemon.decoding import Decoding  # slow to import

            self._decoding = Decoding(runtime.settings.schema_registry)

    def stop(self) -> None:
        """Finish the batch in hand, then return from `run`."""
        self._stop.set()

    def offer(self, runtime: Runtime) -> None:
        """Switch to this runtime between two batches."""
        if runtime.recall and self.runtime.recall:
            runtime.recall.memory = self.runtime.recall.memory  # it outlives a reload
        self._offered = runtime

    async def run(self) -> None:
        if isinstance(self.source, Collecting):
            await self._persist(self.source.collect)
        await self._persist(lambda: self.sink.prepare(self.runtime.processor.destinations))
        if self._memory:
            await self._persist(self._memory.catch_up)
        await self._persist(self.source.start)
        self._metrics.use(self.runtime)
        self._monitor.started()
        self._backoff.succeeded()
        while not (self._stop.is_set() or self._window.drained):
            await self._persist(self._pass_one_batch)

    async def _pass_one_batch(self) -> None:
        await self._window.release()  # what a failed attempt left must come again
        if self._offered and time.monotonic() >= self._next_adoption:
            await self._adopt(self._offered)
        if self._paced:
            source, sink = self._paced
            source.batch_limit = sink.batch_limit
        seconds = self.runtime.settings.priority.window_ms / 1000
        envelopes = await self._window.gather(seconds, self._stop.is_set)
        if self._memory:
            await self._memory.catch_up()
        if not envelopes:
            await self._window.acknowledge()
            return
        self._monitor.working()
        result = await self._process(envelopes)
        if self._memory:
            await self._memory.save()
        await self._publish(by_priority(result.outgoing) if seconds else result.outgoing)
        await self._window.acknowledge()
        self._metrics.count(result, len(envelopes), time.monotonic() - self._window.opened)
        self._backoff.succeeded()

    async def _process(self, envelopes: list[Envelope]) -> BatchResult:
        """In a thread, so that heartbeats go on. A small batch runs inline, which costs less."""
        processor = self.runtime.processor
        if self._decoding:
            processor = await self._decoding.around(processor, envelopes)
        is_brief = len(envelopes) <= _BRIEF_MESSAGES and size_of(envelopes) <= _BRIEF_BYTES
        if is_brief and not self._guard.is_careful:
            return self._guard.process(processor, envelopes, brief=True)
        return await asyncio.to_thread(self._guard.process, processor, envelopes)

    async def _publish(self, outgoing: list[Outgoing]) -> None:
        """A sink that has published part of the batch is left to finish, so that none repeats."""
        step: Callable[[], Awaitable[None]] = partial(self.sink.publish, outgoing)
        while True:
            try:
                return await step()
            except UnfinishedError as error:
                if self._stop.is_set():
                    raise
                await wait_at_most(self._note_failure(error), self._stop)
                self._monitor.working()
                step = error.resume

    async def _adopt(self, runtime: Runtime) -> None:
        try:
            await self.sink.prepare(runtime.processor.destinations)
        except TransientError as error:
            log.warning("reload put off; the old settings go on", cause=str(error))
            self._next_adoption = time.monotonic() + _ADOPTION_RETRY_SECONDS
            return
        except RouterError as error:
            log.error("reload refused; nothing has changed", cause=str(error))
            self._metrics.count_reload(succeeded=False)
        else:
            self.runtime = runtime
            log.info("reloaded", model=runtime.decider and runtime.decider.model_id)
            self._metrics.use(runtime)
            self._metrics.count_reload(succeeded=True)
        if self._offered is runtime:
            self._offered = None

    async def _persist(self, step: Callable[[], Awaitable[None]]) -> None:
        """Repeat a step until it succeeds or the daemon stops. Nothing is fetched meanwhile."""
        while not self._stop.is_set():
            try:
                await step()
            except TransientError as error:
                pause = self._note_failure(error)
                with suppress(TransientError):  # the next attempt begins with the same
                    await self._window.release()
                await wait_at_most(pause, self._stop)
            else:
                self._monitor.succeeded()
                return

    def _note_failure(self, error: TransientError) -> float:
        """Returns how long to wait before the next attempt."""
        if self._patience is not None and self._backoff.failing_for > self._patience:
            raise RouterError(f"{error}; nothing was lost, so run it again") from error
        pause = self._backoff.failed()
        log.warning("waiting to try again", cause=str(error), seconds=round(pause, 1))
        self._monitor.failed()
        return pause
