"""CSV and TSV, with or without a header."""

import re
from collections.abc import Iterator
from functools import partial

from router.pipeline.read.containers.rows import Row, read_grid
from router.training.datasets import field_names, labels
from router.training.datasets.columns import Columns, find_columns, known_names
from router.training.datasets.labels import Topics
from router.training.datasets.options import Options
from router.training.datasets.record import Record, Skipped

_WHOLE_MAIL = re.compile(r"(?:From .*\n)?(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*){2,}\n")


def records(
    text: str, name: str, options: Options, given: Topics | None
) -> Iterator[Record | Skipped]:
    """Without a column of topics, every row has the `given` ones."""
    grid = read_grid(text, name, partial(known_names, options=options))
    if not grid.rows:
        return
    columns = find_columns(grid, name, options, filed=given is not None)
    rows = []
    for row in grid.rows:
        if _repeats(columns.header, row):
            continue
        # Editors trim a tab from the end of a line, but nothing trims a comma.
        if len(row.cells) <= (columns.topic or 0) and grid.separator != "\t":
            yield Skipped("rows that end before the topic")
        else:
            rows.append(row)
    topics = [given or ()] * len(rows) if columns.topic is None else _topics(rows, columns)
    for row, its_topics in zip(rows, topics, strict=True):
        yield _record(row, columns, its_topics)


def _repeats(header: list[str] | None, row: Row) -> bool:
    """Tables that were joined keep the header of each."""
    return header is not None and header == [cell.strip().lstrip("\ufeff") for cell in row.cells]


def _topics(rows: list[Row], columns: Columns) -> list[Topics]:
    column = columns.topic or 0
    plural = columns.header is None or field_names.is_plural(columns.header[column])
    cells = [_cell(row, column) for row in rows]
    return labels.in_one_spelling(labels.topics_of(cells, plural=plural))


def _record(row: Row, columns: Columns, topics: Topics) -> Record:
    joined = {
        field: "\n".join(filter(None, (_cell(row, number) for number in numbers)))
        for field, numbers in columns.fields.items()
    }
    if not joined["title"] and _WHOLE_MAIL.match(joined["body"]):
        return Record(joined["body"].encode(errors="replace"), topics)
    return Record({field: value for field, value in joined.items() if value}, topics)


def _cell(row: Row, column: int) -> str:
    return row.cells[column].strip() if column < len(row.cells) else ""
