"""A web server on loopback, and feeds for it to serve."""

import hashlib
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from xml.sax.saxutils import escape

import pytest

from tests.support.toy import story


class Request(NamedTuple):
    path: str
    headers: dict
    time: float


class WebServer(ThreadingHTTPServer):
    """`pages` maps a path to bytes, which get an ETag; to (status, headers, body); or to a
    function that takes the request's handler and returns either, or None once it has answered.
    """

    request_queue_size = 128

    def __init__(self, host="127.0.0.1", port=0, tls=None):
        super().__init__((host, port), _Handler, bind_and_activate=False)
        self.socket.bind((host, port))  # server_bind would look the host's name up
        self.server_activate()
        self.host, self.port = self.socket.getsockname()
        self.scheme = "https" if tls else "http"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests = {}, []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def serve(self, path, page):
        """Returns the page's address."""
        self.pages[path] = page
        return f"{self.scheme}://{self.host}:{self.port}{path}"

    def hang(self, _):
        self.closing.wait()

    def asked(self, path):
        return [request for request in self.requests if request.path == path]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(Request(self.path, dict(self.headers), time.time()))
        with suppress(OSError):
            page = self.server.pages.get(self.path, (404, {}, b""))
            page = page(self) if callable(page) else page
            if isinstance(page, bytes):
                tag = f'"{hashlib.sha256(page).hexdigest()[:16]}"'
                known = self.headers["If-None-Match"] == tag
                page = (304, {}, b"") if known else (200, {"ETag": tag}, page)
            if page:
                self._answer(*page)

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


def rss(*items, title="The Daily Example"):
    """Each item maps RSS element names to their text."""
    written = (
        "<item>" + "".join(f"<{k}>{escape(str(v))}</{k}>" for k, v in item.items()) + "</item>"
        for item in items
    )
    channel = f"<title>{escape(title)}</title>{''.join(written)}"
    return f'<rss version="2.0"><channel>{channel}</channel></rss>'.encode()


def toy_item(topic, number):
    told = story(topic, number)
    link = f"https://example.com/{told['id']}"
    return {"guid": told["id"], "link": link, "title": told["title"], "description": told["body"]}


def toy_feed(topic, numbers):
    """The highest number is the newest, and stands on top."""
    return rss(*(toy_item(topic, number) for number in reversed(numbers)))


def redirect(location, status=302):
    return status, {"Location": location}, b""
