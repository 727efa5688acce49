"""A file's tables, and the record that each row stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from router.pipeline.read.containers.lines import recoded, text_of
from router.pipeline.read.containers.tables import delimited, workbooks
from router.pipeline.read.containers.tables import grid as columns
from router.pipeline.read.containers.tables.grid import Grid, has_header
from router.pipeline.read.field_names import TITLE, plain_name

Fields = dict[str, Any]

SUFFIXES = (".csv", ".tsv", ".tab")
_FIRST_LINE = re.compile(rb"(?![\w-]++:)\s*+(?:(?:```|# ).*+\s++){0,9}+([^\r\n]++)")  # not of mail
_SEPARATOR = re.compile("[,;|]")
_START_BYTES = 16384
_LONGEST_HEADING = 200  # every record repeats it
_WHOLE_MAIL = re.compile(r"(?:From .*\n)?(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*){2,}\n")


@dataclass(frozen=True, slots=True)
class Table:
    where: str  # the file, and the line on which the table starts
    headings: list[str]  # a column that has none is called by its number, from 1
    has_header: bool
    rows: list[Fields]  # by heading; a repeated heading has a list of cells
    named_text: list[str]  # the columns that have one of a title's or a body's usual names
    unnamed_text: list[str]  # those that make the body, if none is named as one

    def record(self, row: Fields) -> Fields:
        """The row as a JSON message. It has a body, so that no label is taken for prose."""
        record = {heading: cell for heading, cell in row.items() if cell}
        keys = {plain_name(heading) for heading in self.named_text if heading in record}
        if not keys & columns.BODY_NAMES:
            record["body"] = self._joined(record, self.unnamed_text)
        if keys.isdisjoint(TITLE):
            text = self._joined(record, self.named_text + self.unnamed_text)
            if _WHOLE_MAIL.match(text):
                record["raw"] = text
        return record

    @staticmethod
    def _joined(record: Fields, headings: list[str]) -> str:
        return "\n".join(cell_text(record[heading]) for heading in headings if heading in record)


def is_table(data: bytes, name: str, *, needs_proof: bool = False) -> bool:
    """Needs only the start of a file. A record in a stream needs proof, since it may be prose."""
    start = data[:_START_BYTES]
    if workbooks.is_workbook(start, name) or name.lower().endswith(SUFFIXES):
        return True
    start = recoded(start)
    text = start.decode(errors="replace").replace("\r", "")
    if not (may_be_table(start) and delimited.starts_as_table(text)):
        return False
    return not needs_proof or delimited.is_only_a_table(recoded(data).decode(errors="replace"))


def may_be_table(data: bytes) -> bool:
    """A quick look at the first line, which spares nearly all mail and prose the real test."""
    if not (b"\n" in data or b"\r" in data) or not (found := _FIRST_LINE.match(data)):
        return False
    line = found[1][:_START_BYTES].decode(errors="replace")
    if "\t" in line or line.lstrip('"').startswith("sep="):
        return True
    cells = _SEPARATOR.split(line)
    return len(cells) > 1 and columns.names_text([it for it in cells if len(it.split()) <= 3])


def read_tables(data: bytes, name: str, wanted: Sequence[str] = ()) -> list[Table]:
    """One for a text file, and one a sheet for a workbook. `wanted` are the user's columns."""
    if not workbooks.is_workbook(data[:_START_BYTES], name):
        grid = delimited.read_grid(text_of(data, name), name, wanted)
        return [_table(grid, f"{name}, line", wanted)] if grid.rows else []
    sheets = workbooks.read_sheets(data, name, wanted)
    tables = [_table(grid, f"{name}, sheet {it!r}, row", wanted) for it, grid in sheets.items()]
    # Beside a sheet of messages, the others hold notes, totals and lists to pick from.
    return [it for it in tables if it.named_text or set(wanted) & set(it.headings)] or tables


def cell_text(cell: object) -> str:
    if isinstance(cell, list):
        return "\n".join(map(cell_text, cell))
    return "" if cell is None else str(cell)


def _table(grid: Grid, where: str, wanted: Sequence[str]) -> Table:
    is_headed = has_header(grid, wanted)
    lines = [[cell.strip().lstrip("\ufeff") for cell in row.cells] for row in grid.rows]
    header = lines[0] if is_headed else []
    names = [*header, *[""] * grid.width][: grid.width]
    headings = [columns.heading(it)[:_LONGEST_HEADING] or str(n) for n, it in enumerate(names, 1)]
    # Tables that were joined keep the header of each.
    rows = [_fields(headings, cells) for cells in lines if cells != header]
    top = rows[: columns.SAMPLE_ROWS]
    sample = {heading: [cell_text(row.get(heading)) for row in top] for heading in headings}
    return Table(
        f"{where} {grid.rows[0].line}",
        headings,
        is_headed,
        rows,
        [heading for heading in sample if plain_name(heading) in columns.TEXT_NAMES],
        columns.unnamed_text(sample, has_header=is_headed),
    )


def _fields(headings: list[str], cells: list[str]) -> Fields:
    fields: Fields = {}
    for heading, cell in zip(headings, cells, strict=False):
        earlier = fields.get(heading)
        if not earlier:
            fields[heading] = cell
        elif cell and isinstance(earlier, list):
            earlier.append(cell)
        elif cell:
            fields[heading] = [earlier, cell]
    return fields
