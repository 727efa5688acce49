"""CSV, TSV and workbooks. Each row becomes a JSON record, for routing and for training alike."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from router.errors import RouterError
from router.pipeline.read import field_names as names
from router.pipeline.read.containers import record_files
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.storage.text import recoded, text_of

Fields = dict[str, Any]

SUFFIXES = (".csv", ".tsv", ".tab")
_FIRST_LINE = re.compile(rb"(?![\w-]++:)\s*+(?:(?:```|# ).*+\s++){0,9}+([^\r\n]++)")  # not of mail
_SEPARATOR = re.compile("[,;|]")
_START_BYTES = 16384
_LONGEST_HEADING = 200  # every record repeats it
_WHOLE_MAIL = re.compile(r"(?:From .*\n)?(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*){2,}\n")


class Row(NamedTuple):
    line: int
    cells: list[str]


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
        if not keys & _BODY_NAMES:
            record["body"] = cell_text([record[it] for it in self.unnamed_text if it in record])
        text = cell_text([record[it] for it in self.named_text + self.unnamed_text if it in record])
        if keys.isdisjoint(names.TITLE) and _WHOLE_MAIL.match(text):
            record["raw"] = text
        return record


def is_table(data: bytes, name: str, *, needs_proof: bool = False) -> bool:
    """Needs only the start of a file. A record in a stream needs proof, since it may be prose."""
    start = data[:_START_BYTES]
    if record_files.is_workbook(start, name) or name.lower().endswith(SUFFIXES):
        return True
    start = recoded(start)
    text = start.decode(errors="replace").replace("\r", "")
    if not (may_be_table(start) and _starts_as_table(text)):
        return False
    return not needs_proof or _is_only_a_table(recoded(data).decode(errors="replace"))


def may_be_table(data: bytes) -> bool:
    """A quick look at the first line, which spares nearly all mail and prose the real test."""
    if not (b"\n" in data or b"\r" in data) or not (found := _FIRST_LINE.match(data)):
        return False
    line = found[1][:_START_BYTES].decode(errors="replace")
    if "\t" in line or line.lstrip('"').startswith("sep="):
        return True
    cells = _SEPARATOR.split(line)
    return len(cells) > 1 and _names_text([it for it in cells if len(it.split()) <= 3])


def read_tables(data: bytes, name: str, wanted: Sequence[str] = ()) -> list[Table]:
    """One for a text file, and one a sheet for a workbook. `wanted` are the user's columns."""
    if not record_files.is_workbook(data[:_START_BYTES], name):
        rows, width = _read_rows(text_of(data, name), name, wanted)
        return [_table(rows, width, f"{name}, line", wanted)] if rows else []
    tables = []
    for title, first_line, cells in record_files.sheets(data, name):
        rows = [Row(line, row) for line, row in enumerate(cells, first_line) if _filled(row)]
        first = next((row for row in rows[:_TITLE_ROWS] if _filled(row.cells) > 1), None)
        if start := _named_header(rows[:_TITLE_ROWS], first, wanted) or first:
            rows = rows[rows.index(start) :]
        if rows:
            tables.append(_table(rows, len(cells[0]), f"{name}, sheet {title!r}, row", wanted))
    # Beside a sheet of messages, the others hold notes, totals and lists to pick from.
    return [it for it in tables if it.named_text or set(wanted) & set(it.headings)] or tables


def cell_text(cell: object) -> str:
    if isinstance(cell, list):
        return "\n".join(map(cell_text, cell))
    return "" if cell is None else str(cell)


def _table(grid: list[Row], width: int, where: str, wanted: Sequence[str]) -> Table:
    """`grid` runs from the header on, without empty rows and comments."""
    is_headed = _has_header(grid, wanted)
    lines = [[cell.strip().lstrip("\ufeff") for cell in row.cells] for row in grid]
    header = lines[0] if is_headed else []
    written = [*header, *[""] * width][:width]
    headings = [_heading(it)[:_LONGEST_HEADING] or str(n) for n, it in enumerate(written, 1)]
    # Tables that were joined keep the header of each.
    rows = [_fields(headings, cells) for cells in lines if cells != header]
    top = rows[:_SAMPLE_ROWS]
    sample = {heading: [cell_text(row.get(heading)) for row in top] for heading in headings}
    named = [heading for heading in sample if plain_name(heading) in names.TEXT]
    unnamed = _unnamed_text(sample, has_header=is_headed)
    return Table(f"{where} {grid[0].line}", headings, is_headed, rows, named, unnamed)


def _fields(headings: list[str], cells: list[str]) -> Fields:
    filled: dict[str, list[str]] = {}
    for heading, cell in zip(headings, cells, strict=False):
        filled.setdefault(heading, []).extend([cell] if cell else [])
    return {heading: own if len(own) > 1 else "".join(own) for heading, own in filled.items()}


# Which row is the header, and which columns hold the text.

_SAMPLE_ROWS = 200
_TITLE_ROWS = 40  # how far down the header may be
_BODY_NAMES = frozenset((*names.ANY_BODY, *names.PREVIEW))
METADATA_NAMES = frozenset((*names.METADATA, "file", "filename", "path", "filepath"))

_LONGEST_LABEL = 60
_UNSPACED = "[\u0e00-\u0eff\u3040-\u9fff]{2}"  # about a word of Thai, Japanese or Chinese
_WORD = re.compile(rf"{_UNSPACED}|[^\W\d_]\S*?(?={_UNSPACED}|\s|$)")
_SAMPLE_CHARACTERS = 200


def _heading(cell: str) -> str:
    """Without the `#` that some programs put before a header."""
    return cell.lstrip("# ") or cell


def _known_names(cells: Sequence[str], wanted: Sequence[str]) -> int:
    """How many cells name a column of text or of topics, or one of the `wanted` ones."""
    chosen = {plain_name(name) for name in wanted if not name.isdecimal()}
    found = {plain_name(_heading(cell)) for cell in cells} & (names.TEXT | names.TOPIC | chosen)
    is_data = len(found) < 2 and any(len(cell) > _LONGEST_LABEL for cell in cells)
    return 0 if is_data else len(found)


def _names_text(cells: Sequence[str]) -> bool:
    return any(plain_name(_heading(cell)) in names.TEXT for cell in cells)


def are_labels(cells: Sequence[str]) -> bool:
    """Short, and repeated."""
    used = [cell for cell in cells if cell]
    return bool(used) and mean_length(used) <= _LONGEST_LABEL and len(set(used)) <= 0.7 * len(used)


def are_long(cells: Sequence[str]) -> bool:
    return _mostly_have(4, cells)


def mean_length(cells: Sequence[str]) -> float:
    return sum(map(len, cells)) / max(len(cells), 1)


def _unnamed_text(sample: Mapping[str, list[str]], *, has_header: bool) -> list[str]:
    """The columns that make the body, if no column has one of a body's usual names."""
    keys = {plain_name(name) for name in sample}
    if keys & _BODY_NAMES:
        return []
    known = METADATA_NAMES | names.TEXT | names.TOPIC
    others = [name for name in sample if plain_name(name) not in known and any(sample[name])]
    tests: list[Callable[[str], bool]] = [
        lambda name: are_long(sample[name]),
        lambda name: not are_labels(sample[name]),
        lambda name: may_hold_text(plain_name(name)),
    ]
    if keys & names.TEXT:  # the title is enough, so only what is surely text is added to it
        return [name for name in others if all(test(name) for test in tests)]
    prose = [name for name in others if _mostly_have(2, sample[name])]
    for test in tests if has_header else tests[1:]:
        prose = list(filter(test, prose)) or prose
    return prose or sorted(others, key=lambda name: -mean_length(sample[name]))[:1]


def _mostly_have(words: int, cells: Sequence[str]) -> bool:
    counts = [len(_WORD.findall(cell[:_SAMPLE_CHARACTERS])) for cell in cells if cell]
    return 2 * sum(count >= words for count in counts) >= max(len(counts), 1)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip(" \t\n\xa0\x1a\ufeff")) for cell in cells)


def _named_header(top: Sequence[Row], first: Row | None, wanted: Sequence[str]) -> Row | None:
    """The row with the most known names. `first` is the first one that has the usual width."""
    best = max(top, key=lambda row: _known_names(row.cells, wanted), default=None)
    if best is None or not (count := _known_names(best.cells, wanted)):
        return None
    # Further down, one name may be chance. Only headings of groups may stand above it.
    is_second = first is not None and best.line == first.line + 1 and _are_short(first.cells)
    return best if count > 1 or best == first or (is_second and _names_text(best.cells)) else None


def _has_header(grid: list[Row], wanted: Sequence[str]) -> bool:
    """`wanted` are columns that the user chose, by name or number."""
    first, *rest = (row.cells for row in grid[:_SAMPLE_ROWS])
    if not all(map(str.isdecimal, wanted)):
        return True
    # A label may be a word such as `team`. Then it comes again below, which a heading does not.
    others = [row for row in rest if row != first]
    once = [top for n, top in enumerate(first) if all(row[n : n + 1] != [top] for row in others)]
    if _known_names(first, wanted) > 1 or _known_names(once, wanted):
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


# CSV or TSV text to rows of cells, whatever its separator and quoting.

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


def _read_rows(text: str, name: str, wanted: Sequence[str]) -> tuple[list[Row], int]:
    """The rows and their width. The columns that the user `wanted` help to find the header."""
    text, separators = _with_separators(text)
    # csv.Sniffer takes quadratic time on quotes, and fails on titles, footers and `sep=` lines.
    layout = max((_layout(text, it, wanted) for it in separators), key=lambda it: it[:2])
    first_line = text.lstrip().partition("\n")[0].strip('" ')
    if not layout.known_names and (layout.regularity < 0.6 or _known_names([first_line], wanted)):
        layout = _Layout(0, 1, 1, 1, _NO_SEPARATOR)
    rows = _regular_rows(text.split("\n", layout.line - 1)[-1], name, layout)
    if layout.separator == "\t":  # editors trim a tab from the end of a line, but never a comma
        for row in rows:
            row.cells.extend([""] * (layout.width - len(row.cells)))
    return rows, layout.width


def _starts_as_table(start: str) -> bool:
    """For text with no file name to go by. A message that only quotes a table is not one."""
    start, separators = _with_separators(start)
    for separator in separators:
        top, *rest = [row.cells for row in islice(_rows(start, 1, separator), 50)] or [[]]
        widths = [len(cells) for cells in rest[:_CONVINCING_ROWS]]
        if len(top) < 2 or set(widths) != {len(top)}:
            continue
        if _known_names(top, ()) and _names_text(top):
            return _known_names(top, ()) > 1 or len(widths) == _CONVINCING_ROWS
        # Without a header, only the commonest form of data set: a text, a tab and a label.
        if separator == "\t" and len(rest) >= 10 and all(len(it) == 2 for it in rest[:-1]):
            return sum(are_labels(column) for column in zip(*rest[:-1], strict=True)) == 1
    return False


def _is_only_a_table(text: str) -> bool:
    """It has a header and no row of another width, unlike a log or a letter with a table in it."""
    text, separators = _with_separators(text.replace("\r", ""))
    for separator in separators:
        rows = (row.cells for row in _rows(text, 1, separator))
        top = next(rows, [])
        if len(top) > 1 and _names_text(top) and all(len(cells) == len(top) for cells in rows):
            return True
    return False


def _with_separators(text: str) -> tuple[str, str]:
    """The text without any line that declares its separator, and the separators to try."""
    csv.field_size_limit(_LONGEST_CELL)
    if (declared := _DECLARED.match(text)) and declared[1] not in '" ':
        return "\n" * declared[0].count("\n") + text[declared.end() :], declared[1]
    return text, _SEPARATORS


def _layout(text: str, separator: str, wanted: Sequence[str]) -> _Layout:
    sample = list(islice(_rows(text, 1, separator), _SAMPLE_ROWS))
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    regularity = count / max(len(sample), 1)
    first = next((it for it in sample if len(it.cells) == width and _filled(it.cells) > 1), None)
    # Each line is also parsed alone, since a stray quote in a title would swallow the header.
    lines = enumerate(islice(io.StringIO(text), _TITLE_ROWS), start=1)
    top = [row for number, line in lines for row in _rows(line, number, separator)]
    top = [row for row in (*sample[:1], *top) if len(row.cells) > 1]
    if header := _named_header(top, first, wanted):
        count = _known_names(header.cells, wanted)
        return _Layout(count, regularity, header.line, len(header.cells), separator)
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
        if long := next((row for row in rows if _filled(row.cells[layout.width :])), None):
            raise RouterError(
                f"{name}, line {long.line}: has {len(long.cells)} cells where the table has "
                f"{layout.width}; put quotes around a cell that holds {layout.separator!r}"
            )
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
            if _filled(cells) and not (len(cells) == 1 and cells[0].startswith(comments)):
                yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error:
        raise RouterError(
            f'{name}, line {line}: a quoted cell is not closed properly; write a " inside it as ""'
        ) from None
