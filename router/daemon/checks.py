"""What a daemon needs of a configuration, beyond each key being valid."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from router.config.endpoints import PLACEHOLDER
from router.config.imap import imap_mistakes
from router.config.load import ConfigFile
from router.config.mistakes import Key, Mistake, suggestion
from router.config.rules import forced_topics, rule_mistakes
from router.config.settings import Settings
from router.errors import RouterError
from router.pipeline.route.conflicts import conflicts, directory_loops, is_consumed
from router.pipeline.route.names import TOPICS
from router.pipeline.route.table import RoutingTable


class Checked(NamedTuple):
    settings: Settings
    model_id: str
    topics: Sequence[str]
    destinations: list[str]


def check_routing(file: ConfigFile, settings: Settings | None = None) -> Checked:
    """Raises one RouterError with every mistake. A reload passes the settings it would run with."""
    settings = settings or file.settings
    mistakes = list(_endpoint_mistakes(settings))
    model_id, topics = "", tuple(settings.output.routes)
    try:
        model_id, topics = _model_summary(settings.model)
        mistakes += rule_mistakes(settings.rules, topics)
        topics = tuple(sorted({*topics, *forced_topics(settings.rules)}))
        mistakes += _unknown_topics(settings, topics)
    except RouterError as error:
        mistakes.append(Mistake(("model",), str(error)))
    # With no topic to go by, a stand-in still shows what is wrong with the template.
    table = RoutingTable(settings, topics or ["topic"])
    mistakes += [*conflicts(table, settings), *directory_loops(settings, table.destinations)]
    file.refuse(mistakes)
    return Checked(settings, model_id, topics, table.destinations)


def check_forwarding(file: ConfigFile) -> Checked:
    """For `router ingest`, whose one destination is a Kafka topic, or "" for the directory."""
    settings = file.settings
    output, destination = settings.output, ""
    mistakes = [*_endpoint_mistakes(settings), *directory_loops(settings, [""])]
    key = ("output", "topic")
    if output.imap is not None:
        mistakes.append(Mistake(("output", "imap"), "ingest writes to a directory or to Kafka"))
    elif output.is_kafka and {"topic", "band"} & set(PLACEHOLDER.findall(output.topic)):
        mistakes.append(Mistake(key, "ingest needs the name of one topic, such as inbox"))
    elif output.is_kafka:
        destination = RoutingTable(settings, ()).fill(output.topic)
        if not TOPICS.is_legal(destination):
            mistakes.append(Mistake(key, f"is not a legal name: {TOPICS.rules}"))
        if is_consumed(destination, settings):
            mistakes.append(Mistake(key, "is also an input, so messages would go round for ever"))
    file.refuse(mistakes)
    return Checked(settings, "", (), [destination])


def _model_summary(path: Path | None) -> tuple[str, tuple[str, ...]]:
    from router.model.store import load  # ingest has no use for NumPy

    if path is None:
        raise RouterError("is required: the file that `router train` wrote")
    model = load(path)
    return model.id, tuple(model.topics)


def _unknown_topics(settings: Settings, topics: Sequence[str]) -> Iterator[Mistake]:
    keys: list[Key] = [("topics", topic) for topic in settings.topics]
    keys += [("output", "routes", topic) for topic in settings.output.routes]
    for key in keys:
        if key[-1] not in topics:
            yield Mistake(key, f"the model has no such topic{suggestion(str(key[-1]), topics)}")


def _endpoint_mistakes(settings: Settings) -> Iterator[Mistake]:
    source, output = settings.input, settings.output
    if not source.given:
        yield Mistake(("input",), "needs one of topics, pattern, directory, feeds, imap or lmtp")
    mentions_kafka = source.is_kafka or "kafka" in settings.model_fields_set
    if not output.given and not mentions_kafka:
        yield Mistake(("output",), "needs one of topic, directory or imap")
    for key, given in ("input", source.given), ("output", output.given):
        if len(given) > 1:
            yield Mistake((key,), f"has {' and '.join(given)}; keep one")
    for index, topic in enumerate(source.topics):
        if not TOPICS.is_legal(topic):
            yield Mistake(("input", "topics", index), f"is not a legal name: {TOPICS.rules}")
    both_kafka = (source.is_kafka or not source.given) and output.is_kafka
    if settings.kafka.delivery == "exactly_once" and not both_kafka:
        yield Mistake(("kafka", "delivery"), "exactly_once needs Kafka as both input and output")
    yield from _unreadable_files(settings)
    yield from imap_mistakes(settings)
    if source.feeds is not None:
        from router.connectors.feeds.source import listed_addresses

        try:
            listed_addresses(source.feeds)
        except RouterError as error:
            yield Mistake(("input", "feeds"), str(error))
    if output.atom and output.directory is None:
        yield Mistake(("output", "atom"), "needs output.directory")
    if source.directory and (fault := _input_fault(source.directory)):
        yield Mistake(("input", "directory"), fault)
    if output.directory and (fault := _output_fault(output.directory)):
        yield Mistake(("output", "directory"), fault)


def _unreadable_files(section: BaseModel, key: Key = ()) -> Iterator[Mistake]:
    """Certificates and secrets, whose keys all end in _file."""
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from _unreadable_files(value, (*key, name))
        elif name.endswith("_file") and isinstance(value, Path) and not os.access(value, os.R_OK):
            yield Mistake((*key, name), f"cannot read {value}")


def _input_fault(folder: Path) -> str | None:
    try:
        os.scandir(folder).close()
    except OSError as error:
        return f"cannot read {folder}: {error.strerror}"
    return None


def _output_fault(folder: Path) -> str | None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):  # noqa: PTH112 - Path's raises where there is no permission
        return f"{nearest} is not a directory"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"cannot write in {nearest}"
