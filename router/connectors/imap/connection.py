"""One connection to a server, made when it is needed and again after it breaks."""

import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, ProtocolError

from router.connectors.imap.errors import (
    FAULTS,
    LoginDeferred,
    Refused,
    describe,
    has_lapsed,
    may_pass,
)
from router.connectors.imap.login import log_in
from router.connectors.imap.login_pause import pause_for
from router.connectors.imap.settings import Account
from router.errors import RouterError, TransientError

_STALE_SECONDS = 240.0  # firewalls drop a quiet connection, and tell neither end
# The first pause before another login, by what went wrong.
_LAPSED_SECONDS, _DEFERRED_SECONDS, _REFUSED_SECONDS = 0.5, 5.0, 30.0
_LOGOUT_SECONDS = 2.0
_MOST_FAILURES = 3


class Connection:
    """It blocks. One thread at a time may use it, and another may close it."""

    def __init__(self, account: Account) -> None:
        self.name = account.location.account
        self.logins = 0
        self.is_broken = False
        self.last_opened: str | None = None  # a folder
        self._account = account
        self._client: IMAPClient | None = None
        self._busy = threading.Lock()
        self._closed = self._idling = False
        self._last_used = 0.0
        self._pause = pause_for(self.name)
        self._failures = 0  # in a row

    @contextmanager
    def command(self, purpose: str, *, same_login: int | None = None) -> Iterator[IMAPClient]:
        """Raises TransientError. With `same_login`, it will not connect anew."""
        with self._busy:
            try:
                self._end_idle()
                if same_login is not None and (self._client is None or self.logins != same_login):
                    raise IMAPClientAbortError("the connection was lost")
                yield self._connected() if same_login is None else self._client
                self._failures = 0
            except FAULTS as error:
                self._failures += 1
                raise self._failure(error, purpose) from None
            finally:
                self._last_used = time.monotonic()

    def wait_for_news(self, seconds: float) -> bool:
        """Whether the server spoke. IDLE begins here, and the next command ends it."""
        if not self._idling and self._client is not None:
            with self.command("wait for mail", same_login=self.logins) as client:
                self._begin_idle(client)
        if not self._idling or self._client is None:
            time.sleep(seconds)
            return False
        self._last_used = time.monotonic()
        # IMAPClient's own check takes a closed connection for silence.
        return bool(select.select([self._client.socket()], [], [], seconds)[0])

    def close(self) -> None:
        self._closed = True
        if (client := self._client) is None:
            return
        if not self._busy.acquire(blocking=False):
            with suppress(OSError):  # wakes the thread that waits for a reply
                client.socket().shutdown(socket.SHUT_RDWR)
            return
        with suppress(*FAULTS):
            client.socket().settimeout(_LOGOUT_SECONDS)
            self._end_idle()
            client.logout()
        self._drop()
        self._busy.release()

    def _connected(self) -> IMAPClient:
        if self._closed:
            raise IMAPClientAbortError("the router is stopping")
        if time.monotonic() - self._last_used > _STALE_SECONDS:
            self._drop()
        if self._client is None:
            self._client = self._log_in()
        return self._client

    def _log_in(self) -> IMAPClient:
        """A refusal ends the router only at its start: later, the server may be at fault."""
        try:
            self._pause.check()
            client = log_in(self._account)
        except TransientError as error:
            self.is_broken = True
            if isinstance(error, LoginDeferred):
                self._pause.extend(str(error), _DEFERRED_SECONDS)
            raise
        except RouterError as error:
            if not self.logins:
                raise
            self.is_broken = True
            self._pause.extend(str(error), _REFUSED_SECONDS)
            raise TransientError(str(error)) from None
        self.logins += 1
        self.is_broken = False
        return client

    def _begin_idle(self, client: IMAPClient) -> None:
        if not client.has_capability("IDLE"):
            return
        try:
            client.idle()
        except IMAPClientAbortError:
            raise
        except IMAPClientError:  # the protocol's state is now unknown, so poll on a new connection
            self._drop()
        else:
            self._idling = True

    def _end_idle(self) -> None:
        if self._idling and self._client is not None:
            self._idling = False
            self._client.idle_done()

    def _failure(self, error: Exception, purpose: str) -> TransientError:
        cause = describe(error)
        text = f"cannot {purpose} at {self.name}: {cause}"
        lost_track = isinstance(error, IMAPClientAbortError | ProtocolError)
        if isinstance(error, IMAPClientError) and not lost_track:
            if has_lapsed(cause):
                self._drop()
                self._pause.extend(text, _LAPSED_SECONDS)
                return TransientError(text)
            if may_pass(cause):
                return TransientError(text)
            refusal = Refused(text, cause)
            # Some servers keep a lapsed session open without saying so, and refuse all it asks.
            if self._failures >= _MOST_FAILURES and not refusal.is_lasting:
                self._drop()
            return refusal
        self._drop()
        self.is_broken = True
        return TransientError(text)

    def _drop(self) -> None:
        client, self._client, self._idling = self._client, None, False
        if client is not None:
            with suppress(*FAULTS):
                client.shutdown()
