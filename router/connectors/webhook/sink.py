"""One POST for each message and destination."""

import asyncio
import ssl
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from http import HTTPStatus

import aiohttp
import structlog
from prometheus_client import Counter

from router.connectors.base import Health
from router.connectors.webhook import requests
from router.connectors.webhook.endpoint import Endpoint
from router.connectors.webhook.settings import Settings, signing_key
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Outgoing
from router.storage.spool import Spool

log = structlog.get_logger()

SOURCE_HEADER = "router.source"  # in the spool, where a message first came from
_SETTLED_KEPT = 200_000  # more than the largest batch sends
_SLOW_SECONDS = 60.0
_SPOOLED = Counter(
    "router_webhook_spooled", "Messages that a webhook refused, now in the spool", ["group"]
)


class WebhookSink:
    def __init__(self, settings: Settings) -> None:
        assert settings.output.webhook is not None
        self._webhook, self._value = settings.output.webhook, settings.output.value
        self._signing_key = signing_key(self._webhook.secret) if self._webhook.secret else None
        self._spooled_metric = _SPOOLED.labels(settings.kafka.group_id)
        self._session: aiohttp.ClientSession | None = None
        self._endpoints: dict[str, Endpoint] = {}
        # A batch that fails comes again, and this spares the receivers what they already have.
        self._settled: set[str] = set()
        self._busy_since: float | None = None
        self.spool = Spool(settings.spool_folder)
        self.on_spooled: Callable[[str], None] = lambda name: None  # for a replay

    async def prepare(self, destinations: Collection[str]) -> None:
        self._session = self._session or self._open_session()

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        keyed = {requests.idempotency_key(out, self._value): out for out in outgoing}
        queues: dict[Endpoint, list[tuple[str, Outgoing]]] = defaultdict(list)
        for key, out in keyed.items():
            if key in self._settled:
                continue
            if endpoint := self._endpoint_of(out.destination):
                queues[endpoint].append((key, out))
            else:  # a new tenant's, which no check could foresee
                await self._keep(out, "no entry in output.webhook.urls")
                self._settled.add(key)
        workers = []
        for endpoint, queue in queues.items():
            shared = iter(queue)
            workers += [self._drain(endpoint, shared) for _ in range(self._webhook.concurrency)]
        # One URL's failure does not cut the others short.
        self._busy_since = time.monotonic()
        outcomes = await asyncio.gather(*workers, return_exceptions=True)
        self._busy_since = None
        if failure := next(filter(None, outcomes), None):
            raise failure
        self._settled.difference_update(keyed)
        if len(self._settled) > _SETTLED_KEPT:  # their batches have gone to another daemon
            self._settled.clear()

    def health(self) -> Health:
        is_slow = self._busy_since and time.monotonic() - self._busy_since > _SLOW_SECONDS
        return Health("blocked" if is_slow else "connected")

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _drain(self, endpoint: Endpoint, queue: Iterator[tuple[str, Outgoing]]) -> None:
        for key, out in queue:
            await self._settle(endpoint, out, key)
            self._settled.add(key)

    async def _settle(self, endpoint: Endpoint, out: Outgoing, key: str) -> None:
        is_slack = self._webhook.format == "slack"
        body = requests.slack_body(out) if is_slack else requests.json_body(out, self._value)
        try:
            status = await endpoint.post(key, body)
        except TransientError as error:
            raise TransientError(
                f"cannot post to the webhook for {out.destination}: {error}"
            ) from None
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            await self._keep(out, status)

    async def _keep(self, out: Outgoing, status: int | str) -> None:
        envelope = out.envelope
        headers = [header for header in envelope.headers if header[0] != SOURCE_HEADER]
        headers.append((SOURCE_HEADER, requests.source_of(out).encode()))
        value = requests.message_bytes(out, self._value)
        path = await asyncio.to_thread(self.spool.keep, value, envelope.key, headers)
        self.on_spooled(path.name)
        self._spooled_metric.inc()
        log.warning(
            "spooled",
            source=envelope.source,
            webhook=out.destination,
            status=status,
            file=str(path),
        )

    def _endpoint_of(self, destination: str) -> Endpoint | None:
        assert self._session is not None
        if (url := self._webhook.url_of(destination)) is None:
            return None
        if url not in self._endpoints:
            self._endpoints[url] = Endpoint(self._session, url, self._signing_key)
        return self._endpoints[url]

    def _open_session(self) -> aiohttp.ClientSession:
        webhook = self._webhook
        try:
            context = ssl.create_default_context(cafile=webhook.ca_file)
        except OSError:
            raise RouterError(
                f"output.webhook.ca_file: {webhook.ca_file} holds no certificate"
            ) from None
        headers = {name: value.get_secret_value() for name, value in webhook.headers.items()}
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=context, limit=0),
            headers={"User-Agent": "skim-router", **headers},
            timeout=aiohttp.ClientTimeout(total=webhook.timeout_ms / 1000),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
