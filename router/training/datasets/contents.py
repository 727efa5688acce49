"""The records in one file, once its form and place are known."""

import json
from collections.abc import Iterable, Iterator

import msgspec

from router.errors import RouterError
from router.pipeline.read.containers import lines as fasttext
from router.pipeline.read.containers import record_files
from router.pipeline.read.containers.lines import text_of
from router.pipeline.read.containers.tables.table import Fields, read_tables
from router.pipeline.read.field_names import TOPIC, plain_name
from router.pipeline.read.json.parsing import Value
from router.pipeline.read.json.parsing import values as json_values
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_one
from router.training.datasets import mailbox, reuters
from router.training.datasets import rows as label_studio
from router.training.datasets.example import Note, Options, Record, Skipped
from router.training.datasets.layout import OTHER_SPLIT, Form, Placed
from router.training.datasets.rows import Rows, find_topics, listing, records

_WRAPPERS = ("data", "rows", "records", "examples", "items", "articles", "messages", "results")


def parse(text: str, name: str) -> list[Fields]:
    try:
        found = [_fields(value, name) for value in json_values(text)]
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise RouterError(f"{name}, line {error.lineno}: broken JSON: {cause}") from None
    return _unwrapped(found[0]) if len(found) == 1 else found


def _fields(value: Value, name: str) -> Fields:
    match value.parsed:
        case dict() as fields:
            return fields
        case str() as text:
            return {"body": text}
    raise RouterError(f'{name}, line {value.line}: is not an object, like {{"body": ...}}')


def _unwrapped(document: Fields) -> list[Fields]:
    """The records in `{"data": [...]}`."""
    if TOPIC.isdisjoint(map(plain_name, document)):
        for inner in map(document.get, _WRAPPERS):
            if inner and isinstance(inner, list) and all(isinstance(row, dict) for row in inner):
                return inner
    return [document]


Content = Record | Skipped | Note

_NO_TOPIC = Skipped("files outside the topics' folders")


def contents(placed: Placed, options: Options, reader: Reader) -> Iterable[Content]:
    file, topics = placed.file, placed.topics
    if placed.form == Form.MBOX:
        return mailbox.records(file, topics or (), placed.left_out)
    if placed.left_out:
        return [placed.left_out]
    match placed.form:
        case Form.SGML:
            return _stories(file.read(), options)
        case Form.FASTTEXT:
            lines = fasttext.labelled_lines(text_of(file.read(), file.name))
            return (Record(reader.read_record({"body": text}), own) for text, own in lines)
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
    record = mailbox.one_message(file, topics)
    if isinstance(record, Record) and isinstance(record.content, bytes):
        return [Record(_bytes(it), topics) for it in split_one(record.content, options.reading)]
    return [record]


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
        rows = parse(text_of(data, file.name), file.name)
    except RouterError:
        if placed.topics is None or file.suffix in (".jsonl", ".ndjson"):
            raise
        return [Record(data, placed.topics)]  # a message that merely starts like JSON
    return _objects(rows, placed, options, reader)


def _objects(
    objects: list[Fields], placed: Placed, options: Options, reader: Reader
) -> Iterator[Content]:
    given = placed.topics
    folder_decides = given == () or (placed.in_folder and len(objects) == 1)
    kept, questions = (objects, []) if folder_decides else label_studio.flattened(objects)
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
    for rows in (Rows.of(table) for table in tables if table.rows):
        try:
            columns = None if given == () else find_topics(rows, options, filed=given is not None)
            found += list(records(rows, columns or given or (), options, reader))
        except RouterError as error:
            errors.append(error)
    if errors and not (found or placed.stray):
        raise errors[0]
    return [*found, *(Skipped(f"[{error}]") for error in errors)]


def _bytes(item: bytes | str) -> bytes:
    return item.encode(errors="replace") if isinstance(item, str) else item
