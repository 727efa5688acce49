"""/metrics, /healthz and /readyz, served from threads so that they answer when the loop cannot."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import msgspec
import structlog
from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from router.config.settings import Metrics
from router.daemon.health import Report
from router.errors import RouterError

log = structlog.get_logger()

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def listen(settings: Metrics) -> socket.socket | None:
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
