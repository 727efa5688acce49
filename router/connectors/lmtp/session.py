"""One client's connection. Its greeting decides between LMTP and SMTP."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Literal, NamedTuple, get_args

import structlog
from aiosmtpd.smtp import SMTP, syntax
from prometheus_client import Counter, Gauge

from router.connectors.lmtp.settings import Lmtp

log = structlog.get_logger()

Outcome = Literal["accepted", "deferred", "too_large"]

_MESSAGES = Counter("router_lmtp_messages", "Messages by their answer", ["group", "outcome"])
_CONNECTIONS = Gauge("router_lmtp_connections", "Connections that are open", ["group"])
_TURNED_AWAY = Counter("router_lmtp_turned_away", "Connections over the limit", ["group"])

_END = b"\r\n.\r\n"
# A sender doubles a dot at the start of a line. Some also do so after a bare line feed.
_ADDED_DOT = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_PATH = re.compile(r'\s*(?:<((?:"(?:\\.|[^"\\])*+"|[^>])*+)>+|(\S*))(.*)', re.DOTALL)
_SIZE = re.compile(r"\sSIZE=([0-9]{1,20})\b", re.IGNORECASE)


# Takes the sender, the recipients and the message. True once the sink has it.
Deliver = Callable[[str, list[str], bytes], Awaitable[bool]]

_NAME = "skim-router"  # not the host's name: Postfix takes its own name for a mail loop
_IDLE_SECONDS = 300.0
_MAX_COMMAND = 16_384
_MAX_RECIPIENTS = 1000
_EXTENSIONS = "PIPELINING", "ENHANCEDSTATUSCODES", "8BITMIME", "SMTPUTF8"
_PLAIN_CODE = re.compile(r"(?!220)([245])(\d\d) (?!\d\.\d)")
_ANSWERS: dict[Outcome, str] = {
    "accepted": "250 2.0.0 Delivered",
    "deferred": "451 4.3.0 Cannot store the message now; try again later",
    "too_large": "552 5.3.4 The message is larger than input.lmtp.max_bytes",
}


class ListenerMetrics:
    def __init__(self, group: str) -> None:
        self.messages = {outcome: _MESSAGES.labels(group, outcome) for outcome in get_args(Outcome)}
        self.connections = _CONNECTIONS.labels(group)
        self.turned_away = _TURNED_AWAY.labels(group)


class MailPath(NamedTuple):
    address: str  # empty for the sender of a bounce
    size: int  # as announced, or 0


def parse_path(argument: str | None, keyword: str) -> MailPath | None:
    """The argument of MAIL or RCPT. Refusing an odd address would only bounce the message."""
    written, colon, rest = (argument or "").partition(":")
    path = _PATH.match(rest)
    if not (colon and path and written.strip().upper() == keyword):
        return None
    size = _SIZE.search(path[3])
    return MailPath((path[1] or path[2] or "").strip(), int(size[1]) if size else 0)


def is_allowed(address: str, recipients: Collection[str]) -> bool:
    """`recipients` holds addresses and domains. desk+news@ counts as desk@."""
    local, at, domain = address.casefold().rpartition("@")
    names = {f"{local}@{domain}", f"{local.partition('+')[0]}@{domain}", domain, f"@{domain}"}
    return bool(at) and any(recipient.casefold() in names for recipient in recipients)


async def read_data(
    reader: asyncio.StreamReader, max_bytes: int, on_progress: Callable[[], None]
) -> bytes | None:
    """Reads a message with lines of any length. One that is too large is dropped: None."""
    received, tail = bytearray(b"\r\n"), b"\r\n"
    room = max_bytes + max_bytes // 2 + len(_END)  # dots that the sender added do not count
    while tail != _END:
        try:
            piece = await reader.readuntil(b".\r\n")
        except asyncio.LimitOverrunError as overrun:
            piece = await reader.readexactly(overrun.consumed)
        on_progress()
        tail = (tail + piece[-len(_END) :])[-len(_END) :]
        room -= len(piece)
        if room >= 0:
            received += piece
    if room < 0:
        return None
    del received[-len(b".\r\n") :]
    message = _ADDED_DOT.sub(b"\n", bytes(received))[len(b"\r\n") :]
    return message if len(message) <= max_bytes else None


class Session(SMTP):
    """aiosmtpd runs the dialogue, with our own greetings, MAIL, RCPT and DATA.

    Its handler hooks run too late to replace them: by then it has bounced mail with an unknown
    parameter, or refused an oversized message once, where LMTP waits for each recipient's answer.
    """

    line_length_limit = 1 << 16  # the size of a read; longer lines come in pieces
    command_size_limit = _MAX_COMMAND
    command_size_limits = defaultdict(lambda: _MAX_COMMAND)  # noqa: RUF012 - declared so by aiosmtpd

    def __init__(
        self, options: Lmtp, deliver: Deliver, sessions: set["Session"], metrics: ListenerMetrics
    ) -> None:
        """The session is in `sessions` for as long as it is connected."""
        loop = asyncio.get_running_loop()
        super().__init__(
            None,
            enable_SMTPUTF8=True,
            hostname=_NAME,
            ident="ready",
            timeout=_IDLE_SECONDS,
            loop=loop,
        )
        self._options, self._deliver = options, deliver
        self._sessions, self._metrics = sessions, metrics
        self._protocol: str | None = None
        self._sender: str | None = None
        self._recipients: list[str] = []
        self.owes_answer = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if len(self._sessions) >= self._options.max_connections:
            self._metrics.turned_away.inc()
            transport.set_protocol(asyncio.Protocol())
            _hang_up(transport, "Too many connections")
            return
        self._sessions.add(self)
        self._metrics.connections.inc()
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._sessions.discard(self)
        self._metrics.connections.dec()
        super().connection_lost(error)

    def end(self) -> None:
        if self.transport is not None:
            _hang_up(self.transport, "Shutting down")

    async def push(self, status: Any) -> None:
        """LMTP requires enhanced status codes, which most of aiosmtpd's own answers lack."""
        if plain := _PLAIN_CODE.match(status):
            status = f"{plain[0]}{plain[1]}.0.0 {status[plain.end() :]}"
        await super().push(status.encode(errors="replace"))

    async def handle_exception(self, error: Exception) -> str:
        """aiosmtpd would answer 500, which makes the sender bounce the message."""
        if not isinstance(error, OSError):
            log.error("a mail connection failed", cause=type(error).__name__)
        self.loop.call_soon(self.end)
        return "421 4.3.0 Internal error; try again later"

    @syntax("LHLO hostname")
    async def smtp_LHLO(self, _: str | None) -> None:
        await self._greet("lmtp", extended=True)

    @syntax("EHLO hostname")
    async def smtp_EHLO(self, hostname: str | None) -> None:
        await self._greet("smtp", extended=True)

    @syntax("HELO hostname")
    async def smtp_HELO(self, hostname: str | None) -> None:
        await self._greet("smtp", extended=False)

    @syntax("MAIL FROM:<address>")
    async def smtp_MAIL(self, arg: str | None) -> None:
        path = parse_path(arg, "FROM")
        if self._protocol is None:
            await self.push("503 5.5.1 Send LHLO or EHLO first")
        elif self._sender is not None:
            await self.push("503 5.5.1 The sender is already given")
        elif path is None:
            await self.push("501 5.5.4 Syntax: MAIL FROM:<address>")
        elif path.size > self._options.max_bytes:
            await self._answer("too_large", 1)
        else:
            self._sender = path.address
            await self.push("250 2.1.0 OK")

    @syntax("RCPT TO:<address>")
    async def smtp_RCPT(self, arg: str | None) -> None:
        path = parse_path(arg, "TO")
        if self._sender is None:
            await self.push("503 5.5.1 Send MAIL first")
        elif path is None or not path.address:
            await self.push("501 5.5.4 Syntax: RCPT TO:<address>")
        elif self._options.recipients and not is_allowed(path.address, self._options.recipients):
            await self.push("550 5.7.1 No such recipient here, and nothing is relayed")
        elif len(self._recipients) >= _MAX_RECIPIENTS:
            await self.push("452 4.5.3 Too many recipients")
        else:
            self._recipients.append(path.address)
            await self.push("250 2.1.5 OK")

    @syntax("DATA")
    async def smtp_DATA(self, arg: str | None) -> None:
        sender, recipients = self._sender or "", self._recipients
        if not recipients:
            await self.push("503 5.5.1 Send RCPT first")
            return
        self._set_rset_state()
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        message = await read_data(self._reader, self._options.max_bytes, self._reset_timeout)
        times = len(recipients) if self._protocol == "lmtp" else 1
        if message is None:
            await self._answer("too_large", times)
            return
        self._reset_timeout(_IDLE_SECONDS + self._options.timeout_seconds)
        self.owes_answer = True
        try:
            stored = await self._deliver(sender, recipients, message)
            await self._answer("accepted" if stored else "deferred", times)
        finally:
            self.owes_answer = False

    def _set_rset_state(self) -> None:
        self._sender, self._recipients = None, []

    async def _greet(self, protocol: str, *, extended: bool) -> None:
        if self._options.protocol not in ("auto", protocol):
            await self.push(f"500 5.5.1 Only {self._options.protocol.upper()} is spoken here")
            return
        self._protocol = protocol
        self._set_rset_state()
        lines = [_NAME, f"SIZE {self._options.max_bytes}", *_EXTENSIONS] if extended else [_NAME]
        await super().push("".join(f"250-{line}\r\n" for line in lines[:-1]) + f"250 {lines[-1]}")

    async def _answer(self, outcome: Outcome, times: int) -> None:
        self._metrics.messages[outcome].inc()
        if outcome == "too_large":
            log.warning("refused a message over input.lmtp.max_bytes")
        await self.push("\r\n".join([_ANSWERS[outcome]] * times))


def _hang_up(transport: asyncio.BaseTransport, reason: str) -> None:
    if isinstance(transport, asyncio.WriteTransport) and not transport.is_closing():
        transport.write(f"421 4.3.2 {reason}; try again later\r\n".encode())
    transport.close()
