"""Rows to messages with their topics, and a note of the columns that these came from."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from router.errors import RouterError
from router.message import Message, Refusal
from router.pipeline.read.containers.tables.table import Fields, cell_text
from router.pipeline.read.field_names import METADATA, TITLE, plain_name
from router.pipeline.read.reader import Reader
from router.training.datasets import labels, topic_columns
from router.training.datasets.labels import Topics
from router.training.datasets.options import Options
from router.training.datasets.record import Note, Record, Skipped
from router.training.datasets.rows import Rows, cell_at, listing, without
from router.training.datasets.topic_columns import TopicColumns

_PROBED_ROWS = 3  # of each column, to learn whether it is read
_PROBED_COLUMNS = 300
_COMPARED_ROWS = 50

Read = Callable[[Fields], Message | Refusal]


def find_topics(rows: Rows, options: Options, *, filed: bool) -> TopicColumns | None:
    """Where a folder has `filed` the rows under a topic, only a sure column overrules it."""
    wanted = options.topic_column
    if wanted is None:
        text = [rows.column(name) for name in options.text_columns]
        return topic_columns.found(rows, text, only_sure=filed)
    if filed and not rows.table and not rows.has(wanted):
        return None
    return topic_columns.chosen(rows, wanted)


def records(
    rows: Rows, topics: TopicColumns | Topics, options: Options, reader: Reader
) -> Iterator[Record | Skipped | Note]:
    """`topics` are either the columns that hold each row's, or those of every row."""
    hidden = topics.names if isinstance(topics, TopicColumns) else []
    text = [rows.column(name) for name in options.text_columns]
    if set(text) & set(hidden):
        raise RouterError(f"{rows.where}: one column cannot hold both the text and the topics")
    read = partial(_read, rows, reader, hidden, text)
    kept = rows.rows
    if isinstance(topics, TopicColumns):
        if not (text or options.reading.body):
            _refuse_unclear_text(rows, hidden)
        if rows.table:
            kept = [row for row in rows.rows if not row.keys().isdisjoint(hidden)]
            yield from [Skipped("rows that end before the topic")] * (len(rows.rows) - len(kept))
        found = _topics(rows, kept, topics)
    else:
        found = [topics] * len(kept)
    if hidden or rows.table:
        yield from _notes(rows, hidden, text or _columns_read(rows, hidden, read), read, reader)
    yield from map(Record, map(read, kept), found)


def _topics(rows: Rows, kept: list[Fields], columns: TopicColumns) -> list[Topics]:
    cells = {name: [cell_at(row, name) for row in kept] for name in columns.names}
    if columns.are_flags:
        return labels.flagged(cells)
    has_names = not rows.table or rows.table.has_header
    try:
        found = [
            labels.topics_of(column, plural=labels.is_plural(name) or not has_names)
            for name, column in cells.items()
        ]
    except labels.UnevenVectors as error:
        raise RouterError(f"{rows.where}: {error}") from None
    joined = [tuple(dict.fromkeys(sum(each, ()))) for each in zip(*found, strict=True)]
    return labels.in_one_spelling(joined) if rows.table else joined


def _read(
    rows: Rows, reader: Reader, hidden: list[str], text: list[str], row: Fields
) -> Message | Refusal:
    row = without(row, hidden)
    if not text:
        return reader.read_record(rows.record(row))
    titles = [cell_at(row, name) for name in text if plain_name(name) in TITLE]
    bodies = [cell_at(row, name) for name in text if plain_name(name) not in TITLE]
    metadata = {name: cell for name, cell in row.items() if plain_name(name) in METADATA}
    return reader.read_record(metadata | {"title": cell_text(titles), "message": cell_text(bodies)})


def _refuse_unclear_text(rows: Rows, hidden: list[str]) -> None:
    if not (table := rows.table) or set(table.named_text).difference(hidden):
        return
    others = [name for name, cells in rows.columns.items() if cells and name not in hidden]
    if not others:
        raise RouterError(f"{rows.where}: has topics, but no column of text")
    text = set(table.unnamed_text).difference(hidden)
    if not text or (len(text) > 1 and table.has_header):
        raise rows.undecided("text", "--text-column", others)


def _columns_read(rows: Rows, hidden: list[str], read: Read) -> list[str]:
    """Only the reader knows where it finds text, so it is asked again with each cell changed."""

    def changed(row: Fields, name: str) -> Fields:
        return row | {name: f"q{row[name]}" if isinstance(row[name], str) else None}

    def is_read(name: str) -> bool:
        probed = islice((row for row in rows.rows if row.get(name)), _PROBED_ROWS)
        return any(_text(read(row)) != _text(read(changed(row, name))) for row in probed)

    names = [name for name, cells in rows.columns.items() if cells and name not in hidden]
    return list(filter(is_read, names[:_PROBED_COLUMNS]))


def _notes(
    rows: Rows, hidden: list[str], text: list[str], read: Read, reader: Reader
) -> Iterator[Note]:
    note = f"text from {listing(text)}"
    if hidden:
        note += f"; topics from {listing(hidden)}"
        if others := [it for it in topic_columns.candidates(rows) if it not in (*hidden, *text)]:
            note += f"; --topic-column could also be {listing(others)}"
    yield Note(note)
    compared = rows.rows[:_COMPARED_ROWS]
    if any(_text(read(row)) != _text(reader.read_record(rows.record(row))) for row in compared):
        yield Note(
            "such a record would be routed on other words than it is trained on; "
            "name its text in the configuration, with read.title and read.body"
        )


def _text(message: Message | Refusal) -> list[str]:
    return f"{message.title} {message.body}".split() if isinstance(message, Message) else []
