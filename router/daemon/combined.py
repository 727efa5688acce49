"""The workers' metrics and health, behind the supervisor's one address."""

import http.client
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from router.daemon.health import NO_PULSE_SECONDS, Condition, Report

_TIMEOUT_SECONDS = 2.0
_WORST_FIRST: list[Condition] = [
    "stuck",
    "disconnected",
    "blocked",
    "starting",
    "stopping",
    "working",
    "idle",
]


class CombinedPages(Collector):
    """Series keep a `worker` label, so that one worker's restart looks like any counter reset."""

    def __init__(self, group: str, workers: int) -> None:
        self._group = group
        self.ports: list[int | None] = [None] * workers
        self.restarts = 0
        self._silent_since: dict[int, float] = {}  # by port

    def metrics(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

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
        conditions: list[Condition] = [
            msgspec.json.decode(p)["status"] if p else "starting" for _, p in answers
        ]
        return Report(min(conditions, key=_WORST_FIRST.index))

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
