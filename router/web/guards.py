"""What every request must pass, and the headers that every response carries."""

import asyncio
import ipaddress
import re

from aiohttp import web

from router.config.settings import Serve
from router.web.problems import Problem

# No inline script or style, and nothing from another host, even if a page were to let one in.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Server": "skim-router",
}
_BODY_SECONDS = 60
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)


def check_host(request: web.Request, serve: Serve) -> None:
    """Another site can point a name of its own at this address. It cannot do so with a number."""
    host = _bare(request.headers.get("Host", ""))
    if not (host in ("localhost", serve.host.lower(), *serve.allowed_hosts) or _is_address(host)):
        raise Problem(403, "This server does not answer to that name. See serve.allowed_hosts.")


def check_origin(request: web.Request, serve: Serve) -> None:
    """A browser says which site a request comes from. A program sends neither header."""
    if request.method in ("GET", "HEAD"):
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        is_ours = site in ("same-origin", "none")
    elif origin := request.headers.get("Origin"):
        host = origin.partition("://")[2]
        is_ours = host.lower() == request.host.lower() or _bare(host) in serve.allowed_hosts
    else:
        is_ours = True
    if not is_ours:
        raise Problem(403, "The request came from another site, so nothing was changed.")


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def read_body(request: web.Request, most: int) -> bytes:
    """A body that says it is too large is refused unread."""
    too_large = Problem(413, f"The request is over the limit of {most >> 20} MiB.")
    if (request.content_length or 0) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > most:
                    raise too_large
    except TimeoutError:
        raise Problem(408, f"The request's body took over {_BODY_SECONDS} seconds.") from None
    return bytes(body)


def _bare(host: str) -> str:
    found = _HOST.fullmatch(host.lower())
    return (found[1] or found[2]) if found else ""


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
