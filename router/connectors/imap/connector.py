"""A mailbox as a source, and its folders as a sink."""

from collections.abc import Iterable, Sequence

from router.config.mistakes import Mistake
from router.connectors.base import Sink, Source
from router.connectors.connector import Connector, OpenState
from router.connectors.imap.settings import Settings, addressing, imap_mistakes, is_dry_run
from router.pipeline.route.names import Addressing


class ImapConnector(Connector[Settings]):
    schema = Settings
    source_keys = sink_keys = ("imap",)

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.imap.source import ImapSource

        return ImapSource(self.settings, state(), once=once)

    def open_sink(self, state: OpenState) -> Sink:
        from router.connectors.imap.sink import ImapSink

        return ImapSink(self.settings, state())

    @property
    def addressing(self) -> Addressing:
        return addressing(self.settings)

    @property
    def is_dry_run(self) -> bool:
        return is_dry_run(self.settings)

    def mistakes(self, destinations: Sequence[str]) -> Iterable[Mistake]:
        return imap_mistakes(self.settings)

    def probe(self, destinations: Sequence[str]) -> Iterable[str]:
        from router.connectors.imap.probe import probe

        return probe(self.settings, destinations)


CONNECTOR = ImapConnector
