"""CSV or TSV text to rows of cells, whatever its separator and quoting."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from router.errors import RouterError
from router.pipeline.read.containers.tables.grid import (
    SAMPLE_ROWS,
    TITLE_ROWS,
    Grid,
    Row,
    are_labels,
    filled,
    known_names,
    named_header,
    names_text,
)

_SEPARATORS = "\t;,|"  # the least likely in prose first
_NO_SEPARATOR = "\0"
_DECLARED = re.compile(r'\s*"?sep=(.)"?[;,\t]*\n', re.IGNORECASE)  # Excel's first line
_LONGEST_CELL = 2**31 - 1
_CONVINCING_ROWS = 3


class _Layout(NamedTuple):
    known_names: int
    regularity: float  # the share of rows that have the usual number of cells
    line: int  # where the table starts, below any title
    width: int
    separator: str


def read_grid(text: str, name: str, wanted: Sequence[str]) -> Grid:
    """`wanted` are the names of columns that the user chose, which help to find the header."""
    text, separators = _with_separators(text)
    # csv.Sniffer takes quadratic time on quotes, and fails on titles, footers and `sep=` lines.
    layout = max((_layout(text, it, wanted) for it in separators), key=lambda it: it[:2])
    first_line = text.lstrip().partition("\n")[0].strip('" ')
    if not layout.known_names and (layout.regularity < 0.6 or known_names([first_line], wanted)):
        layout = _Layout(0, 1, 1, 1, _NO_SEPARATOR)
    rows = _regular_rows(text.split("\n", layout.line - 1)[-1], name, layout)
    if layout.separator == "\t":  # editors trim a tab from the end of a line, but never a comma
        for row in rows:
            row.cells.extend([""] * (layout.width - len(row.cells)))
    return Grid(rows, layout.width)


def starts_as_table(start: str) -> bool:
    """For text with no file name to go by. A message that only quotes a table is not one."""
    start, separators = _with_separators(start)
    for separator in separators:
        top, *rest = [row.cells for row in islice(_rows(start, 1, separator), 50)] or [[]]
        widths = [len(cells) for cells in rest[:_CONVINCING_ROWS]]
        if len(top) < 2 or set(widths) != {len(top)}:
            continue
        if known_names(top, ()) and names_text(top):
            return known_names(top, ()) > 1 or len(widths) == _CONVINCING_ROWS
        # Without a header, only the commonest form of data set: a text, a tab and a label.
        if separator == "\t" and len(rest) >= 10 and all(len(it) == 2 for it in rest[:-1]):
            return sum(are_labels(column) for column in zip(*rest[:-1], strict=True)) == 1
    return False


def is_only_a_table(text: str) -> bool:
    """It has a header and no row of another width, unlike a log or a letter with a table in it."""
    text, separators = _with_separators(text.replace("\r", ""))
    for separator in separators:
        rows = (row.cells for row in _rows(text, 1, separator))
        top = next(rows, [])
        if len(top) > 1 and names_text(top) and all(len(cells) == len(top) for cells in rows):
            return True
    return False


def _with_separators(text: str) -> tuple[str, str]:
    """The text without any line that declares its separator, and the separators to try."""
    csv.field_size_limit(_LONGEST_CELL)
    if (declared := _DECLARED.match(text)) and declared[1] not in '" ':
        return "\n" * declared[0].count("\n") + text[declared.end() :], declared[1]
    return text, _SEPARATORS


def _layout(text: str, separator: str, wanted: Sequence[str]) -> _Layout:
    sample = list(islice(_rows(text, 1, separator), SAMPLE_ROWS))
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    regularity = count / max(len(sample), 1)
    first = next((row for row in sample if len(row.cells) == width and filled(row.cells) > 1), None)
    # Each line is also parsed alone, since a stray quote in a title would swallow the header.
    lines = enumerate(islice(io.StringIO(text), TITLE_ROWS), start=1)
    top = [row for number, line in lines for row in _rows(line, number, separator)]
    top = [row for row in (*sample[:1], *top) if len(row.cells) > 1]
    if header := named_header(top, first, wanted):
        names = known_names(header.cells, wanted)
        return _Layout(names, regularity, header.line, len(header.cells), separator)
    return _Layout(0, regularity if first else 0, first.line if first else 1, width, separator)


def _regular_rows(table: str, name: str, layout: _Layout) -> list[Row]:
    """Standard quoting, or else another kind under which every row has the right width."""

    def read(**dialect: Any) -> list[Row]:
        return list(_rows(table, layout.line, layout.separator, name, **dialect))

    def fits(rows: list[Row]) -> bool:
        return all(len(row.cells) == layout.width for row in rows)

    def spans_lines(rows: list[Row]) -> bool:
        return any("\n" in cell for row in rows for cell in row.cells)

    try:
        rows = read(strict=True)
        # In a TSV, two stray quotes would swallow the rows between them.
        may_be_swallowed = layout.separator == "\t" and spans_lines(rows)
        if may_be_swallowed and fits(unquoted := read(quoting=csv.QUOTE_NONE)):
            return unquoted
        _refuse_long_rows(rows, name, layout)
    except RouterError:
        with suppress(RouterError):
            if '\\"' in table and fits(rows := read(strict=True, escapechar="\\")):
                return rows
        if fits(rows := read()) and not spans_lines(rows):
            return rows
        if fits(rows := read(quoting=csv.QUOTE_NONE)):
            return rows
        raise
    return rows


def _rows(text: str, line: int, separator: str, name: str = "", **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, **dialect)
    first = line
    # In a table of one column, a row may well start with a hashtag.
    comments = ("```",) if separator == _NO_SEPARATOR else ("```", "#")
    try:
        for cells in reader:
            if dialect.get("quoting") == csv.QUOTE_NONE:
                cells = [re.sub(r'^"(.*)"$', r"\1", cell) for cell in cells]
            if filled(cells) and not (len(cells) == 1 and cells[0].startswith(comments)):
                yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error:
        raise RouterError(
            f'{name}, line {line}: a quoted cell is not closed properly; write a " inside it as ""'
        ) from None


def _refuse_long_rows(rows: list[Row], name: str, layout: _Layout) -> None:
    for row in rows:
        if filled(row.cells[layout.width :]):
            raise RouterError(
                f"{name}, line {row.line}: has {len(row.cells)} cells where the table has "
                f"{layout.width}; put quotes around a cell that holds {layout.separator!r}"
            )
