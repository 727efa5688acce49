"""Mail that a server delivers to us. The sender keeps each message until we answer 250."""

import asyncio
import logging
import os
import time
import zlib
from itertools import islice
from typing import cast

import structlog

from router.connectors.base import Batch, Health, one_batch
from router.connectors.lmtp.session import ListenerMetrics, Session
from router.connectors.lmtp.settings import Settings
from router.errors import RouterError
from router.pipeline.envelope import Envelope
from router.retrying import wait_at_most

log = structlog.get_logger()

QUIET_SECONDS = 5.0  # with --once, the router exits after this long with no client

Delivery = asyncio.Future[bool]  # resolves to whether the sink has stored the message


class LmtpSource:
    batch_limit = 1000

    def __init__(self, settings: Settings, *, once: bool, quiet: float = QUIET_SECONDS) -> None:
        assert settings.input.lmtp is not None
        self._options = settings.input.lmtp
        self._answer_timeout = self._options.timeout_seconds + settings.priority.window_ms / 1000
        self._once, self._quiet = once, quiet
        self._metrics = ListenerMetrics(settings.kafka.group_id)
        self._server: asyncio.Server | None = None
        self._sessions: set[Session] = set()
        self._waiting: dict[Delivery, Envelope] = {}
        self._unanswered: set[Delivery] = set()
        self._arrived = asyncio.Event()
        self._last_client = 0.0
        self.port = self._options.port

    async def start(self) -> None:
        # aiosmtpd logs the commands that it does not know, which may be lines of a message.
        logging.getLogger("mail.log").disabled = True
        host = self._options.host
        try:
            self._server = await asyncio.get_running_loop().create_server(
                self._new_session, host, self.port
            )
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no such host"
            raise RouterError(f"input.lmtp: cannot listen on {host}:{self.port}: {cause}") from None
        self.port = self._server.sockets[0].getsockname()[1]
        self._last_client = time.monotonic()
        log.info("listening for mail", host=host, port=self.port)

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        if not self._waiting:
            self._arrived.clear()
            await wait_at_most(timeout, self._arrived)
        if self._sessions:
            self._last_client = time.monotonic()
        elif self._once and time.monotonic() - self._last_client > self._quiet:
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
            if not any(session.owes_answer for session in self._sessions):
                break
            await asyncio.sleep(0.01)
        for session in list(self._sessions):
            session.end()
        await asyncio.sleep(0)

    def _new_session(self) -> Session:
        self._last_client = time.monotonic()
        return Session(self._options, self._deliver, self._sessions, self._metrics)

    async def _deliver(self, sender: str, recipients: list[str], message: bytes) -> bool:
        delivery: Delivery = asyncio.get_running_loop().create_future()
        self._waiting[delivery] = _envelope(sender, recipients, message)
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


def _envelope(sender: str, recipients: list[str], message: bytes) -> Envelope:
    named = [("smtp.mail_from", sender), *(("smtp.rcpt_to", each) for each in recipients)]
    headers = [(name, address.encode(errors="surrogateescape")) for name, address in named]
    now_ms = time.time_ns() // 1_000_000
    return Envelope(message, "lmtp", now_ms, headers=headers, partition=zlib.crc32(message))
