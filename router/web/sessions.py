"""Who may come in: the token, the sessions of those who gave it, and a limit on guessing."""

import hmac
import ipaddress
import secrets
import time
from collections import deque
from dataclasses import dataclass, field

from cachetools import LRUCache

from router.terminal import printable
from router.unicode import clean
from router.web.problems import Problem
from router.web.reviews import Answered

SESSION_SECONDS = 14 * 86_400
MOST_FAILURES = 10
FAILURE_SECONDS = 60
_MOST_SESSIONS = 1000
_MOST_ADDRESSES = 10_000
_UNDO_STEPS = 50
_NAME_CHARACTERS = 100


@dataclass(eq=False)
class Session:
    name: str = ""
    is_from_proxy: bool = False  # valid only in a request that also has the token
    cookie: str = ""  # empty for someone whom a proxy names
    expiry: float = field(default_factory=lambda: time.time() + SESSION_SECONDS)
    form_key: str = field(default_factory=secrets.token_urlsafe)  # proves that a form is ours
    notice: str = ""  # shown once, on the next page
    can_undo_notice: bool = False
    sends_on: bool = False
    unsent: set[int] = field(default_factory=set)  # failed sends, shown until they are dealt with
    answers: int = 0
    skipped: deque[int] = field(default_factory=lambda: deque(maxlen=1000))
    # The latest last. A number is a message that was skipped.
    history: deque[list[Answered] | int] = field(default_factory=lambda: deque(maxlen=_UNDO_STEPS))

    @property
    def is_named_by_proxy(self) -> bool:
        return self.is_from_proxy and not self.cookie


def as_name(text: str) -> str:
    return printable(clean(text[:_NAME_CHARACTERS]))


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Sessions:
    """Used only on the event loop. Sessions end with the process."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._sessions = LRUCache[str, Session](_MOST_SESSIONS)
        # New sessions wait here until their cookie comes back, so health checks evict no reviewer.
        self._offered = LRUCache[str, Session](_MOST_SESSIONS)
        self._failures = LRUCache[str, deque[float]](_MOST_ADDRESSES)

    def check(self, token: str, address: str | None, *, is_link: bool = False) -> None:
        """Past the limit even the right token is refused, or guessing could go on.

        Any site can make a browser follow a link, so wrong links shut out only other links.
        """
        now, source = time.monotonic(), _network(address) + " link" * is_link
        failures = self._failures.get(source) or deque(maxlen=MOST_FAILURES)
        if len(failures) == MOST_FAILURES and (wait := failures[0] + FAILURE_SECONDS - now) > 0:
            detail = "Too many wrong tokens. Wait a minute, then try again."
            raise Problem(429, detail, Retry_After=str(int(wait) + 1))
        if not is_same(token, self._token):
            failures.append(now)
            self._failures[source] = failures
            raise Problem(401, "That is not the right token.", WWW_Authenticate="Bearer")

    def open(self, name: str) -> Session:
        session = Session(name, cookie=secrets.token_urlsafe())
        self._sessions[session.cookie] = session
        return session

    def close(self, key: str) -> None:
        self._sessions.pop(key, None)

    def by_cookie(self, key: str) -> Session | None:
        session = self._sessions.get(key)
        if session is None or session.is_from_proxy or session.expiry < time.time():
            return None
        return session

    def by_proxy(self, name: str) -> Session:
        """For a request whose token has been checked."""
        return self._sessions.setdefault(f"proxy {name}", Session(name, is_from_proxy=True))

    def by_browser(self, cookie: str, name: str) -> Session:
        """For a request whose token has been checked, and that names nobody."""
        key = f"browser {cookie}"
        if session := self._sessions.get(key) or self._offered.pop(cookie, None):
            self._sessions[key] = session
            return session
        session = Session(name, is_from_proxy=True, cookie=secrets.token_urlsafe())
        self._offered[session.cookie] = session
        return session


def _network(address: str | None) -> str:
    """One machine can have all the addresses of an IPv6 /64."""
    if address and ":" in address and "." not in address:
        return str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
    return address or ""
