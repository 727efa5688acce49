"""One connection to a server, made when it is needed and again after it breaks."""

import ipaddress
import re
import select
import socket
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from imapclient import IMAPClient, SocketTimeout
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, ProtocolError

from router.config import security
from router.config.security import Tls, tls_context, token_from
from router.connectors.imap.connector import Account, Address
from router.errors import RouterError, TransientError
from router.retrying import doubled

# IMAPClient lets the last two out of its parser.
FAULTS = (OSError, IMAPClientError, ValueError, IndexError)

# RFC 5530's codes, and the words of servers that have none.
_PASSING = re.compile(
    r"\[(?:UNAVAILABLE|INUSE|SERVERBUG|OVERQUOTA|EXPUNGEISSUED|TRYCREATE|THROTTLED)\]"
    r"|try (?:again|later)|temporar|throttl|too many|quota|unavailable|rate.?limit|not connected"
    r"|(?:system|server) error",
    re.IGNORECASE,
)
_LASTING_CODE = re.compile(r"\[(?:NOPERM|CANNOT|ALREADYEXISTS|NONEXISTENT|TOOBIG)\]")
_LASTING_WORDS = re.compile(
    r"permission denied|(?:n't|not) exist|invalid (?:mailbox|folder)|too (?:large|big|long)",
    re.IGNORECASE,
)
# The session is dead though its connection is open, as Microsoft 365's can be.
_LAPSED = re.compile(r"not connected|session (?:invalidated|expired)|token ?expired", re.IGNORECASE)
_CAUSE_CHARACTERS = 300

_LONGEST_PAUSE_SECONDS = 900.0
_CALM_SECONDS = 120.0  # with no trouble for this long after a pause, the next is short again

_TIMEOUT = SocketTimeout(connect=15, read=120)
_STALE_SECONDS = 240.0  # firewalls drop a quiet connection, and tell neither end
# The first pause before another login, by what went wrong.
_LAPSED_SECONDS, _DEFERRED_SECONDS, _REFUSED_SECONDS = 0.5, 5.0, 30.0
_LOGOUT_SECONDS = 2.0
_MOST_FAILURES = 3


class Refused(TransientError):
    """The server said no to one command, and gave no sign of being busy. Others may still work."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text)
        self.is_lasting = bool(_LASTING_CODE.search(cause) or _LASTING_WORDS.search(cause))


def may_pass(cause: str) -> bool:
    """A code counts before the words, which may quote a folder called Temporary."""
    return bool(_PASSING.search(cause)) and not _LASTING_CODE.search(cause)


class LoginDeferred(TransientError):
    """The server turned a login away for the time being."""


def describe(error: Exception, secret: str = "") -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return "that port does not begin with TLS; imap:// is for STARTTLS"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, ProtocolError) or not isinstance(error, IMAPClientError):
        return "the reply is not valid IMAP"
    text = str(error).replace(secret, "***") if secret else str(error)
    # What follows these words is whatever came down the line.
    return re.sub(r"(?is)(unexpected (?:\w+ )?response).*", r"\1", text)[:_CAUSE_CHARACTERS]


class LoginPause:
    """The wait after a login is turned away. Servers lock an account that keeps trying."""

    _failures, _until, _cause = 0, 0.0, ""

    def check(self) -> None:
        """Raises TransientError until the pause is over."""
        if (left := self._until - time.monotonic()) > 0:
            raise TransientError(f"{self._cause}; the next login is in {left:.0f} s")

    def extend(self, cause: str, first: float) -> None:
        """Each pause is twice the last."""
        now = time.monotonic()
        self._failures = self._failures + 1 if now < self._until + _CALM_SECONDS else 1
        self._until = now + doubled(first, _LONGEST_PAUSE_SECONDS, self._failures)
        self._cause = cause


# The server counts an account's logins together, so its connections share one pause.
_PAUSES: dict[str, LoginPause] = defaultdict(LoginPause)


def log_in(account: Account) -> IMAPClient:
    """Raises RouterError where a person must act, and TransientError where waiting may do."""
    address, context = account.location, tls_context(Tls(ca_file=account.ca_file), "imap")
    if account.token_command:
        secret = token_from(account.token_command)
    else:
        secret = security.secret(account.password, account.password_file, "imap.password_file")
    client = None
    try:
        client = IMAPClient(
            address.host,
            address.port,
            ssl=address.scheme == "imaps",
            ssl_context=context,
            timeout=_TIMEOUT,
        )
        # imaplib sends a mail and its last line apart, which would cost a delayed ACK each.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.scheme == "imap":
            _start_tls(client, address.port, context)
        _authenticate(client, account, secret)
    except (*FAULTS, RouterError) as error:
        if client is not None:
            with suppress(*FAULTS):
                client.shutdown()
        raise _failure(error, address, secret) from None
    client.folder_encode = client.normalise_times = False
    return client


def _failure(error: Exception, address: Address, secret: str) -> Exception:
    cause = str(error) if isinstance(error, RouterError) else describe(error, secret)
    text = f"cannot log in to {address.account}: {cause}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return RouterError(f"{text}; ca_file names an authority of your own")
    if isinstance(error, RouterError):
        return RouterError(text)
    # The server's words may come in its greeting, or in its answer to the login.
    is_deferred = isinstance(error, IMAPClientError) and may_pass(cause)
    return (LoginDeferred if is_deferred else TransientError)(text)


def _start_tls(client: IMAPClient, port: int, context: ssl.SSLContext) -> None:
    if client.has_capability("STARTTLS"):
        client.starttls(context)
    elif not may_go_unencrypted(client.socket().getpeername()[0]):
        raise RouterError(f"port {port} offers no STARTTLS, so nothing was sent; try imaps://")


def may_go_unencrypted(peer: str) -> bool:
    return ipaddress.ip_address(peer).is_loopback


def _authenticate(client: IMAPClient, account: Account, secret: str) -> None:
    user = account.location.user
    try:
        if account.token_command:
            # A refusal comes as a second challenge, which must get an empty answer.
            answers = iter([f"user={user}\1auth=Bearer {secret}\1\1"])
            client.sasl_login("XOAUTH2", lambda _: next(answers, ""))
        elif client.has_capability("AUTH=PLAIN"):
            client.plain_login(user, secret)
        elif (user + secret).isascii() and secret.isprintable():
            client.login(user, secret)
        else:
            raise RouterError("the server takes only ASCII in a name or password")
    except IMAPClientError as error:
        cause = describe(error, secret)
        # IMAPClient reports a connection that broke meanwhile as a failed login.
        if isinstance(error.__context__, IMAPClientAbortError) or may_pass(cause):
            raise
        raise RouterError(cause) from None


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
        self._pause = _PAUSES[self.name]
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
                if client.has_capability("IDLE"):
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
        self._client = self._client or self._log_in()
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
            if _LAPSED.search(cause):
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


@contextmanager
def connected(account: Account) -> Iterator[Connection]:
    """For a command, which waits out no failure."""
    with closing(Connection(account)) as connection:
        try:
            yield connection
        except TransientError as error:
            raise RouterError(str(error)) from None
