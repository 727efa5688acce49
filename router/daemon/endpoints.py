"""Which source and which sink a configuration asks for."""

from collections.abc import Callable
from functools import cache

from router.config.imap import is_dry_run
from router.config.settings import Settings
from router.connectors.base import Sink, Source
from router.connectors.directory.sink import DirectorySink
from router.connectors.directory.source import DirectorySource
from router.storage.state import State


def open_endpoints(
    settings: Settings, state: Callable[[], State], *, once: bool
) -> tuple[Source, Sink]:
    """`state` opens the file when first called: daemons that need none can share a config."""
    if is_dry_run(settings) and settings.input.imap is None:
        state = cache(lambda: State(None))  # a trial must record no progress
    source = sink = None
    if settings.input.is_kafka or settings.output.is_kafka:
        from router.connectors.kafka.endpoints import open_kafka

        source, sink = open_kafka(
            settings, once=once, as_source=settings.input.is_kafka, as_sink=settings.output.is_kafka
        )
    return source or _source(settings, state, once), sink or _sink(settings, state)


def _source(settings: Settings, state: Callable[[], State], once: bool) -> Source:
    if settings.input.directory is not None:
        return DirectorySource(settings, state(), once=once)
    # Imported here, so that a daemon loads the libraries of its own source only.
    if settings.input.feeds is not None:
        from router.connectors.feeds.source import FeedSource

        return FeedSource(settings, state(), once=once)
    if settings.input.imap is not None:
        from router.connectors.imap.source import ImapSource

        return ImapSource(settings, state(), once=once)
    from router.connectors.lmtp.source import LmtpSource

    return LmtpSource(settings, once=once)


def _sink(settings: Settings, state: Callable[[], State]) -> Sink:
    if settings.output.directory is None:
        from router.connectors.imap.sink import ImapSink

        return ImapSink(settings, state())
    sink = DirectorySink(settings.output.directory)
    if settings.output.atom:
        from router.connectors.directory.atom import AtomSink

        return AtomSink(sink, settings, state())
    return sink
