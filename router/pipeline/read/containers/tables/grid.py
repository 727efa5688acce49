"""Rows of cells, and which of them is the header."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name

SAMPLE_ROWS = 200
BODY_NAMES = frozenset((*names.BODY, *names.HTML, *names.PREVIEW))
TEXT_NAMES = BODY_NAMES.union(names.TITLE)
METADATA_NAMES = frozenset((*names.METADATA, "file", "filename", "path", "filepath"))

_LONGEST_LABEL = 60
_UNSPACED = "[\u0e00-\u0eff\u3040-\u9fff]{2}"  # about a word of Thai, Japanese or Chinese
_WORD = re.compile(rf"{_UNSPACED}|[^\W\d_]\S*?(?={_UNSPACED}|\s|$)")
_SAMPLE_CHARACTERS = 200


def heading(cell: str) -> str:
    """Without the `#` that some programs put before a header."""
    return cell.lstrip("# ") or cell


def known_names(cells: Sequence[str], wanted: Sequence[str]) -> int:
    """How many cells name a column of text or of topics, or one of the `wanted` ones."""
    chosen = {plain_name(name) for name in wanted if not name.isdecimal()}
    found = {plain_name(heading(cell)) for cell in cells} & (TEXT_NAMES | names.TOPIC | chosen)
    is_data = len(found) < 2 and any(len(cell) > _LONGEST_LABEL for cell in cells)
    return 0 if is_data else len(found)


def names_text(cells: Sequence[str]) -> bool:
    return any(plain_name(heading(cell)) in TEXT_NAMES for cell in cells)


def are_labels(cells: Sequence[str]) -> bool:
    """Short, and repeated."""
    used = [cell for cell in cells if cell]
    return bool(used) and mean_length(used) <= _LONGEST_LABEL and len(set(used)) <= 0.7 * len(used)


def are_long(cells: Sequence[str]) -> bool:
    return _mostly_have(4, cells)


def mean_length(cells: Sequence[str]) -> float:
    return sum(map(len, cells)) / max(len(cells), 1)


def unnamed_text(sample: Mapping[str, list[str]], *, has_header: bool) -> list[str]:
    """The columns that make the body, if no column has one of a body's usual names."""
    keys = {plain_name(name) for name in sample}
    if keys & BODY_NAMES:
        return []
    known = METADATA_NAMES | TEXT_NAMES | names.TOPIC
    others = [name for name in sample if plain_name(name) not in known and any(sample[name])]
    tests: list[Callable[[str], bool]] = [
        lambda name: are_long(sample[name]),
        lambda name: not are_labels(sample[name]),
        lambda name: may_hold_text(plain_name(name)),
    ]
    if keys & TEXT_NAMES:  # the title is enough, so only what is surely text is added to it
        return [name for name in others if all(test(name) for test in tests)]
    prose = [name for name in others if _mostly_have(2, sample[name])]
    for test in tests if has_header else tests[1:]:
        prose = list(filter(test, prose)) or prose
    return prose or sorted(others, key=lambda name: -mean_length(sample[name]))[:1]


def _mostly_have(words: int, cells: Sequence[str]) -> bool:
    counts = [len(_WORD.findall(cell[:_SAMPLE_CHARACTERS])) for cell in cells if cell]
    return 2 * sum(count >= words for count in counts) >= max(len(counts), 1)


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
    best = max(top, key=lambda row: known_names(row.cells, wanted), default=None)
    if best is None or not (names := known_names(best.cells, wanted)):
        return None
    # Further down, one name may be chance. Only headings of groups may stand above it.
    is_second = first is not None and best.line == first.line + 1 and _are_short(first.cells)
    return best if names > 1 or best == first or (is_second and names_text(best.cells)) else None


def has_header(grid: Grid, wanted: Sequence[str]) -> bool:
    """`wanted` are columns that the user chose, by name or number."""
    first, *rest = (row.cells for row in grid.rows[:SAMPLE_ROWS])
    if not all(map(str.isdecimal, wanted)):
        return True
    # A label may be a word such as `team`. Then it comes again below, which a heading does not.
    others = [row for row in rest if row != first]
    once = [top for n, top in enumerate(first) if all(row[n : n + 1] != [top] for row in others)]
    if known_names(first, wanted) > 1 or known_names(once, wanted):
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
    if are_labels(below) or all(map(str.isdecimal, filter(None, below))):
        return top not in below and not top.isdecimal()
    return True if len(top.split()) == 1 and top.isascii() and are_long(below) else None
