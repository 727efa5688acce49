"""Which source and which sink a configuration asks for."""

from collections.abc import Callable

from router.config.settings import Settings
from router.directory.sink import DirectorySink
from router.directory.source import DirectorySource
from router.errors import RouterError
from router.stream.protocols import Sink, Source
from router.stream.state import State


def open_endpoints(
    settings: Settings, state: Callable[[], State], *, once: bool
) -> tuple[Source, Sink]:
    """`state` opens the file when first called: daemons that need none can share a config."""
    source = sink = None
    if settings.input.is_kafka or settings.output.is_kafka:
        from router.kafka.endpoints import open_kafka

        source, sink = open_kafka(
            settings, once=once, as_source=settings.input.is_kafka, as_sink=settings.output.is_kafka
        )
    return source or _source(settings, state, once), sink or _sink(settings, state)


def _source(settings: Settings, state: Callable[[], State], once: bool) -> Source:
    if settings.input.directory is not None:
        return DirectorySource(settings, state(), once=once)
    raise RouterError(f"input.{settings.input.given[0]} is not supported")


def _sink(settings: Settings, state: Callable[[], State]) -> Sink:
    if settings.output.directory is not None:
        return DirectorySink(settings.output.directory)
    raise RouterError(f"output.{settings.output.given[0]} is not supported")
