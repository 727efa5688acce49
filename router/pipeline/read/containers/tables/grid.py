"""Rows of cells, and which of them is the header."""

from collections.abc import Sequence
from typing import NamedTuple

from router.pipeline.read.containers.tables import columns

TITLE_ROWS = 40  # how far down the header may be


class Row(NamedTuple):
    line: int
    cells: list[str]


class Grid(NamedTuple):
    rows: list[Row]  # from the header on, without empty rows and comments
    width: int


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip(" \t\n\xa0\x1a\ufeff")) for cell in cells)


def named_header(top: Sequence[Row], first: Row | None, wanted: Sequence[str]) -> Row | None:
    """The row with the most known names. `first` is the first one that has the usual width."""
    best = max(top, key=lambda row: columns.known_names(row.cells, wanted), default=None)
    if best is None or not (names := columns.known_names(best.cells, wanted)):
        return None
    # Further down, one name may be chance. Only headings of groups may stand above it.
    is_second = first is not None and best.line == first.line + 1 and _are_short(first.cells)
    return (
        best
        if names > 1 or best == first or (is_second and columns.names_text(best.cells))
        else None
    )


def has_header(grid: Grid, wanted: Sequence[str]) -> bool:
    """`wanted` are columns that the user chose, by name or number."""
    first, *rest = (row.cells for row in grid.rows[: columns.SAMPLE_ROWS])
    if not all(map(str.isdecimal, wanted)):
        return True
    # A label may be a word such as `team`. Then it comes again below, which a heading does not.
    others = [row for row in rest if row != first]
    once = [top for n, top in enumerate(first) if all(row[n : n + 1] != [top] for row in others)]
    if columns.known_names(first, wanted) > 1 or columns.known_names(once, wanted):
        return True
    if not _are_short(first):
        return False
    # Unknown names are short, and unlike the cells below them.
    verdicts = [
        _is_heading(top.strip(), [row[index].strip() for row in rest if index < len(row)])
        for index, top in enumerate(first)
    ]
    return True in verdicts and False not in verdicts


def _are_short(cells: Sequence[str]) -> bool:
    return all(len(cell) <= 30 and len(cell.split()) <= 3 for cell in cells)


def _is_heading(top: str, below: list[str]) -> bool | None:
    """None if this column does not tell."""
    if not (top and any(below)):
        return None
    if columns.are_labels(below) or all(map(str.isdecimal, filter(None, below))):
        return top not in below and not top.isdecimal()
    return True if len(top.split()) == 1 and top.isascii() and columns.are_long(below) else None
