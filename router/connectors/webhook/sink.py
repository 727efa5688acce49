"""One POST for each message and destination, and a replay of those that were refused."""

import asyncio
import hashlib
import hmac
import html
import os
import re
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from http import HTTPStatus
from typing import cast

import aiohttp
import msgspec
import structlog
from prometheus_client import Counter

from router.config.security import Tls, tls_context
from router.connectors.base import Batch, Health, Source
from router.connectors.tailing import shortened
from router.connectors.webhook.connector import Settings, signing_key
from router.errors import TransientError
from router.message import Message
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.route.table import enriched, original, text_fields
from router.retrying import Backoff, retry_after
from router.storage.spool import Spool

log = structlog.get_logger()

_TITLE_CHARACTERS, _EXCERPT_CHARACTERS = 200, 500
_MENTION = re.compile(r"(?<![^\W_])@")

_TRY_AGAIN = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS
_ATTEMPTS = 5  # in a row, after which the daemon hears of the failure and does the waiting
_LONGEST_PAUSE_SECONDS = 60.0  # it does the waiting for a longer Retry-After too
_LONGEST_RETRY_AFTER_SECONDS = 3600.0
_PACE_MARGIN, _PACE_DECAY = 1.1, 0.9995
_BATCH_SECONDS, _LARGEST_BATCH = 2.0, 1000

SOURCE_HEADER = "router.source"  # in the spool, where a message first came from
_SETTLED_KEPT = 200_000  # more than the largest batch sends
_SLOW_SECONDS = 60.0
_SPOOLED = Counter(
    "router_webhook_spooled", "Messages that a webhook refused, now in the spool", ["group"]
)


def idempotency_key(out: Outgoing, value: str) -> str:
    """The same whenever one message is sent to one destination, whatever the model now says."""
    assert out.decision is not None
    names = [source_of(out), out.destination, out.decision.id, out.part]
    digest = hashlib.sha256(msgspec.json.encode(names))
    digest.update(message_bytes(out, value))
    return digest.hexdigest()[:32]


def source_of(out: Outgoing) -> str:
    """A file's name need not be Unicode."""
    return out.envelope.source.encode(errors="backslashreplace").decode()


def message_bytes(out: Outgoing, value: str) -> bytes:
    """What to route again. Under another `output.value`, only the whole input is at hand."""
    return out.value if value == "original" or out.assignment is None else out.envelope.value


def json_body(out: Outgoing, value: str) -> bytes:
    """`value` is the setting `output.value`."""
    assert out.decision is not None
    if value == "enriched":
        return out.value if out.assignment else enriched(out.value, out.decision, out.message)
    body = {"destination": out.destination, "source": source_of(out), "decision": out.decision}
    if value == "original" or out.assignment is None:
        body |= {"message": text_fields(out.message), **original(out.value)}
    return msgspec.json.encode(body)


def slack_body(out: Outgoing) -> bytes:
    """For an incoming webhook. Nothing in a message can mention anyone, or pass for a link."""
    assert out.decision is not None
    decision = out.decision
    message = out.message if isinstance(out.message, Message) else Message(decision.id)
    label = out.assignment.topic if out.assignment else decision.status
    title = shortened(message.title or decision.id, _TITLE_CHARACTERS)
    lines = [
        f"{'URGENT ' * decision.urgent}[{label}] {title}",
        shortened(f"{message.sender_name} {message.sender}", _TITLE_CHARACTERS),
        shortened(message.body or decision.error or "", _EXCERPT_CHARACTERS),
        shortened(message.link, _EXCERPT_CHARACTERS),
        f"Repeat of {decision.repeat_of}" if decision.repeat_of else "",
    ]
    # Slack takes <!channel> for a mention, and programs that copy its form a bare @channel.
    text = _MENTION.sub("@\u200b", html.escape("\n".join(filter(None, lines)), quote=False))
    plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return msgspec.json.encode({"text": text, **plain})


def request_headers(key: str, body: bytes, signing_key: bytes | None, now: int) -> dict[str, str]:
    """As the Standard Webhooks specification names them."""
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": key,
        "webhook-id": key,
        "webhook-timestamp": str(now),
    }
    if signing_key:
        signature = hmac.digest(signing_key, f"{key}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
    return headers


class Endpoint:
    """No error quotes the URL, which may be a secret."""

    def __init__(self, session: aiohttp.ClientSession, url: str, signing_key: bytes | None) -> None:
        self._session, self._url, self._signing_key = session, url, signing_key
        self._not_before = 0.0
        self._gap = 0.0  # between two requests
        self._throttled_until: float | None = None  # by the latest 429
        self._taken = 0  # since then

    async def post(self, key: str, body: bytes) -> int:
        """Return a status that is final: a success, or a refusal that no retry would change.

        Raises TransientError if there is none yet.
        """
        backoff, cause = Backoff(), ""
        for _ in range(_ATTEMPTS):
            await self._wait_for_turn()
            try:
                status, asked = await self._attempt(key, body)
            except (aiohttp.ClientError, OSError) as error:
                cause, asked = _described(error), 0.0
            else:
                if status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _TRY_AGAIN:
                    # Speed up gently at first, then ever faster, in case the limit has gone.
                    self._taken += 1
                    self._gap *= _PACE_DECAY**self._taken
                    return status
                if status == HTTPStatus.TOO_MANY_REQUESTS:
                    self._slow_down(asked)
                cause = f"it answers {status}"
            pause = max(asked, backoff.failed())
            self._not_before = max(self._not_before, time.monotonic() + pause)
        raise TransientError(cause)

    async def _wait_for_turn(self) -> None:
        while (left := self._not_before - time.monotonic()) > 0:
            if left > _LONGEST_PAUSE_SECONDS:
                raise TransientError(f"it asks to be left alone for {left:.0f} s more")
            await asyncio.sleep(left)
        self._not_before = time.monotonic() + self._gap

    def _slow_down(self, asked: float) -> None:
        """Sets the gap between requests from how many the receiver took between two 429s."""
        until = time.monotonic() + asked
        if self._throttled_until and self._taken:
            each = (until - self._throttled_until) / self._taken
            self._gap = _PACE_MARGIN * min(each, max(asked, 1.0), _LONGEST_PAUSE_SECONDS / 2)
        self._throttled_until, self._taken = until, 0

    async def _attempt(self, key: str, body: bytes) -> tuple[int, float]:
        headers = request_headers(key, body, self._signing_key, int(time.time()))
        # A redirect would carry the message and the credentials to an address that nobody chose.
        async with self._session.post(
            self._url, data=body, headers=headers, allow_redirects=False
        ) as response:
            return response.status, min(retry_after(response.headers), _LONGEST_RETRY_AFTER_SECONDS)


def _described(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer in time"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its certificate or TLS settings cannot be trusted"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host cannot be found"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"the request ended in {type(error).__name__}"


class WebhookSink:
    def __init__(self, settings: Settings, *, resumes: bool = False) -> None:
        """With `resumes`, what it has posted of an unfinished batch outlasts a clean stop."""
        assert settings.output.webhook is not None
        self._webhook, self._value = settings.output.webhook, settings.output.value
        self._signing_key = signing_key(self._webhook.secret) if self._webhook.secret else None
        self._spooled_metric = _SPOOLED.labels(settings.kafka.group_id)
        self._session: aiohttp.ClientSession | None = None
        self._endpoints: dict[str, Endpoint] = {}
        # A batch that fails comes again, and this spares the receivers what they already have.
        self._settled: set[str] = set()
        self._busy_since: float | None = None
        self._resumes, self.batch_limit = resumes, self._webhook.concurrency
        self.spool = Spool(settings.spool_folder)
        self.on_spooled: Callable[[str], None] = lambda name: None  # for a replay

    async def prepare(self, destinations: Collection[str]) -> None:
        if self._session is None:
            context = tls_context(Tls(ca_file=self._webhook.ca_file), "output.webhook")
            headers = {name: it.get_secret_value() for name, it in self._webhook.headers.items()}
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=context, limit=0),
                headers={"User-Agent": "skim-router", **headers},
                timeout=aiohttp.ClientTimeout(total=self._webhook.timeout_ms / 1000),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        if self._resumes:
            self._settled |= await asyncio.to_thread(self.spool.take_settled)

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        keyed = {idempotency_key(out, self._value): out for out in outgoing}
        queues: dict[Endpoint, list[tuple[str, Outgoing]]] = defaultdict(list)
        for key, out in keyed.items():
            if key in self._settled:
                continue
            if endpoint := self._endpoint_of(out.destination):
                queues[endpoint].append((key, out))
            else:  # a new tenant's destination, which `check` could not know of
                await self._keep(out, "no entry in output.webhook.urls")
                self._settled.add(key)
        workers = []
        for endpoint, queue in queues.items():
            shared = iter(queue)
            workers += [self._drain(endpoint, shared) for _ in range(self._webhook.concurrency)]
        # One URL's failure does not cut the others short.
        self._busy_since = began = time.monotonic()
        outcomes = await asyncio.gather(*workers, return_exceptions=True)
        self._busy_since = None
        if failure := next(filter(None, outcomes), None):
            raise failure
        if posted := sum(map(len, queues.values())):
            fitting = int(posted * _BATCH_SECONDS / (time.monotonic() - began))
            least = self._webhook.concurrency * len(self._endpoints)
            self.batch_limit = max(least, min(fitting, 2 * self.batch_limit, _LARGEST_BATCH))
        self._settled.difference_update(keyed)
        if len(self._settled) > _SETTLED_KEPT:  # their batches have gone to another daemon
            self._settled.clear()

    def health(self) -> Health:
        is_slow = self._busy_since and time.monotonic() - self._busy_since > _SLOW_SECONDS
        return Health("blocked" if is_slow else "connected")

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        if self._resumes and self._settled:
            await asyncio.to_thread(self.spool.keep_settled, self._settled)

    async def _drain(self, endpoint: Endpoint, queue: Iterator[tuple[str, Outgoing]]) -> None:
        is_slack = self._webhook.format == "slack"
        for key, out in queue:
            body = slack_body(out) if is_slack else json_body(out, self._value)
            try:
                status = await endpoint.post(key, body)
            except TransientError as error:
                cause = f"cannot post to the webhook for {out.destination}: {error}"
                raise TransientError(cause) from None
            if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
                await self._keep(out, status)
            self._settled.add(key)

    async def _keep(self, out: Outgoing, status: int | str) -> None:
        envelope = out.envelope
        headers = [header for header in envelope.headers if header[0] != SOURCE_HEADER]
        headers.append((SOURCE_HEADER, source_of(out).encode()))
        value = message_bytes(out, self._value)
        path = await asyncio.to_thread(self.spool.keep, value, envelope.key, headers)
        self.on_spooled(path.name)
        self._spooled_metric.inc()
        source, webhook = envelope.source, out.destination
        log.warning("spooled", source=source, webhook=webhook, status=status, file=str(path))

    def _endpoint_of(self, destination: str) -> Endpoint | None:
        assert self._session is not None
        if (url := self._webhook.url_of(destination)) is None:
            return None
        if url not in self._endpoints:
            self._endpoints[url] = Endpoint(self._session, url, self._signing_key)
        return self._endpoints[url]


class SpoolSource(Source):
    """For a replay. It reads only what is there when it starts. What is refused again stays."""

    def __init__(self, sink: WebhookSink) -> None:
        self._spool = sink.spool
        self._waiting = self._spool.names()[::-1]
        self._refused: set[str] = set()
        self._damaged = 0
        sink.on_spooled = self._refused.add

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        if not self._waiting:
            return None
        name = self._waiting.pop()
        if (spooled := await asyncio.to_thread(self._spool.restore, name)) is None:
            self._damaged += 1
            return Batch([])
        source = (dict(spooled.headers).get(SOURCE_HEADER) or b"").decode(errors="replace")
        now_ms = time.time_ns() // 1_000_000
        return Batch([Envelope(spooled.value, source, now_ms, spooled.key, spooled.headers)], name)

    async def acknowledge(self, batch: Batch) -> None:
        if batch.receipt not in self._refused:
            await asyncio.to_thread(self._spool.remove, cast(str, batch.receipt))

    async def release(self, batch: Batch) -> None:
        self._waiting.append(cast(str, batch.receipt))

    def remarks(self) -> dict[str, int]:
        return {
            "were refused again, and stay in the spool": len(self._refused),
            "are damaged, and stay in the spool": self._damaged,
        }
