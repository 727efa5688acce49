"""Mail that a server delivers to us. The sender keeps each message until we answer 250."""

import asyncio
import logging
import os
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any, Literal, NamedTuple, cast

import structlog
from aiosmtpd.smtp import SMTP, syntax
from prometheus_client import Counter, Gauge

from router.connectors.base import Batch, Health, one_batch
from router.connectors.lmtp.connector import Settings
from router.errors import RouterError
from router.pipeline.envelope import Envelope
from router.retrying import wait_at_most

log = structlog.get_logger()

QUIET_SECONDS = 5.0  # with --once, the router exits after this long with no client

Delivery = asyncio.Future[bool]  # resolves to whether the sink has stored the message
Outcome = Literal["accepted", "deferred", "too_large"]

_MESSAGES = Counter("router_lmtp_messages", "Messages by their answer", ["group", "outcome"])
_CONNECTIONS = Gauge("router_lmtp_connections", "Connections that are open", ["group"])
_TURNED_AWAY = Counter("router_lmtp_turned_away", "Connections over the limit", ["group"])

_END = b"\r\n.\r\n"
# A sender doubles a dot at the start of a line. Some also do so after a bare line feed.
_ADDED_DOT = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_PATH = re.compile(r'\s*(?:<((?:"(?:\\.|[^"\\])*+"|[^>])*+)>+|(\S*))(.*)', re.DOTALL)
_SIZE = re.compile(r"\sSIZE=([0-9]{1,20})\b", re.IGNORECASE)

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
    """One client's connection. Its greeting decides between LMTP and SMTP.

    aiosmtpd runs the dialogue, with our own greetings, MAIL, RCPT and DATA. Its handler hooks run
    too late to replace them: by then it has bounced mail with an unknown parameter, or refused an
    oversized message once, where LMTP waits for each recipient's answer.
    """

    line_length_limit = 1 << 16  # the size of a read; longer lines come in pieces
    command_size_limit = _MAX_COMMAND
    command_size_limits = defaultdict(lambda: _MAX_COMMAND)  # noqa: RUF012 - declared so by aiosmtpd

    def __init__(self, source: "LmtpSource") -> None:
        super().__init__(
            None, enable_SMTPUTF8=True, hostname=_NAME, ident="ready", timeout=_IDLE_SECONDS
        )
        self._source, self._options = source, source.options
        self._protocol: str | None = None
        self._sender: str | None = None
        self._recipients: list[str] = []
        self.owes_answer = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._source.last_client = time.monotonic()
        if len(self._source.sessions) >= self._options.max_connections:
            self._source.turned_away.inc()
            transport.set_protocol(asyncio.Protocol())
            _hang_up(transport, "Too many connections")
            return
        self._source.sessions.add(self)
        self._source.connections.inc()
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._source.sessions.discard(self)
        self._source.connections.dec()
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
            stored = await self._source.deliver(sender, recipients, message)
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
        self._source.answered[outcome].inc()
        if outcome == "too_large":
            log.warning("refused a message over input.lmtp.max_bytes")
        await self.push("\r\n".join([_ANSWERS[outcome]] * times))


def _hang_up(transport: asyncio.BaseTransport, reason: str) -> None:
    if isinstance(transport, asyncio.WriteTransport) and not transport.is_closing():
        transport.write(f"421 4.3.2 {reason}; try again later\r\n".encode())
    transport.close()


class LmtpSource:
    batch_limit = 1000

    def __init__(self, settings: Settings, *, once: bool, quiet: float = QUIET_SECONDS) -> None:
        assert settings.input.lmtp is not None
        self.options = settings.input.lmtp
        self._answer_timeout = self.options.timeout_seconds + settings.priority.window_ms / 1000
        self._once, self._quiet = once, quiet
        group = settings.kafka.group_id
        self.answered = {outcome: _MESSAGES.labels(group, outcome) for outcome in _ANSWERS}
        self.connections, self.turned_away = _CONNECTIONS.labels(group), _TURNED_AWAY.labels(group)
        self._server: asyncio.Server | None = None
        self.sessions: set[Session] = set()  # those that are connected
        self._waiting: dict[Delivery, Envelope] = {}
        self._unanswered: set[Delivery] = set()
        self._arrived = asyncio.Event()
        self.last_client = 0.0
        self.port = self.options.port

    async def start(self) -> None:
        # aiosmtpd logs the commands that it does not know, which may be lines of a message.
        logging.getLogger("mail.log").disabled = True
        loop, host = asyncio.get_running_loop(), self.options.host
        try:
            self._server = await loop.create_server(lambda: Session(self), host, self.port)
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no such host"
            raise RouterError(f"input.lmtp: cannot listen on {host}:{self.port}: {cause}") from None
        self.port = self._server.sockets[0].getsockname()[1]
        self.last_client = time.monotonic()
        log.info("listening for mail", host=host, port=self.port)

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        if not self._waiting:
            self._arrived.clear()
            await wait_at_most(timeout, self._arrived)
        if self.sessions:
            self.last_client = time.monotonic()
        elif self._once and time.monotonic() - self.last_client > self._quiet:
            return None
        first = islice(self._waiting, self.batch_limit)
        taken = one_batch(first, lambda delivery: len(self._waiting[delivery].value))
        return Batch(list(map(self._waiting.pop, taken)), set(taken) or None)

    async def acknowledge(self, batch: Batch) -> None:
        _resolve(cast(set[Delivery], batch.receipt or set()), stored=True)

    async def release(self, batch: Batch) -> None:
        _resolve(cast(set[Delivery], batch.receipt or set()), stored=False)

    def health(self) -> Health:
        return Health("connected", {"lmtp": len(self._unanswered)})

    async def close(self) -> None:
        if self._server is not None:
            self._server.close()
        # A 250 that is due must go out first, or its message would be sent again.
        for _ in range(100):
            _resolve(self._unanswered, stored=False)
            if not any(session.owes_answer for session in self.sessions):
                break
            await asyncio.sleep(0.01)
        for session in list(self.sessions):
            session.end()
        await asyncio.sleep(0)

    async def deliver(self, sender: str, recipients: list[str], message: bytes) -> bool:
        """True once the sink has the message."""
        named = [("smtp.mail_from", sender), *(("smtp.rcpt_to", each) for each in recipients)]
        headers = [(name, address.encode(errors="surrogateescape")) for name, address in named]
        now_ms, partition = time.time_ns() // 1_000_000, zlib.crc32(message)
        delivery: Delivery = asyncio.get_running_loop().create_future()
        self._waiting[delivery] = Envelope(message, "lmtp", now_ms, None, headers, partition)
        self._unanswered.add(delivery)
        self._arrived.set()
        try:
            return await asyncio.wait_for(delivery, self._answer_timeout)
        except TimeoutError:
            log.warning("deferred a message: the output is not answering")
            return False
        finally:
            # Without a 250 the sender tries again, so publishing this copy would repeat it.
            self._waiting.pop(delivery, None)
            self._unanswered.discard(delivery)


def _resolve(deliveries: set[Delivery], *, stored: bool) -> None:
    for delivery in deliveries:
        if not delivery.done():
            delivery.set_result(stored)
