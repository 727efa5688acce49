"""Tables that are not text: Avro, Parquet and Excel files. A child process parses them."""

import io
import json
import re
import zipfile
from collections.abc import Iterable
from datetime import date, time
from importlib.util import find_spec
from itertools import islice
from typing import Any

import msgspec

from router.errors import RouterError
from router.pipeline.read import limits
from router.pipeline.read.avro import AvroTypes
from router.pipeline.read.binary import text_or_bytes
from router.pipeline.read.containers import files
from router.pipeline.read.limits import MAX_ITEMS, VALUE_BUDGET, Unreadable

MAGIC = re.compile(rb"Obj\x01|PAR1[\x00-\x1f]")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_FREE_CELLS = 1_000_000  # a workbook may span this many, however few are filled
_MAX_SPARSENESS = 50

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MEMBER = re.compile(rb"PK\x03\x04.{26}xl/", re.DOTALL)
_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>/]*+>""")  # not an empty one


def is_workbook(start: bytes, name: str) -> bool:
    if name.lower().endswith(_WORKBOOK_SUFFIXES):
        return start.startswith((_ZIP, _OLE))
    return start.startswith(_ZIP) and _MEMBER.search(start) is not None


def sheets(data: bytes, name: str) -> list[tuple[str, int, list[list[str]]]]:
    """The name, first line and cells of each sheet that is not hidden. Raises RouterError."""
    return list(_converted("workbook", data, name))


def records(data: bytes, name: str) -> list[bytes]:
    """Each record as JSON. Raises RouterError."""
    form = "Avro" if data.startswith(b"Obj") else "Parquet"
    if form == "Parquet" and not find_spec("pyarrow"):
        advice = "pip install 'skim-router[parquet]'"
        raise RouterError(f"{name}: Parquet needs the extra named parquet: {advice}")
    return list(_converted(form.lower(), data, f"{name}: cannot be read as {form}"))


def _converted(format: str, data: bytes, failure: str) -> Any:
    """The limits grow with the file, which may be large."""
    from router.pipeline.read.child import CONVERTER, Request  # seldom needed

    seconds = limits.TABLE_SECONDS * (1 + len(data) / 2**20)
    content = max(limits.MAX_FILE_BYTES, limits.TABLE_GROWTH * len(data))
    memory = max(limits.MEMORY_BYTES, 4 * content)
    reply = CONVERTER.run(Request(format, data, seconds, memory, content))
    if reply.error:
        raise RouterError(f"{failure}: {reply.error}")
    return msgspec.msgpack.decode(reply.content)


# The rest runs in the child process.


def _packed(values: Iterable[Any], file_size: int) -> bytes:
    most = max(MAX_ITEMS, file_size)  # a few bytes can announce billions of empty records
    found = [msgspec.json.encode(value, enc_hook=str) for value in islice(values, most + 1)]
    limits.check_count(len(found), most, "it", "records")
    return msgspec.msgpack.encode(found)


def from_avro(data: bytes) -> bytes:
    return _packed(_avro(data), len(data))


def _avro(data: bytes) -> Iterable[Any]:
    import fastavro

    blocks = fastavro.block_reader(io.BytesIO(data))
    read = AvroTypes().reader(json.loads(blocks.metadata["avro.schema"]))
    for block in blocks:
        content, at = block.bytes_.getvalue(), 0  # type: ignore[attr-defined]  # the stubs lack it
        for _ in range(block.num_records):
            VALUE_BUDGET.renew()
            record, at = read(content, at)
            if at > len(content):
                raise ValueError("a record is cut short")
            yield record


def from_parquet(data: bytes) -> bytes:
    from pyarrow import BufferReader, parquet

    batches = parquet.ParquetFile(BufferReader(data)).iter_batches(1024, use_threads=False)
    return _packed((_with_text(row) for batch in batches for row in batch.to_pylist()), len(data))


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_text, value))
    return text_or_bytes(value)


def from_workbook(data: bytes) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(_ZIP):
            _refuse_sparse(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            shown = [
                workbook.get_sheet_by_name(sheet.name)
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
    except (CalamineError, KeyError, RuntimeError, *files.DAMAGE) as error:
        cause = f"is damaged or has a password ({error}); save a spreadsheet as CSV"
        raise Unreadable("binary", cause) from None
    found = [(it.name, it.start[0] + 1, it.to_python()) for it in shown if it.start]
    return msgspec.msgpack.encode(
        [(name, line, [list(map(_text, row)) for row in rows]) for name, line, rows in found]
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


def _text(value: object) -> str:
    """As the cell would be saved in a CSV file."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value).replace("\r\n", "\n")
