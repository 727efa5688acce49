"""DATA arguments of every kind, as examples. Files are read here, servers by their own modules."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import msgspec

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.errors import RouterError, TransientError
from router.pipeline.read.containers import record_files
from router.pipeline.read.containers.files import JSON_LINES, naming_damage
from router.pipeline.read.containers.tables import Fields, read_tables
from router.pipeline.read.field_names import TOPIC, plain_name
from router.pipeline.read.json.parsing import values as json_values
from router.pipeline.read.labels import labelled_lines
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_one
from router.storage.text import text_of
from router.terminal import say
from router.training.datasets import layout, reuters
from router.training.datasets.example import Content, Dataset, Example, Options, Record, Skipped
from router.training.datasets.layout import DELETED, OTHER_SPLIT, Form, Placed, placed_in
from router.training.datasets.remote import is_kafka, is_mailbox, is_remote
from router.training.datasets.rows import Rows, find_topics, flattened, listing, records

_FEWEST_SAMPLED, _MOST_SAMPLED = 10, 5000
_WRAPPERS = ("data", "rows", "records", "examples", "items", "articles", "messages", "results")
_NO_TOPIC = Skipped("files outside the topics' folders")


def gather(data: Sequence[str], none: Sequence[str], options: Options) -> Dataset:
    """The messages of `none` get no topic. Files are loaded together, so that copies merge."""
    remote = [name for name in (*data, *none) if is_remote(name)]
    files, none_files = ([name for name in names if name not in remote] for names in (data, none))
    dataset = load(files, options, none=none_files)
    for name in remote:
        fetched = _fetch(name, none, options)
        found = fetched.examples
        dataset.examples += [replace(it, topics=()) for it in found] if name in none else found
        dataset.passed_over += fetched.passed_over
        dataset.notes |= fetched.notes
    return dataset


def labelled(data: Sequence[str], none: Sequence[str], options: Options) -> list[Example]:
    """Says on standard error what was found."""
    dataset = gather(data, none, options)
    say(*dataset.remarks(), dataset.summary())
    return dataset.examples


def unlabelled(data: Sequence[str], options: Options) -> list[Example]:
    """The messages in any form of data. Their labels are neither kept nor read as text."""
    dataset = gather((), data, options)
    if not dataset.examples:
        raise RouterError(f"found no messages: {dataset.summary(labelled=False)}")
    say(*dataset.remarks(), dataset.summary(labelled=False))
    return dataset.examples


def _fetch(name: str, none: Sequence[str], options: Options) -> Dataset:
    if is_mailbox(name):
        from router.training.datasets.imap import load_imap

        return load_imap(name, options.settings, list(filter(is_mailbox, none)), options.newest)
    if is_kafka(name):
        from router.training.datasets.kafka import load_kafka

        return load_kafka(name, options, labelled=name not in none)
    from router.training.datasets.feed_examples import load_feeds

    return load_feeds(name, options.settings.read, labelled=name not in none)


def sample_input(settings: Settings, filed: Sequence[Example] = ()) -> list[Example]:
    """A sample of the configured input, as the pool. Nothing there is consumed or changed.

    Says on standard error what it found. An input that is out of reach gives nothing.
    `filed` are examples from a mailbox's folders. They came by the Inbox, so they are part of it.
    """
    connectors = Connectors(settings)
    if not connectors.source_keys:
        return []
    key, found, faults = f"input.{connectors.source_keys[0]}", [], []
    names = connectors.source.as_data(with_filed=not filed)
    for name in names:
        try:
            found += gather((), [name], Options(settings, newest=_MOST_SAMPLED)).examples
        except (RouterError, TransientError, OSError) as error:
            faults.append(str(error).partition("\n")[0])
    if len(found) < _FEWEST_SAMPLED:
        cause = faults[0] if faults else f"it holds only {len(found)} messages"
        say(f"going on without a sample of {key}: {cause}")
        return []
    say(*(f"left out of the sample: {fault}" for fault in faults))
    kept = sorted(Random(0).sample(range(len(found)), min(len(found), _MOST_SAMPLED)))
    say(f"sampled {len(kept):,} messages from {key}, and changed nothing there")
    return [found[at] for at in kept] + [replace(it, topics=()) for it in filed if it.topics]


def load(
    paths: Sequence[str | Path], options: Options | None = None, *, none: Sequence[str | Path] = ()
) -> Dataset:
    """The examples in `paths`, then those in `none`, which belong to no topic."""
    options, dataset = options or Options(), Dataset()
    reader, none_paths = Reader(options.settings.read), [Path(path).resolve() for path in none]

    for labelled, given, left_out in (True, paths, none_paths), (False, none, []):
        for placed in placed_in(given, options.split if labelled else None, left_out):
            if isinstance(placed, Skipped):
                dataset.passed_over[placed.reason] += 1
                continue
            name, form = placed.file.name, placed.form
            source = str(Path(name).parent) if form in (Form.MESSAGE, Form.JSON_OBJECT) else name
            with naming_damage(placed.file):
                found = _contents(placed, options, reader)
                for message, topics in dataset.usable(found, name, needs_text=form != Form.SGML):
                    dataset.add(message, topics if labelled else (), source)
    if paths and not dataset.examples:
        raise dataset.refusal(f"{', '.join(map(str, paths))}: found no labelled messages")
    return dataset.dated()


def _contents(placed: Placed, options: Options, reader: Reader) -> Iterable[Content]:
    """The records in one file, once its form and place are known."""
    file, topics = placed.file, placed.topics
    if placed.form == Form.MBOX:
        return layout.mails_in(file, topics or (), placed.left_out, reader)
    if placed.left_out:
        return [placed.left_out]
    match placed.form:
        case Form.SGML:
            return _stories(file.read(), options)
        case Form.FASTTEXT:
            labelled = labelled_lines(text_of(file.read(), file.name))
            return (Record(reader.read_record({"body": text}), own) for text, own in labelled)
        case Form.JSON_OBJECT | Form.JSON_RECORDS:
            return _json(placed, options, reader)
        case Form.RECORD_FILE:
            values = map(msgspec.json.decode, record_files.records(file.read(), file.name))
            rows = [it if isinstance(it, dict) else {"body": it} for it in values]
            return _objects(rows, placed, options, reader)
        case Form.TABLE | Form.TAB_LINES:
            return _tables(placed, options, reader)
    if topics is None:
        # The user named this file, so it is data. Only a table can be hard to recognise.
        return [_NO_TOPIC] if placed.stray else _tables(placed, options, reader)
    if (message := layout.one_message(file)) is None:
        return [DELETED]
    return [Record(reader.read(it), topics) for it in split_one(message, options.settings.read)]


def _stories(data: bytes, options: Options) -> Iterator[Record | Skipped]:
    stories = list(reuters.parse(data))
    train, test = reuters.modapte(stories)
    chosen = {"train": train, "test": test, "all": train + test}[options.split]
    yield from (Record(story.message, story.topics) for story in chosen)
    yield from [Skipped(f"stories {OTHER_SPLIT}")] * (len(train) + len(test) - len(chosen))
    yield from [Skipped("stories outside ModApte")] * (len(stories) - len(train) - len(test))


def _json(placed: Placed, options: Options, reader: Reader) -> Iterable[Content]:
    file, data = placed.file, placed.file.read()
    try:
        rows = list(_json_records(text_of(data, file.name), file.name))
    except RouterError:
        if placed.topics is None or file.suffix in JSON_LINES:
            raise
        return [Record(reader.read(data), placed.topics)]  # a message that merely starts like JSON
    return _objects(_unwrapped(rows[0]) if len(rows) == 1 else rows, placed, options, reader)


def _json_records(text: str, name: str) -> Iterator[Fields]:
    try:
        for line, _, value in json_values(text):
            if not isinstance(value, dict | str):
                raise RouterError(f'{name}, line {line}: is not an object, like {{"body": ...}}')
            yield value if isinstance(value, dict) else {"body": value}
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise RouterError(f"{name}, line {error.lineno}: broken JSON: {cause}") from None


def _unwrapped(document: Fields) -> list[Fields]:
    """The records in `{"data": [...]}`."""
    if TOPIC.isdisjoint(map(plain_name, document)):
        for inner in map(document.get, _WRAPPERS):
            if inner and isinstance(inner, list) and all(isinstance(row, dict) for row in inner):
                return inner
    return [document]


def _objects(
    objects: list[Fields], placed: Placed, options: Options, reader: Reader
) -> Iterator[Content]:
    given = placed.topics
    folder_decides = given == () or (placed.in_folder and len(objects) == 1)
    kept, questions = (objects, []) if folder_decides else flattened(objects)
    yield from [Skipped("tasks that are not annotated")] * (len(objects) - len(kept))
    if not kept:
        return
    rows = Rows(placed.file.name, kept, questions=questions)
    filed = given is not None or placed.stray
    topics = (None if folder_decides else find_topics(rows, options, filed=filed)) or given
    if topics is not None:
        yield from records(rows, topics, options, reader)
    elif placed.stray:
        yield _NO_TOPIC
    else:
        raise RouterError(
            f'{rows.where}: no record has "topics"; name the key with --topic-column '
            f"(there are {listing(list(rows.columns))})"
        )


def _tables(placed: Placed, options: Options, reader: Reader) -> list[Content]:
    """A table that cannot be used is passed over if it is one of several sheets, or a stray."""
    given = placed.topics
    wanted = [*options.text_columns, *(options.topic_column or "").split(",")]
    found: list[Content] = []
    errors = []
    try:
        tables = read_tables(placed.file.read(), placed.file.name, list(filter(None, wanted)))
    except RouterError as error:
        tables, errors = [], [error]
    for rows in (Rows(table.where, table.rows, table) for table in tables if table.rows):
        try:
            columns = None if given == () else find_topics(rows, options, filed=given is not None)
            found += list(records(rows, columns or given or (), options, reader))
        except RouterError as error:
            errors.append(error)
    if errors and not (found or placed.stray):
        raise errors[0]
    return [*found, *(Skipped(f"[{error}]") for error in errors)]
