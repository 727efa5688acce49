"""Fetches one feed document, from the addresses that are allowed."""

import asyncio
import ipaddress
import os
import socket
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from http.client import responses
from importlib.metadata import version
from threading import Thread
from typing import NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from router.connectors.feeds.connector import Feeds, shown
from router.errors import RouterError
from router.retrying import retry_after

_OVERDUE_SECONDS = 2.0
_OVERDUE_SHARE = 4
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_ALL_HOSTS = 64
_MAX_REDIRECTS = 10
_MAX_HEADER = 1 << 16  # security policies and cookies outgrow aiohttp's 8 KB
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_ACCEPT = (
    "application/atom+xml, application/rss+xml, application/feed+json,"
    " application/xml;q=0.9, text/xml;q=0.9, */*;q=0.8"
)


class RequestLimiter:
    """`limit` requests run at once. One that is overdue gives its turn to the next, until four
    times as many are open.
    """

    def __init__(self, limit: int, overdue: float) -> None:
        self._prompt = asyncio.Semaphore(limit)
        self._open = asyncio.Semaphore(_OVERDUE_SHARE * limit)
        self._overdue = overdue

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        def step_aside() -> None:
            timer.cancel()
            self._prompt.release()

        async with self._open:
            await self._prompt.acquire()
            timer = asyncio.get_running_loop().call_later(self._overdue, step_aside)
            try:
                yield
            finally:
                if not timer.cancelled():
                    step_aside()


def is_public(written: str) -> bool:
    """An IPv6 address that only wraps an IPv4 one is judged by that."""
    address = ipaddress.ip_address(written)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def look_up(host: str) -> list[str]:
    """In a thread of its own: a silent name server must hold up neither a pool nor the exit."""
    answer: Future[list[str]] = Future()

    def ask() -> None:
        if not answer.set_running_or_notify_cancel():
            return
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            answer.set_result(list(dict.fromkeys(str(address[0]) for *_, address in found)))
        except (OSError, ValueError):
            answer.set_exception(RouterError(f"cannot find the host {host}"))

    Thread(target=ask, daemon=True).start()
    return await asyncio.wrap_future(answer)


class Network(NamedTuple):
    look_up: Callable[[str], Awaitable[list[str]]] = look_up
    is_public: Callable[[str], bool] = is_public


class Guard(AbstractResolver):
    """Follows one fetch. Once that has led to a public address, it may lead to no other kind.

    Connections get the very addresses that were judged, so a second look-up cannot change them.
    """

    def __init__(self, network: Network, *, public: bool = False) -> None:
        self._network = network
        self.began_public = self._public = public
        self._admitted: list[str] = []

    async def admit(self, host: str) -> None:
        """Comes before every request, since aiohttp asks no resolver about a numeric host."""
        found = await self._network.look_up(host)
        public = list(filter(self._network.is_public, found))
        if self._public and not public:
            raise RouterError(f"a public feed may not lead to the private address of {host}")
        if not self._admitted:
            self.began_public = bool(public)
        self._public, self._admitted = bool(public), public or found

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._admitted
        ]

    async def close(self) -> None:
        """It holds nothing open."""


class Page(NamedTuple):
    content: bytes
    charset: str | None
    conditions: dict[str, str]  # the headers that ask for it only if it has changed
    address: str = ""  # after redirects, and without secrets


class AskedToWait(RouterError):
    """By Retry-After, or by HTTP 429, with which `seconds` may be 0."""

    def __init__(self, cause: str, seconds: float, status: int) -> None:
        super().__init__(cause)
        self.seconds, self.is_throttled = seconds, status == 429


class Web:
    def __init__(self, options: Feeds, overdue: float = _OVERDUE_SECONDS) -> None:
        self._options = options
        self._all_hosts = RequestLimiter(_ALL_HOSTS, overdue)
        self._hosts: dict[tuple[str | None, int | None], RequestLimiter] = defaultdict(
            lambda: RequestLimiter(options.per_host, overdue)
        )
        self._headers = {"User-Agent": f"skim-router/{version('skim-router')}", "Accept": _ACCEPT}

    async def get(self, address: str, guard: Guard, conditions: Mapping[str, str]) -> Page | None:
        """None if it has not changed. Every failure is a RouterError that quotes no address."""
        try:
            async with self._session(guard) as session:
                return await self._follow(session, URL(address), guard, conditions)
        except TimeoutError:
            raise RouterError(f"timed out after {self._options.timeout_seconds:g} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise RouterError(_cause(error)) from None

    def _session(self, guard: Guard) -> aiohttp.ClientSession:
        """One for each fetch, so that no feed gets another's connection or cookies."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=guard, use_dns_cache=False, force_close=True),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(),
            max_line_size=_MAX_HEADER,
            max_field_size=_MAX_HEADER,
        )

    async def _follow(
        self, session: aiohttp.ClientSession, url: URL, guard: Guard, conditions: Mapping[str, str]
    ) -> Page | None:
        seconds_left = self._options.timeout_seconds  # waiting for a turn uses up none
        for _ in range(_MAX_REDIRECTS + 1):
            async with self._hosts[url.raw_host, url.port].take(), self._all_hosts.take():
                began = time.monotonic()
                async with asyncio.timeout(seconds_left):
                    await guard.admit(url.raw_host or "")
                    async with session.get(url, headers=conditions, allow_redirects=False) as reply:
                        if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                            return await self._page(reply, was_conditional=bool(conditions))
                        url = _redirected(url, reply.headers["Location"])
                seconds_left -= time.monotonic() - began
        raise RouterError(f"redirected more than {_MAX_REDIRECTS} times")

    async def _page(self, reply: aiohttp.ClientResponse, *, was_conditional: bool) -> Page | None:
        if reply.status == 304 and was_conditional:
            return None
        if reply.status not in (200, 203):
            cause = f"HTTP {reply.status} {responses.get(reply.status, '')}".strip()
            if (wait := retry_after(reply.headers)) or reply.status == 429:
                raise AskedToWait(cause, wait, reply.status)
            raise RouterError(cause)
        content = bytearray()
        async for piece in reply.content.iter_chunked(1 << 16):  # decompressed a piece at a time
            content += piece
            if len(content) > self._options.max_bytes:
                raise RouterError(f"larger than max_bytes ({self._options.max_bytes:,})")
        conditions = {
            request_header: value
            for reply_header, request_header in _CONDITIONS.items()
            if (value := reply.headers.get(reply_header)) and value.isprintable()
        }
        return Page(bytes(content), reply.charset, conditions, shown(str(reply.url)))


def _redirected(url: URL, location: str) -> URL:
    target = url.join(URL(location.strip()))
    if target.scheme not in ("http", "https") or not target.raw_host:
        raise RouterError("redirected to an address that is not http or https")
    secured = url.is_default_port() and target.origin() == URL.build(
        scheme="https", host=url.host or ""
    )
    if url.user and not target.user and (secured or target.origin() == url.origin()):
        return target.with_user(url.user).with_password(url.password)
    return target


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "it is not valid")
            return f"the certificate of {error.host} was refused: {why}"
        case aiohttp.ClientSSLError():
            return f"TLS with {error.host} failed"
        case aiohttp.ClientConnectorError():
            why = os.strerror(error.errno) if error.errno else "no address answers"
            return f"cannot connect to {error.host}:{error.port}: {why}"
        case aiohttp.ClientPayloadError():
            return "the answer is cut short, or its compression is damaged"
        case aiohttp.ClientResponseError():
            return "the answer is not valid HTTP"
        case ValueError():
            return "the address, or one that it redirects to, is malformed"
    return "the server closed the connection"
