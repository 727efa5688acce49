"""Whether the daemon is idle, working, cut off or stuck, and the HTTP server that says so."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Literal, NamedTuple

import msgspec
import structlog
from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from router.config.settings import MetricsServer
from router.connectors.base import Sink, Source
from router.daemon.metrics import Metrics
from router.errors import RouterError

log = structlog.get_logger()

# The worst comes first.
Condition = Literal["stuck", "disconnected", "blocked", "starting", "stopping", "working", "idle"]

_PULSE_SECONDS = 0.25
_BUSY_SECONDS = 1.0  # the gap between two batches does not count as idle
SLOW_BATCH_SECONDS = 30.0
NO_PULSE_SECONDS = 60.0
NO_PROGRESS_SECONDS = 300.0


class Report(NamedTuple):
    condition: Condition

    @property
    def alive(self) -> bool:
        """A restart cannot mend a broker or a disk, so only a fault of our own fails this."""
        return self.condition != "stuck"

    @property
    def ready(self) -> bool:
        return self.condition in ("idle", "working")


class Monitor:
    """The event loop tells it what happens. Any thread may ask for a report."""

    def __init__(self, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self.metrics = metrics
        self._clock = clock
        self._phase: Literal["starting", "running", "stopping"] = "starting"
        self._peers: set[str] = set()
        self._failing = self._in_batch = False
        self._last_pulse = self._last_progress = clock()
        self._last_batch = float("-inf")
        self._sink_progress = 0

    def started(self) -> None:
        if self._phase == "starting":
            self._phase, self._failing = "running", False
            self._last_pulse = self._last_progress = self._clock()

    def stopping(self) -> None:
        self._phase = "stopping"

    def working(self) -> None:
        self._in_batch = True

    def succeeded(self) -> None:
        self._last_progress = self._clock()
        if self._in_batch:
            self._last_batch = self._last_progress
        # While input waits, only a finished batch shows that a failure has passed.
        if self._in_batch or not any(self.metrics.lag.values()):
            self._failing = False
        self._in_batch = False

    def failed(self) -> None:
        self.metrics.retries += 1
        self._last_progress = self._clock()
        self._failing, self._in_batch = True, False

    def pulse(self, source: Source, sink: Sink) -> None:
        at_source, at_sink = source.health(), sink.health()
        self._peers = {at_source.state, at_sink.state}
        self._last_pulse = self._clock()
        # Waiting for a peer, or writing slowly to one, is no fault of ours.
        if self._peers != {"connected"} or at_sink.progress > self._sink_progress:
            self._last_progress = self._last_pulse
        self._sink_progress = at_sink.progress
        self.metrics.lag = dict(at_source.lag)
        ready = self.report().ready
        if ready != self.metrics.ready and self._phase == "running":
            log.info("ready" if ready else "not ready", status=self.report().condition)
        self.metrics.ready = ready

    async def watch(self, source: Source, sink: Sink) -> None:
        while True:
            self.pulse(source, sink)
            await asyncio.sleep(_PULSE_SECONDS)

    def report(self) -> Report:
        now = self._clock()
        if self._phase == "stopping":
            return Report("stopping")
        if self._phase == "running" and (
            now - self._last_pulse > NO_PULSE_SECONDS
            or now - self._last_progress > NO_PROGRESS_SECONDS
        ):
            return Report("stuck")
        if "disconnected" in self._peers:
            return Report("disconnected")
        is_slow = self._in_batch and now - self._last_progress > SLOW_BATCH_SECONDS
        if "blocked" in self._peers or self._failing or is_slow:
            return Report("blocked")
        if self._phase == "starting":
            return Report("starting")
        busy = self._in_batch or now - self._last_batch < _BUSY_SECONDS
        return Report("working" if busy else "idle")


_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def listen(settings: MetricsServer) -> socket.socket | None:
    if settings.port is None:
        return None
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        if settings.model_fields_set:
            raise RouterError(f"metrics: cannot listen on port {settings.port}: {cause}") from None
        # Nobody asked for this port, so losing it is no reason to leave mail waiting.
        log.warning("serving no metrics; set metrics.port", port=settings.port, cause=cause)
        return None
    log.info("serving metrics", host=settings.host, port=listener.getsockname()[1])
    return listener


@contextmanager
def serving(
    listener: socket.socket | None, metrics: Collector, report: Callable[[], Report]
) -> Iterator[None]:
    if listener is None:
        yield
        return
    with _Server(listener.getsockname(), _Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket, server.metrics, server.report = listener, metrics, report
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    metrics: Collector
    report: Callable[[], Report]


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # a probe that gave up
            super().handle()

    def do_GET(self) -> None:
        status, content_type, body = self._page(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and would drown the log."""

    def _page(self, path: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            return 200, _METRICS_TYPE, generate_latest(self.server.metrics)
        if path not in ("/healthz", "/readyz"):
            return 404, "text/plain", b"try /metrics, /healthz or /readyz\n"
        report = self.server.report()
        passed = report.alive if path == "/healthz" else report.ready
        body = msgspec.json.encode({"status": report.condition}) + b"\n"
        return 200 if passed else 503, "application/json", body
