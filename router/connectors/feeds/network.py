"""Which addresses a feed may be fetched from."""

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from threading import Thread
from typing import NamedTuple

from aiohttp.abc import AbstractResolver, ResolveResult

from router.errors import RouterError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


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
