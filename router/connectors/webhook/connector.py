"""A webhook as a sink: where to post messages, and how to sign them."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from router.config import endpoints, settings
from router.config.mistakes import Mistake, suggestion
from router.config.patterns import matching, topics_named
from router.config.section import Section
from router.config.security import HttpHeaders
from router.connectors.base import Replay, Sink
from router.connectors.connector import Connector, OpenState
from router.pipeline.route.table import Addressing, Naming

_ENCODED_SECRET = "whsec_"


def signing_key(secret: SecretStr) -> bytes:
    """Standard Webhooks spells a key in base64, after whsec_. Any other text is the key itself."""
    text = secret.get_secret_value()
    if not text.startswith(_ENCODED_SECRET):
        return text.encode()
    return b64decode(text.removeprefix(_ENCODED_SECRET) + "==")


def _secret(secret: SecretStr) -> SecretStr:
    try:
        if not signing_key(secret):
            raise ValueError("needs a value")
    except binascii.Error:
        raise ValueError(f"starts with {_ENCODED_SECRET}, so the rest must be base64") from None
    return secret


def _url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or re.search(r"\s", text):
        raise ValueError("must be an address such as https://example.org/hook")
    return SecretStr(text)


Url = Annotated[SecretStr, AfterValidator(_url)]  # Slack's, for one, is itself the secret


class Webhook(Section):
    url: Url | None = None
    urls: dict[str, Url] = Field(default_factory=dict)  # by destination or pattern
    secret: Annotated[SecretStr, AfterValidator(_secret)] | None = None
    format: Literal["json", "slack"] = "json"
    headers: HttpHeaders = Field(default_factory=dict)
    ca_file: Path | None = None  # the system's authorities when absent
    timeout_ms: Annotated[int, Field(ge=100, le=120_000)] = 15_000
    concurrency: Annotated[int, Field(ge=1, le=64)] = 1  # for each URL; above 1, order is lost

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.url or self.urls):
            raise ValueError("needs url or urls")
        return self

    def url_of(self, destination: str) -> str | None:
        url = next((self.urls[key] for key in matching(self.urls, destination)), self.url)
        return url.get_secret_value() if url else None


class Output(endpoints.Output):
    webhook: Webhook | None = None


class Settings(settings.Settings):
    output: Output = Field(default_factory=Output)


_NAMES = Naming(
    is_legal=lambda name: "://" not in name,
    rules="give the destination a name here, and its address under output.webhook.urls",
)


class WebhookConnector(Connector[Settings]):
    schema = Settings
    sink_keys = ("webhook",)
    fixed_output_keys = ("value",)
    addressing = Addressing("webhook", _NAMES, shows_messages=True)

    def open_sink(self, state: OpenState) -> Sink:
        from router.connectors.webhook.sink import WebhookSink

        return WebhookSink(self.settings, resumes=True)

    def open_replay(self, name: str, *, unrouted: bool) -> AbstractAsyncContextManager[Replay]:
        from router.connectors.webhook.sink import SpoolSource, WebhookSink

        if unrouted:
            return super().open_replay(name, unrouted=unrouted)
        source = SpoolSource(sink := WebhookSink(self.settings))
        return nullcontext(Replay(str(sink.spool.folder), source, sink, source.remarks))

    def mistakes(self, destinations: Sequence[str]) -> Iterator[Mistake]:
        if (webhook := self.settings.output.webhook) is None or not destinations:
            return
        key = "output", "webhook"
        if homeless := [name for name in destinations if webhook.url_of(name) is None]:
            yield Mistake(key, f"needs url, or an entry in urls for {', '.join(homeless[:5])}")
        for name in webhook.urls:
            if not topics_named([name], destinations):
                complaint = f"there is no such destination{suggestion(name, destinations)}"
                yield Mistake((*key, "urls", name), complaint)


CONNECTOR = WebhookConnector
