"""`router run --workers N`: N members of one consumer group, restarted when they die."""

import asyncio
import signal
import socket
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import structlog

from router.connectors.backoff import Backoff
from router.connectors.configuration import ConfigFile
from router.connectors.registry import Connectors
from router.daemon.checks import check_routing
from router.daemon.children import REFUSED
from router.daemon.combined import CombinedPages
from router.daemon.http import Pages, listen, serving
from router.daemon.learning import check_learning, learn_once, learner_running, wants_learner
from router.daemon.logs import configure_logs
from router.errors import RouterError

log = structlog.get_logger()

_STEADY_SECONDS = 30.0  # a worker that lived this long starts again without a pause
_KILL_SECONDS = 27.0
_ONCE_LIVES = 5


def supervise(config: Path, workers: int, *, once: bool) -> None:
    file = ConfigFile(config)
    settings = file.settings
    check_learning(settings, check_routing(file).model)
    if not Connectors(settings).source.shares_input:
        raise RouterError("--workers needs Kafka as the input: only a consumer group shares work")
    configure_logs(file.variables.conceal)
    pages = CombinedPages(settings.kafka.group_id, workers)
    with serving(listen(settings.metrics), Pages(pages.metrics, pages.report)):
        asyncio.run(
            _Supervisor(config, pages, once).run(learns=wants_learner(settings) and not once)
        )
    if once and wants_learner(settings):
        learn_once(config, settings)


class _Supervisor:
    def __init__(self, config: Path, pages: CombinedPages, once: bool) -> None:
        self._config, self._pages, self._once = config, pages, once
        self._processes: dict[int, asyncio.subprocess.Process] = {}
        self._stopping = asyncio.Event()
        self._failure: str | None = None

    async def run(self, *, learns: bool) -> None:
        events = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            events.add_signal_handler(number, self._stop)
        events.add_signal_handler(signal.SIGHUP, self._send, signal.SIGHUP)
        async with learner_running(self._config) if learns else nullcontext():
            await asyncio.gather(*map(self._keep_running, range(len(self._pages.ports))))
        if self._failure:
            raise RouterError(self._failure)

    async def _keep_running(self, number: int) -> None:
        backoff, lives = Backoff(longest=30.0), 0
        while not self._stopping.is_set():
            began, lives = time.monotonic(), lives + 1
            code = await self._one_life(number)
            if self._stopping.is_set() or (self._once and code == 0):
                return
            # Later refusals are retried: a file gone bad must not stop the workers that run.
            if (code == REFUSED and lives == 1) or (self._once and lives == _ONCE_LIVES):
                self._failure = f"worker {number} cannot run; the log above says why"
                self._stop()
                return
            if time.monotonic() - began > _STEADY_SECONDS:
                backoff.succeeded()
            log.error("a worker ended, and will start again", worker=number, status=code)
            self._pages.restarts += 1
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), backoff.failed())

    async def _one_life(self, number: int) -> int:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            arguments = self._config, number, listener.fileno(), "once" if self._once else "forever"
            process = self._processes[number] = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "router.daemon.worker", *map(str, arguments)),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
            self._pages.ports[number] = listener.getsockname()[1]
        log.info("worker started", worker=number, pid=process.pid)
        if self._stopping.is_set():
            self._send(signal.SIGTERM)
        try:
            return await process.wait()
        finally:
            self._pages.ports[number] = None

    def _stop(self) -> None:
        self._stopping.set()
        self._send(signal.SIGTERM)
        asyncio.get_running_loop().call_later(_KILL_SECONDS, self._send, signal.SIGKILL)

    def _send(self, number: signal.Signals) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                process.send_signal(number)
