"""Polled feeds as a source."""

from collections.abc import Iterator, Sequence

from router.config.mistakes import Mistake
from router.connectors.base import Source
from router.connectors.connector import Connector, OpenState
from router.connectors.feeds.settings import Settings
from router.errors import RouterError


class FeedsConnector(Connector[Settings]):
    schema = Settings
    source_keys = ("feeds",)

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.feeds.source import FeedSource

        return FeedSource(self.settings, state(), once=once)

    def as_data(self, *, with_filed: bool) -> list[str]:
        feeds = self.settings.input.feeds
        assert feeds is not None
        return [*feeds.addresses, *([str(feeds.opml_file)] if feeds.opml_file else [])]

    def mistakes(self, destinations: Sequence[str]) -> Iterator[Mistake]:
        if self.settings.input.feeds is None:
            return
        from router.connectors.feeds.source import listed_addresses

        try:
            listed_addresses(self.settings.input.feeds)
        except RouterError as error:
            yield Mistake(("input", "feeds"), str(error))


CONNECTOR = FeedsConnector
