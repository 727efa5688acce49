"""Signing in and out, and finding whose a request is."""

from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict

from router.config.settings import Serve
from router.web.guards import bearer_token, read_body
from router.web.problems import Problem
from router.web.rendering import render
from router.web.sessions import SESSION_SECONDS, Session, Sessions, as_name, is_same
from router.web.visit import own_path, redirect

MOST_FORM_BYTES = 2 << 20
_MOST_FIELDS = 2000


async def read_form(request: web.Request, session: Session | None) -> MultiDict[str]:
    body = await read_body(request, MOST_FORM_BYTES)
    try:
        text = body.decode(errors="replace")
        form = MultiDict(parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Problem(413, "The form has too many fields.") from None
    if session and not is_same(form.get("form_key", ""), session.form_key):
        raise Problem(
            403, "That page was out of date, so nothing changed. Reload it and try again."
        )
    return form


class Authenticator:
    def __init__(self, sessions: Sessions, serve: Serve) -> None:
        self._sessions, self._serve = sessions, serve

    def session(self, request: web.Request) -> Session | None:
        """A proxy's word for who someone is counts only beside the token."""
        if session := self._sessions.by_cookie(_cookie(request)):
            return session
        if token := bearer_token(request):
            self._sessions.check(token, request.remote)
            if name := self.proxy_user(request):
                return self._sessions.by_proxy(name)
            return self._sessions.by_browser(_cookie(request))
        return None

    def remember(self, request: web.Request, session: Session, response: web.Response) -> None:
        """Gives a cookie to someone whom a proxy lets in without a name."""
        if session.browser_key not in ("", _cookie(request)):
            _set_cookie(request, response, session.browser_key)

    def proxy_user(self, request: web.Request) -> str:
        header = self._serve.user_header
        name = request.headers.get(header, "") if header else ""
        return as_name(name)

    def ask(self, back: str, problem: Problem | None = None, name: str = "") -> web.Response:
        problem = problem or Problem(401, "", WWW_Authenticate="Bearer")
        page = render("signin", problem.status, back=back, error=str(problem), name=name)
        page.headers.update(problem.headers)
        return page

    def by_link(self, request: web.Request) -> web.Response:
        """The redirect takes the token out of the address bar."""
        back = own_path(str(request.rel_url.without_query_params("token")))
        if request.headers.get("Sec-Fetch-Dest", "document") != "document":
            raise Problem(403, "Open the link in a tab of its own, not inside another page.")
        if self._sessions.by_cookie(_cookie(request)):
            return redirect(back)
        return self._enter(request, request.query["token"], "", back)

    async def by_form(self, request: web.Request) -> web.Response:
        form = await read_form(request, None)
        token, name = form.get("token", "").strip(), as_name(form.get("name", ""))
        return self._enter(request, token, name, own_path(form.get("back")))

    async def leave(self, request: web.Request) -> web.Response:
        await read_form(request, self.session(request))
        self._sessions.close(_cookie(request))
        response = redirect("/")
        response.del_cookie(_cookie_name(request))
        return response

    def _enter(self, request: web.Request, token: str, name: str, back: str) -> web.Response:
        try:
            self._sessions.check(token, request.remote, is_link=request.method != "POST")
        except Problem as problem:
            return self.ask(back, problem, name)
        response = redirect(back)
        _set_cookie(request, response, self._sessions.open(name))
        return response


def _cookie(request: web.Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _set_cookie(request: web.Request, response: web.Response, value: str) -> None:
    response.set_cookie(
        _cookie_name(request),
        value,
        max_age=SESSION_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=request.headers.get("X-Forwarded-Proto") == "https",
    )


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between ports, and two routers may run on one machine."""
    address = request.get_extra_info("sockname")
    return f"router_session_{address[1] if address else 0}"
