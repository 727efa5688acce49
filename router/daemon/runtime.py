"""The part of a daemon that a reload replaces, and what it needs of a configuration."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel

from router.config.mistakes import Key, Mistake
from router.config.settings import Settings
from router.connectors.configuration import ConfigFile, misfits
from router.connectors.registry import SINK_KEYS, SOURCE_KEYS, Connectors, needs_one_of
from router.errors import RouterError
from router.model.fit import for_model
from router.pipeline.processor import BatchProcessor, TopicProcessor
from router.pipeline.route.table import conflicts

if TYPE_CHECKING:
    from router.corrections.file import CorrectionsFile
    from router.model.contents import StoredModel
    from router.pipeline.decider import Decider
    from router.pipeline.recent.recall import Recall


class Runtime(NamedTuple):
    settings: Settings
    processor: BatchProcessor
    decider: "Decider | None" = None  # `router ingest` has none
    recall: "Recall | None" = None  # the processor's, if it follows threads or marks repeats
    corrections: "CorrectionsFile | None" = None


def routing_runtime(settings: Settings, model: "StoredModel") -> Runtime:
    """Compiles the kernels, which can take seconds."""
    # Imported here, because ingest and check do without Numba and the readers.
    from router.corrections.file import CorrectionsFile
    from router.pipeline.decider import Decider
    from router.pipeline.read.split import split_many

    decider = Decider.ready(model, settings)
    settings = decider.settings
    table = Connectors(settings).routing_table(decider.topics)
    recall = None
    if settings.needs_memory:
        from router.pipeline.recent.recall import Recall

        recall = Recall(settings, decider.topics, model.characters, table.has_tenants)
    processor = TopicProcessor(partial(split_many, reading=settings.read), decider, table, recall)
    path = settings.learn.corrections
    corrections = CorrectionsFile(path, settings.read) if path else None
    return Runtime(settings, processor, decider, recall, corrections)


class Checked(NamedTuple):
    settings: Settings
    model: "StoredModel"
    topics: Sequence[str]
    destinations: list[str]
    warning: str  # if the model's URL gave none


def check_routing(file: ConfigFile, settings: Settings | None = None) -> Checked:
    """Raises one RouterError with every mistake. A reload passes the settings it would run with."""
    is_first_load, settings = settings is None, settings or file.settings
    topics = tuple(settings.output.routed_topics)
    try:
        model, warning = _load_model(settings, fetch=is_first_load and not file.mistakes)
        settings = for_model(settings, model)
        mistakes, topics = misfits(settings, model.topics), settings.all_topics(model.topics)
        table = Connectors(settings).routing_table(topics)
    except RouterError as error:
        # With no topic to go by, a stand-in still shows what is wrong with the template.
        table = Connectors(settings).routing_table(topics or ["topic"])
        mistakes = [Mistake(("model",), str(error)), *conflicts(table, settings)]
    file.refuse([*connector_mistakes(settings, table.destinations), *mistakes])
    return Checked(settings, model, topics, table.destinations, warning)


def check_learning(settings: Settings, model: "StoredModel") -> None:
    if settings.learn.automatic and not settings.model_url and model.sources is None:
        raise RouterError(
            f"learn.automatic: {settings.model} does not record what it was trained on;"
            " `router train` writes a model that does"
        )


def check_forwarding(file: ConfigFile) -> str:
    """For `router ingest`. Returns its one destination."""
    destination = Connectors(file.settings).sink.forwarding_destination()
    if isinstance(destination, Mistake):
        file.refuse([*connector_mistakes(file.settings, []), destination])
    assert isinstance(destination, str)
    file.refuse(connector_mistakes(file.settings, [destination]))
    return destination


def _load_model(settings: Settings, *, fetch: bool) -> tuple["StoredModel", str]:
    # Ingest has no use for NumPy.
    from router.daemon.fetching import fetch_or_keep
    from router.model.store import load

    warning = fetch_or_keep(settings) if fetch else ""
    if (path := settings.model) is None:
        raise RouterError("is required: the file that `router train` wrote")
    return load(path), warning


def connector_mistakes(settings: Settings, destinations: Sequence[str]) -> Iterator[Mistake]:
    connectors = Connectors(settings)
    sink = connectors.sink
    for key, written in ("input", connectors.source_keys), ("output", connectors.sink_keys):
        if len(written) > 1:
            yield Mistake((key,), f"has {' and '.join(written)}; keep one")
    # Kafka's default topics are the output only where the file speaks of Kafka.
    if not (connectors.sink_keys or sink.is_source or "kafka" in settings.model_fields_set):
        yield Mistake(("output",), needs_one_of(SINK_KEYS))
    if not connectors.source_keys:
        yield Mistake(("input",), needs_one_of(SOURCE_KEYS))
    elif sink.is_dry_run and connectors.source.uses_up_messages:
        complaint = f"must be false with input.{connectors.source_keys[0]}"
        flag = "output", sink.sink_keys[0], "dry_run"
        yield Mistake(flag, f"{complaint}, whose messages a dry run would use up")
    yield from _unreadable_files(settings)
    for connector in connectors.all:
        yield from connector.mistakes(destinations)


def _unreadable_files(section: BaseModel, key: Key = ()) -> Iterator[Mistake]:
    """Certificates and secrets, whose keys all end in _file."""
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from _unreadable_files(value, (*key, name))
        elif name.endswith("_file") and isinstance(value, Path) and not os.access(value, os.R_OK):
            yield Mistake((*key, name), f"cannot read {value}")
