"""What every request must pass, signing in and out, and finding whose a request is."""

import asyncio
import ipaddress
import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import parse_qsl, quote, unquote

from aiohttp import web
from multidict import MultiDict

from router.config.settings import Serve
from router.web.problems import Problem
from router.web.rendering import render
from router.web.sessions import SESSION_SECONDS, Session, Sessions, as_name, is_same
from router.web.visit import own_path, redirect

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
MOST_FORM_BYTES = 2 << 20
_MOST_FIELDS = 2000
_BODY_SECONDS = 60
_Page = Callable[[Session, MultiDict[str]], Awaitable[web.Response]]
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


async def read_form(request: web.Request) -> MultiDict[str]:
    body = await read_body(request, MOST_FORM_BYTES)
    try:
        text = body.decode(errors="replace")
        return MultiDict(parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Problem(413, "The form has too many fields.") from None


class Authenticator:
    def __init__(self, sessions: Sessions, serve: Serve) -> None:
        self._sessions, self._serve = sessions, serve

    async def answer(self, request: web.Request, page: _Page) -> web.Response:
        """Calls `page` for someone who is signed in, or who signs in with this request.

        A form that comes with no session, as after a restart, is kept inside the sign-in page,
        which sends it again with the token.
        """
        is_form = request.method == "POST"
        if "token" in request.query and not is_form:
            return self._by_link(request)
        fields = await read_form(request) if is_form else MultiDict(request.query)
        if "token" in fields:
            name = as_name(fields.get("name", ""))
            try:
                self._sessions.check(fields.pop("token").strip(), request.remote)
            except Problem as problem:
                return _ask(request, fields, name, problem)
            opened = self._sessions.open(name)
            return _with_cookies(request, await page(opened, fields), opened)
        if (session := self._session(request)) is None:
            return _ask(request, fields, _name(request))
        if is_form and not is_same(fields.get("form_key", ""), session.form_key):
            page = partial(_out_of_date, request)
        return _with_cookies(request, await page(session, fields), session)

    async def leave(self, request: web.Request) -> web.Response:
        form, session = await read_form(request), self._session(request)
        if session and not is_same(form.get("form_key", ""), session.form_key):
            return await _out_of_date(request, session, form)
        self._sessions.close(_cookie(request, "session"))
        response = redirect("/")
        for kind in "session", "name":
            response.del_cookie(_cookie_name(request, kind))
        return response

    def proxy_user(self, request: web.Request) -> str:
        header = self._serve.user_header
        return as_name(request.headers.get(header, "") if header else "")

    def _session(self, request: web.Request) -> Session | None:
        """A proxy's header for the user is believed only in a request that has the token."""
        if session := self._sessions.by_cookie(_cookie(request, "session")):
            return session
        if token := bearer_token(request):
            self._sessions.check(token, request.remote)
            if name := self.proxy_user(request):
                return self._sessions.by_proxy(name)
            return self._sessions.by_browser(_cookie(request, "session"), _name(request))
        return None

    def _by_link(self, request: web.Request) -> web.Response:
        """The redirect takes the token out of the address bar."""
        if request.headers.get("Sec-Fetch-Dest", "document") != "document":
            raise Problem(403, "Open the link in a tab of its own, not inside another page.")
        if (session := self._sessions.by_cookie(_cookie(request, "session"))) is None:
            try:
                self._sessions.check(request.query["token"], request.remote, is_link=True)
            except Problem as problem:
                return _ask(request, MultiDict(), _name(request), problem)
            session = self._sessions.open(_name(request))
        return _with_cookies(request, redirect(_address(request)), session)


def _ask(
    request: web.Request, fields: MultiDict[str], name: str, problem: Problem | None = None
) -> web.Response:
    problem, action = problem or Problem(401, "", WWW_Authenticate="Bearer"), request.path
    if request.method != "POST":
        action, fields = "/signin", MultiDict(back=_address(request))
    values = {"action": action, "fields": fields, "error": str(problem), "name": name}
    page = render("signin", problem.status, **values)
    page.headers.update(problem.headers)
    return page


async def _out_of_date(
    request: web.Request, session: Session, form: MultiDict[str]
) -> web.Response:
    """The form is from an earlier session, or it is forged. Its sender can send it again."""
    return render("out_of_date", 403, action=request.path, session=session, fields=form)


def _address(request: web.Request) -> str:
    return own_path(str(request.rel_url.without_query_params("token")))


def _name(request: web.Request) -> str:
    """The browser remembers it, since sessions end with the process."""
    return as_name(unquote(_cookie(request, "name")))


def _cookie(request: web.Request, kind: str) -> str:
    return request.cookies.get(_cookie_name(request, kind), "")


def _with_cookies(request: web.Request, response: web.Response, session: Session) -> web.Response:
    for kind, value in ("session", session.cookie), ("name", quote(session.name)):
        if session.cookie and value != _cookie(request, kind):
            response.set_cookie(
                _cookie_name(request, kind),
                value,
                max_age=SESSION_SECONDS,
                httponly=True,
                samesite="Lax",
                secure=request.headers.get("X-Forwarded-Proto") == "https",
            )
    return response


def _cookie_name(request: web.Request, kind: str) -> str:
    """Browsers share cookies between ports, and two routers may run on one machine."""
    address = request.get_extra_info("sockname")
    return f"router_{kind}_{address[1] if address else 0}"
