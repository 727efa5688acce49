"""A source, a sink and the loop between them, opened and closed in the right order."""

import asyncio
import functools
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from router.config.settings import Settings
from router.connectors.base import MemoryStore, Replay, Sink, Source
from router.connectors.connector import OpenState
from router.connectors.registry import Connectors
from router.daemon.crashes import CrashGuard
from router.daemon.health import Monitor
from router.daemon.loop import Loop
from router.daemon.memory_sync import MemorySync
from router.daemon.metrics import Metrics
from router.daemon.runtime import Runtime, routing_runtime
from router.errors import RouterError, TransientError
from router.storage.state import State

if TYPE_CHECKING:
    from router.model.contents import StoredModel

log = structlog.get_logger()

_CLOSE_SECONDS = 4.0
_ONCE_PATIENCE = 5.0
_REPLAY_PATIENCE = 30.0


def drain(settings: Settings, model: "StoredModel") -> Counter[str]:
    """`router run --once` inside this process, with no signals, reloads or HTTP server.

    Returns the number of messages by status.
    """
    runtime, metrics = routing_runtime(settings, model), Metrics(settings.kafka.group_id)

    async def run() -> None:
        async with open_loop(runtime, Monitor(metrics), CrashGuard(), once=True) as loop:
            await loop.run()

    asyncio.run(run())
    return metrics.by_status()


async def replay_loop(runtime: Runtime, *, unrouted: bool) -> tuple[Replay, Counter[str]]:
    """`router replay`. Returns what was read, and the number of messages by status."""
    settings, connectors = runtime.settings, Connectors(runtime.settings)
    table = connectors.routing_table(())
    if not (name := table.unrouted if unrouted else table.dead_letter):
        raise RouterError("there is nothing to replay: mail with no topic stays in its mailbox")
    monitor, guard = Monitor(Metrics(settings.kafka.group_id)), CrashGuard()
    async with AsyncExitStack() as stack:
        it = await stack.enter_async_context(connectors.sink.open_replay(name, unrouted=unrouted))
        stack.push_async_callback(_close, it.sink)
        stack.push_async_callback(_close, it.source)
        stack.enter_context(guard.watching(Path(f"{settings.state}-replay-crash")))
        # A Kafka group's memory is shared. A state file's is not: its daemon has it locked.
        memory = _open_memory(stack, runtime, connectors, None)
        await Loop(it.source, it.sink, runtime, monitor, guard, _REPLAY_PATIENCE, memory).run()
    return it, monitor.metrics.by_status()


@asynccontextmanager
async def open_loop(
    runtime: Runtime, monitor: Monitor, guard: CrashGuard, *, once: bool
) -> AsyncIterator[Loop]:
    connectors = Connectors(runtime.settings)
    path = runtime.settings.state
    # A dry run records no progress. Where one connector is both ends, it takes care of that.
    if connectors.sink.is_dry_run and connectors.source is not connectors.sink:
        path = None
    async with AsyncExitStack() as stack:
        # Opened on first use, so that daemons that need none can share a configuration.
        state = functools.cache(lambda: stack.enter_context(State(path)))
        if connectors.sink.is_dry_run:
            # A service's standard output ends up in its log, which must hold no message text.
            terminal = sys.stdout if once or sys.stdout.isatty() else None
            sink = connectors.sink.open_dry_run(state, terminal)
        else:
            sink = connectors.sink.open_sink(state)
        source = connectors.source.open_source(state, once=once)
        stack.push_async_callback(_close, sink)
        stack.push_async_callback(_close, source)
        # A broker is waited out. A single run that meets a full disk should say so and end.
        waits = any(it.outlasts_outages for it in connectors.chosen)
        patience = _ONCE_PATIENCE if once and not waits else None
        kept_in = None if connectors.sink.is_dry_run else state
        memory = _open_memory(stack, runtime, connectors, kept_in)
        yield Loop(source, sink, runtime, monitor, guard, patience, memory)


def _open_memory(
    stack: AsyncExitStack, runtime: Runtime, connectors: Connectors, state: OpenState | None
) -> MemorySync | None:
    if runtime.recall is None:
        return None
    store = connectors.source.open_memory(state or (lambda: State(None)))
    stack.push_async_callback(_close, store)
    return MemorySync(runtime, store)


async def _close(endpoint: Source | Sink | MemoryStore) -> None:
    try:
        await asyncio.wait_for(endpoint.close(), _CLOSE_SECONDS)
    except (TimeoutError, TransientError):
        log.warning("could not close cleanly", endpoint=type(endpoint).__name__)
