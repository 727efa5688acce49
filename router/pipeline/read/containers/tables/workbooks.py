"""The sheets of an Excel workbook, as rows of cells."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import date, time

import msgspec

from router.pipeline.read.containers import files
from router.pipeline.read.containers.tables.grid import TITLE_ROWS, Grid, Row, filled, named_header
from router.pipeline.read.limits import Unreadable

SUFFIXES = (".xlsx", ".xlsm", ".xls")
_FREE_CELLS = 1_000_000  # a workbook may span this many, however few are filled
_MAX_SPARSENESS = 50

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MEMBER = re.compile(rb"PK\x03\x04.{26}xl/", re.DOTALL)
_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>/]*+>""")  # not an empty one


def is_workbook(start: bytes, name: str) -> bool:
    if name.lower().endswith(SUFFIXES):
        return start.startswith((_ZIP, _OLE))
    return start.startswith(_ZIP) and _MEMBER.search(start) is not None


def read_sheets(data: bytes, name: str, wanted: Sequence[str]) -> dict[str, Grid]:
    """The sheets that are neither hidden nor empty, by name."""
    from router.pipeline.read.child import CONVERTER  # seldom needed

    sheets = CONVERTER.rows("workbook", data, name)
    grids = {title: _grid(cells, first_line, wanted) for title, first_line, cells in sheets}
    return {title: grid for title, grid in grids.items() if grid.rows}


def from_workbook(data: bytes) -> bytes:
    """Each sheet's name, first line and cells. This runs in the child process."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(_ZIP):
            _refuse_sparse(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            sheets = [
                workbook.get_sheet_by_name(sheet.name)
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
    except (CalamineError, KeyError, RuntimeError, *files.DAMAGE) as error:
        cause = f"is damaged or has a password ({error}); save a spreadsheet as CSV"
        raise Unreadable("binary", cause) from None
    return msgspec.msgpack.encode(
        [
            (it.name, it.start[0] + 1, [list(map(_text, row)) for row in it.to_python()])
            for it in sheets
            if it.start
        ]
    )


def _refuse_sparse(data: bytes) -> None:
    """Calamine allocates every cell up to the furthest, so say which mistake fills the memory."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    archive.getinfo("xl/workbook.xml")  # the other zipped formats are not measured here
    spanned = used = 0
    for member in archive.namelist():
        if "worksheets/" in member.lower():
            cells = _CELL.findall(archive.read(member))
            width = max(map(_column_number, {letters for letters, _ in cells}), default=0)
            spanned += width * max((int(row) for _, row in cells), default=0)
            used += len(cells)
    if spanned > max(_FREE_CELLS, _MAX_SPARSENESS * used):
        raise Unreadable(
            "too_large",
            f"its sheets span {spanned:,} cells, and only {used:,} are filled; "
            "delete any stray cell far from the table, or save it as CSV",
        )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number


def _grid(values: Sequence[list[str]], first_line: int, wanted: Sequence[str]) -> Grid:
    rows = [Row(line, row) for line, row in enumerate(values, first_line)]
    rows = [row for row in rows if filled(row.cells)]
    first = next((row for row in rows[:TITLE_ROWS] if filled(row.cells) > 1), None)
    start = named_header(rows[:TITLE_ROWS], first, wanted) or first
    return Grid(rows[rows.index(start) :] if start else rows, len(values[0]) if values else 0)


def _text(value: object) -> str:
    """As the cell would be saved in a CSV file."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value).replace("\r\n", "\n")
