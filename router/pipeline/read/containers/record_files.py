"""Avro container files and Parquet files, whose records are read as JSON records are."""

import io
import json
import re
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice
from typing import Any

import msgspec

from router.errors import RouterError
from router.pipeline.read.avro import AvroTypes
from router.pipeline.read.binary import text_or_bytes
from router.pipeline.read.limits import MAX_ITEMS, VALUE_BUDGET, Unreadable

MAGIC = re.compile(rb"Obj\x01|PAR1[\x00-\x1f]")


def records(data: bytes, name: str) -> list[bytes]:
    """Each record as JSON. Raises RouterError."""
    from router.pipeline.read.child import CONVERTER  # seldom needed

    form = "Avro" if data.startswith(b"Obj") else "Parquet"
    if form == "Parquet" and not find_spec("pyarrow"):
        advice = "pip install 'skim-router[parquet]'"
        raise RouterError(f"{name}: Parquet needs the extra named parquet: {advice}")
    found: list[bytes] = CONVERTER.rows(form.lower(), data, f"{name}: cannot be read as {form}")
    return found


# The rest runs in the child process.


def from_avro(data: bytes) -> bytes:
    return _packed(_avro(data), len(data))


def from_parquet(data: bytes) -> bytes:
    return _packed(_parquet(data), len(data))


def _packed(values: Iterable[Any], file_size: int) -> bytes:
    most = max(MAX_ITEMS, file_size)  # a few bytes can announce billions of empty records
    found = [msgspec.json.encode(value, enc_hook=str) for value in islice(values, most + 1)]
    if len(found) > most:
        raise Unreadable("too_many_parts", f"it has more than {most:,} records")
    return msgspec.msgpack.encode(found)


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


def _parquet(data: bytes) -> Iterable[Any]:
    from pyarrow import BufferReader, parquet

    for batch in parquet.ParquetFile(BufferReader(data)).iter_batches(1024, use_threads=False):
        yield from map(_with_text, batch.to_pylist())


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_text, value))
    return text_or_bytes(value) if isinstance(value, bytes) else value
