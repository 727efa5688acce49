"""One daemon process, from its configuration file to its exit."""

import asyncio
import functools
import gc
import signal
import socket
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import structlog
from prometheus_client import REGISTRY

from router.config.settings import Settings
from router.connectors.base import Replay, Sink, Source
from router.connectors.configuration import ConfigFile
from router.connectors.connector import MemoryStore, OpenState
from router.connectors.registry import Connectors
from router.daemon.children import learn_once, learner_running, wants_learner
from router.daemon.crashes import CrashGuard
from router.daemon.health import Monitor, listen, serving
from router.daemon.logs import configure_logs
from router.daemon.loop import Loop, MemorySync
from router.daemon.metrics import Metrics
from router.daemon.reload import Reloader
from router.daemon.runtime import (
    Runtime,
    check_forwarding,
    check_learning,
    check_routing,
    routing_runtime,
)
from router.daemon.signals import stop_quietly
from router.errors import RouterError, TransientError
from router.kernels.allocator import tune_allocator
from router.pipeline.processor import Forwarder
from router.storage.state import State

if TYPE_CHECKING:
    from router.model.contents import StoredModel

log = structlog.get_logger()

DRAIN_SECONDS, _CLOSE_SECONDS = 15.0, 4.0  # in all, inside Kubernetes' default of 30 s
_ONCE_PATIENCE, _REPLAY_PATIENCE = 5.0, 30.0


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


class Worker(NamedTuple):
    number: int
    listener: socket.socket  # its supervisor scrapes this


def route(config: Path, *, once: bool, worker: Worker | None = None) -> None:
    """`router run`."""
    reloader = Reloader(config)
    file, settings = reloader.file, reloader.file.settings
    # A list, so that nothing here keeps the first model in memory after a reload.
    models = [check_routing(file).model]
    if worker:
        settings = Connectors(settings).source.for_worker(worker.number)
    else:
        check_learning(settings, models[0])
    learns = wants_learner(settings) and not worker  # its supervisor has the one learner
    service = _Service(file, reloader, once, learns=learns and not once)
    service.run(lambda: routing_runtime(settings, models.pop()), worker)
    if learns and once:
        learn_once(config, settings)


def forward(config: Path, *, once: bool) -> None:
    """`router ingest`."""
    file = ConfigFile(config)
    destination = check_forwarding(file)
    _Service(file, None, once).run(lambda: Runtime(file.settings, Forwarder(destination)), None)


class _Service:
    def __init__(
        self, file: ConfigFile, reloader: Reloader | None, once: bool, *, learns: bool = False
    ) -> None:
        self._file, self._settings = file, file.settings
        self._reloader, self._once, self._learns = reloader, once, learns
        self._metrics = Metrics(self._settings.kafka.group_id)
        self._monitor = Monitor(self._metrics)
        self._guard = CrashGuard()

    def run(self, make_runtime: Callable[[], Runtime], worker: Worker | None) -> None:
        configure_logs(self._file.variables.conceal, worker.number if worker else None)
        tune_allocator()
        REGISTRY.register(self._metrics)
        with self._file.concealing(), ExitStack() as stack:
            # The probes answer first, since the kernels may take a while to compile.
            listener = worker.listener if worker else listen(self._settings.metrics)
            stack.enter_context(serving(listener, REGISTRY, self._monitor.report))
            runtime = make_runtime()
            if runtime.decider:
                log.info("model loaded", model=runtime.decider.model_id)
                stack.enter_context(self._guard.watching(Path(f"{self._settings.state}-crash")))
            # A batch makes many short-lived objects and no cycles, so collections find none.
            gc.collect()
            gc.freeze()
            gc.set_threshold(50_000)
            asyncio.run(self._serve(runtime))
            stop_quietly()
        log.info("stopped", inputs=self._metrics.inputs, **self._metrics.by_status())

    async def _serve(self, runtime: Runtime) -> None:
        async with open_loop(runtime, self._monitor, self._guard, once=self._once) as loop:
            running = asyncio.create_task(loop.run())
            events = asyncio.get_running_loop()
            for number in signal.SIGTERM, signal.SIGINT:
                events.add_signal_handler(number, self._stop, loop, running)
            watching = [self._monitor.watch(loop.source, loop.sink)]
            if reloader := self._reloader:
                events.add_signal_handler(signal.SIGHUP, reloader.requested.set)
                watching.append(reloader.keep_fetching(self._metrics))
                watching.append(reloader.keep_reloading(loop, self._metrics))
            watchers = list(map(asyncio.create_task, watching))
            async with learner_running(self._file.path) if self._learns else nullcontext():
                await asyncio.wait([running])
            for watcher in watchers:
                watcher.cancel()
            if running.cancelled():
                log.warning("gave up waiting; what was not acknowledged will come again")
            else:
                running.result()

    def _stop(self, loop: Loop, running: asyncio.Task[None]) -> None:
        """Abandoning a batch loses nothing: it is not acknowledged, so it comes again."""
        report = self._monitor.report()
        if report.condition != "stopping":
            log.info("stopping")
        self._monitor.stopping()
        loop.stop()
        # Waiting helps only when there is a batch to finish and a peer to take it.
        worth_waiting = report.condition in ("idle", "working", "blocked", "stopping")
        running.get_loop().call_later(DRAIN_SECONDS if worth_waiting else 1.0, running.cancel)
