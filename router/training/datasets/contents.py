"""The records in one file, once its form and place are known."""

from collections.abc import Iterable, Iterator

from router.errors import RouterError
from router.pipeline.read.containers.lines import text_of
from router.pipeline.read.split import split
from router.training.datasets import fasttext, json_records, mailbox, reuters, table
from router.training.datasets.forms import Form
from router.training.datasets.layout import OTHER_SPLIT, Placed
from router.training.datasets.options import Options
from router.training.datasets.record import Record, Skipped

_NO_TOPIC = Skipped("files outside the topics' folders")


def contents(placed: Placed, options: Options) -> Iterable[Record | Skipped]:
    file, topics = placed.file, placed.topics
    if placed.form == Form.MBOX:
        return mailbox.records(file, topics or (), placed.left_out)
    if placed.left_out:
        return [placed.left_out]
    match placed.form:
        case Form.SGML:
            return _stories(file.read(), options)
        case Form.FASTTEXT:
            return fasttext.records(text_of(file.read()))
        case Form.JSON_OBJECT | Form.JSON_RECORDS:
            return _json(placed, options)
        case Form.TABLE | Form.TAB_LINES:
            return _table(placed, options)
    if topics is None:
        # A file that the user named must be data, and only a table has no signature.
        return [_NO_TOPIC] if placed.stray else _table(placed, options)
    record = mailbox.one_message(file, topics)
    if isinstance(record, Record) and isinstance(record.content, bytes):
        return [Record(_bytes(item), topics) for item in split(record.content)]
    return [record]


def _stories(data: bytes, options: Options) -> Iterator[Record | Skipped]:
    stories = list(reuters.parse(data))
    train, test = reuters.modapte(stories)
    chosen = {"train": train, "test": test, "all": train + test}[options.split]
    yield from (Record(story.message, story.topics) for story in chosen)
    yield from [Skipped(f"stories {OTHER_SPLIT}")] * (len(train) + len(test) - len(chosen))
    yield from [Skipped("stories outside ModApte")] * (len(stories) - len(train) - len(test))


def _json(placed: Placed, options: Options) -> Iterable[Record | Skipped]:
    file, topics, data = placed.file, placed.topics, placed.file.read()
    try:
        rows = json_records.parse(text_of(data), file.name)
    except RouterError:
        if topics is None or file.suffix in (".jsonl", ".ndjson"):
            raise
        return [Record(data, topics)]  # a message that merely starts like JSON
    folder_decides = topics == () or (placed.in_folder and len(rows) == 1)
    filed = topics is not None or placed.stray
    key = None if folder_decides else json_records.topic_key(rows, file.name, options, filed=filed)
    if rows and key is None and topics is None:
        if placed.stray:
            return [_NO_TOPIC]
        raise json_records.no_topics(rows, file.name)
    return json_records.records(rows, file.name, options, key, topics or ()) if rows else []


def _table(placed: Placed, options: Options) -> Iterable[Record | Skipped]:
    try:
        text = text_of(placed.file.read())
        return list(table.records(text, placed.file.name, options, placed.topics))
    except RouterError as error:
        if not placed.stray:
            raise
        return [Skipped(f"[{error}]")]


def _bytes(item: bytes | str) -> bytes:
    return item.encode(errors="replace") if isinstance(item, str) else item
