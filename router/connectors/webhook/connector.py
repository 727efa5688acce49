"""A webhook as a sink."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from router.config.mistakes import Mistake, suggestion
from router.config.patterns import topics_named
from router.connectors.base import Replay, Sink
from router.connectors.connector import Connector, OpenState
from router.connectors.webhook.settings import Settings
from router.pipeline.route.table import Addressing, Naming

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
