"""`router run --workers N`: N members of one consumer group, restarted when they die."""

import asyncio
import http.client
import signal
import socket
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import get_args

import msgspec
import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from router.connectors.configuration import ConfigFile
from router.connectors.registry import Connectors
from router.daemon.children import learn_once, learner_running, restarting, run_child, wants_learner
from router.daemon.health import NO_PULSE_SECONDS, Condition, Report, listen, serving
from router.daemon.logs import configure_logs
from router.daemon.runtime import check_learning, check_routing
from router.daemon.signals import REFUSED
from router.errors import RouterError

log = structlog.get_logger()

_LONGEST_PAUSE_SECONDS = 30.0
_KILL_SECONDS = 27.0
_ONCE_STARTS = 5  # of one worker, before a run with --once gives up
_TIMEOUT_SECONDS = 2.0


def supervise(config: Path, workers: int, *, once: bool) -> None:
    file = ConfigFile(config)
    settings = file.settings
    check_learning(settings, check_routing(file).model)
    if not Connectors(settings).source.shares_input:
        raise RouterError("--workers needs Kafka as the input: only a consumer group shares work")
    configure_logs(file.variables.conceal)
    pages = _WorkerPages(settings.kafka.group_id, workers)
    learns = wants_learner(settings)
    with serving(listen(settings.metrics), pages, pages.report):
        asyncio.run(_Supervisor(config, pages, once).run(learns=learns and not once))
    if learns and once:
        learn_once(config, settings)


class _WorkerPages(Collector):
    """The workers' metrics and health, as one daemon's.

    Series keep a `worker` label, so that one worker's restart looks like any counter reset.
    """

    def __init__(self, group: str, workers: int) -> None:
        self._group = group
        self.ports: list[int | None] = [None] * workers
        self.restarts = 0
        self._silent_since: dict[int, float] = {}  # by port

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        ready = GaugeMetricFamily("router_ready", "1 if /readyz passes", labels=["group", "worker"])
        families[ready.name] = ready
        for worker, (_, page) in enumerate(self._ask_all("/metrics")):
            if page is None:
                ready.add_metric([self._group, str(worker)], 0)
            for family in text_string_to_metric_families((page or b"").decode()):
                empty = Metric(family.name, family.documentation, family.type)
                families.setdefault(family.name, empty).samples += [
                    sample._replace(labels={**sample.labels, "worker": str(worker)})
                    for sample in family.samples
                ]
        restarts = CounterMetricFamily(
            "router_worker_restarts", "Workers that ended and were started again", labels=["group"]
        )
        restarts.add_metric([self._group], self.restarts)
        return [*families.values(), restarts]

    def report(self) -> Report:
        answers, now = self._ask_all("/readyz"), time.monotonic()
        self._silent_since = {
            port: self._silent_since.get(port, now) for port, page in answers if port and not page
        }
        if any(now - since > NO_PULSE_SECONDS for since in self._silent_since.values()):
            return Report("stuck")
        found = {msgspec.json.decode(p)["status"] if p else "starting" for _, p in answers}
        return Report(next(it for it in get_args(Condition) if it in found))

    def _ask_all(self, path: str) -> list[tuple[int | None, bytes | None]]:
        with ThreadPoolExecutor(len(self.ports)) as pool:
            return list(pool.map(lambda port: (port, _ask(port, path)), list(self.ports)))


def _ask(port: int | None, path: str) -> bytes | None:
    if port is None:
        return None
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, _TIMEOUT_SECONDS)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read()
    except (OSError, http.client.HTTPException):
        return None


class _Supervisor:
    def __init__(self, config: Path, pages: _WorkerPages, once: bool) -> None:
        self._config, self._pages, self._once = config, pages, once
        self._processes: dict[int, asyncio.subprocess.Process] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: str | None = None

    async def run(self, *, learns: bool) -> None:
        events = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            events.add_signal_handler(number, self._stop)
        events.add_signal_handler(signal.SIGHUP, self._reload)
        learner = learner_running(self._config) if learns else nullcontext()
        async with learner, asyncio.TaskGroup() as group:
            numbers = range(len(self._pages.ports))
            self._tasks = [group.create_task(self._keep_running(it)) for it in numbers]
        if self._failure:
            raise RouterError(self._failure)

    async def _keep_running(self, number: int) -> None:
        starts = 0
        async for code in restarting(lambda: self._run_worker(number), _LONGEST_PAUSE_SECONDS):
            starts += 1
            if self._once and code == 0:
                return
            # Later refusals are retried: a file gone bad must not stop the workers that run.
            if (code == REFUSED and starts == 1) or (self._once and starts == _ONCE_STARTS):
                self._failure = f"worker {number} cannot run; the log above says why"
                self._stop()
                return
            log.error("a worker ended, and will start again", worker=number, status=code)
            self._pages.restarts += 1

    async def _run_worker(self, number: int) -> int:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port, descriptor = listener.getsockname()[1], listener.fileno()
            arguments = self._config, "once" if self._once else "forever", number, descriptor
            async with run_child(
                "worker", *arguments, kill_seconds=_KILL_SECONDS, pass_fds=[descriptor]
            ) as process:
                listener.close()  # the worker has its own copy
                self._processes[number], self._pages.ports[number] = process, port
                log.info("worker started", worker=number, pid=process.pid)
                status = await process.wait()
        self._pages.ports[number] = None
        return status

    def _stop(self) -> None:
        """Only the first call cancels, since a second would cut short the wait for a worker."""
        while self._tasks:
            self._tasks.pop().cancel()

    def _reload(self) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGHUP)
