"""A table's text to rows of cells, whatever its separator and quoting."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from router.errors import RouterError

_SEPARATORS = "\t;,|"  # the least likely in prose first
_DECLARED = re.compile(r'\s*"?sep=(.)"?[;,\t]*\n', re.IGNORECASE)  # Excel's first line
_TITLE_LINES = 40
_SAMPLE_ROWS = 200
_LONGEST_CELL = 2**31 - 1


class Row(NamedTuple):
    line: int
    cells: list[str]


class Grid(NamedTuple):
    rows: list[Row]  # from the header on, without empty rows and comments
    separator: str
    width: int


class _Start(NamedTuple):
    known_names: int
    regularity: float
    line: int
    width: int


def read_grid(text: str, name: str, known_names: Callable[[Sequence[str]], int]) -> Grid:
    """`known_names` says how much a row looks like the header."""
    csv.field_size_limit(_LONGEST_CELL)
    declared = _DECLARED.match(text)
    if declared:
        text = "\n" * declared[0].count("\n") + text[declared.end() :]
    separators = declared[1] if declared else _SEPARATORS
    starts = {separator: _start(text, separator, known_names) for separator in separators}
    separator = max(starts, key=lambda separator: starts[separator][:2])
    start = starts[separator]
    if not start.known_names and start.regularity < 0.6:
        return Grid(list(_rows(text, 1, "\0", quoting=csv.QUOTE_NONE)), "", 1)
    table = text.split("\n", start.line - 1)[-1]
    return Grid(_regular_rows(table, name, separator, start), separator, start.width)


def _start(text: str, separator: str, known_names: Callable[[Sequence[str]], int]) -> _Start:
    """Where the table starts, below any title, if this is its separator."""
    top = [
        Row(number, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for number, line in enumerate(islice(io.StringIO(text), _TITLE_LINES), start=1)
    ]
    sample = list(islice(_rows(text, 1, separator), _SAMPLE_ROWS))
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    regularity = count / max(len(sample), 1)
    first = next((r for r in sample if len(r.cells) == width and _filled(r.cells) > 1), None)
    header = max(
        (r for r in top if len(r.cells) > 1), key=lambda r: known_names(r.cells), default=None
    )
    # One known name may be chance, unless the table starts with it.
    if header and (names := known_names(header.cells)) and (names > 1 or header == first):
        return _Start(names, regularity, header.line, len(header.cells))
    return _Start(0, regularity if first else 0, first.line if first else 1, width)


def _regular_rows(table: str, name: str, separator: str, start: _Start) -> list[Row]:
    def fits(rows: list[Row]) -> bool:
        return all(len(row.cells) == start.width for row in rows)

    def spans_lines(rows: list[Row]) -> bool:
        return any("\n" in cell for row in rows for cell in row.cells)

    def read(**dialect: Any) -> list[Row]:
        return list(_rows(table, start.line, separator, name, **dialect))

    def unquoted() -> list[Row]:
        return read(quoting=csv.QUOTE_NONE)

    try:
        rows = read(strict=True)
        # In a TSV, two stray quotes would swallow the rows between them.
        if separator == "\t" and spans_lines(rows) and fits(plain := unquoted()):
            return plain
        _refuse_long_rows(rows, name, separator, start.width)
    except RouterError:
        with suppress(RouterError):
            if '\\"' in table and fits(rows := read(strict=True, escapechar="\\")):
                return rows
        if fits(rows := read()) and not spans_lines(rows):
            return rows
        if fits(rows := unquoted()):
            return rows
        raise
    return rows


def _rows(text: str, line: int, separator: str, name: str = "", **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, **dialect)
    first = line
    try:
        for cells in reader:
            if dialect.get("quoting") == csv.QUOTE_NONE:
                cells = [re.sub(r'^"(.*)"$', r"\1", cell) for cell in cells]
            if _filled(cells) and not (len(cells) == 1 and cells[0].startswith(("#", "```"))):
                yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error:
        raise RouterError(
            f'{name}, line {line}: a quoted cell is not closed properly; write a " inside it as ""'
        ) from None


def _refuse_long_rows(rows: list[Row], name: str, separator: str, width: int) -> None:
    for row in rows:
        if _filled(row.cells[width:]):
            raise RouterError(
                f"{name}, line {row.line}: has {len(row.cells)} cells where the table has {width}; "
                f"put quotes around a cell that holds {separator!r}"
            )


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip(" \t\n\xa0\x1a\ufeff")) for cell in cells)
