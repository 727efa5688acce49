"""The rows of a table, or JSON records, and the columns that a user names in them."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from router.errors import RouterError
from router.pipeline.read.containers.tables.table import Fields, Table
from router.pipeline.read.field_names import plain_name

_MOST_LISTED = 12


@dataclass
class Rows:
    """A JSON key counts as a column."""

    where: str  # how an error about them starts
    rows: list[Fields]
    table: Table | None = None
    questions: Sequence[str] = ()  # the columns that a labelling tool has filled in

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table.where, table.rows, table)

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """The cells of each column, without the empty ones."""
        headings = self.table.headings if self.table else ()
        columns: dict[str, list[Any]] = {heading: [] for heading in headings}
        for row in self.rows:
            for name, cell in row.items():
                cells = columns.setdefault(name, [])
                if cell not in (None, "", []):
                    cells.append(cell)
        return columns

    def record(self, row: Fields) -> Fields:
        """What the reader is given when this row is routed."""
        return self.table.record(row) if self.table else row

    def has(self, wanted: str) -> bool:
        return wanted in self.columns or any(cell_at(row, wanted) is not None for row in self.rows)

    def column(self, wanted: str) -> str:
        """The column that a name in any letter case, a number or a JSON path stands for."""
        if self.table and wanted.isdecimal() and wanted not in self.columns:
            if not 1 <= int(wanted) <= (width := len(self.table.headings)):
                raise RouterError(
                    f"{self.where}: has no column {wanted}; they are numbered 1 to {width}"
                )
            return self.table.headings[int(wanted) - 1]
        names = list(self.columns)
        for name in (wanted, *names):
            if name in self.columns and plain_name(name) == plain_name(wanted):
                return name
        if self.has(wanted):
            return wanted
        nearest = difflib.get_close_matches(wanted, names, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"there are {listing(names)}"
        raise RouterError(f"{self.where}: has no {wanted!r}; {advice}")

    def undecided(self, what: str, option: str, names: Sequence[str]) -> RouterError:
        choices = f"there are {listing(names)}"
        if self.table and not self.table.has_header:
            choices = f"with no header, give its number: {', '.join(names[:_MOST_LISTED])}"
        return RouterError(
            f"{self.where}: cannot tell which column holds the {what}; "
            f"choose with {option} ({choices})"
        )


def cell_at(row: Fields, path: str) -> Any:
    """The value of a key in any letter case, or at a path such as `meta.topic`."""
    if path in row:
        return row[path]
    wanted = plain_name(path)
    for key in row:
        if plain_name(key) == wanted:
            return row[key]
    first, dot, rest = path.partition(".")
    inner = cell_at(row, first) if dot else None
    return cell_at(inner, rest) if isinstance(inner, dict) else None


def without(row: Fields, paths: Sequence[str]) -> Fields:
    """A copy of the row that lacks what `cell_at` would find at each path."""
    names = set(map(plain_name, paths))
    kept = {key: value for key, value in row.items() if plain_name(key) not in names}
    for first, dot, rest in (path.partition(".") for path in paths):
        if dot and isinstance(kept.get(first), dict):
            kept[first] = without(kept[first], [rest])
    return kept


def listing(names: Sequence[str], between: str = ", ") -> str:
    shown = between.join(repr(name[:40]) for name in names[:_MOST_LISTED])
    return f"{shown}, ..." if len(names) > _MOST_LISTED else shown or "none"
