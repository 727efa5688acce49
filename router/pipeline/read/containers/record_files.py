"""Avro container files and Parquet files, whose records are read as JSON records are."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from router.errors import RouterError
from router.pipeline.read.avro import AvroTypes
from router.pipeline.read.binary import text_or_bytes
from router.pipeline.read.containers import files
from router.pipeline.read.limits import ALLOWANCE

MAGIC = re.compile(rb"Obj\x01|PAR1[\x00-\x1f]")
_SMALLEST_RECORD = 64  # bytes of memory, so that a file of empty records has a limit too


def records(data: bytes, name: str) -> Iterator[bytes]:
    """Each record as JSON."""
    form, read = ("Avro", _avro) if data.startswith(b"Obj") else ("Parquet", _parquet)
    size = 0
    try:
        for record in read(data, name):
            encoded = msgspec.json.encode(record, enc_hook=str)
            size += max(len(encoded), _SMALLEST_RECORD)
            files.check_growth(name, len(data), size)
            yield encoded
    except RouterError:
        raise
    except Exception as error:  # on damage, both libraries raise errors of many kinds
        cause = str(error)[:200] or type(error).__name__
        raise RouterError(f"{name}: cannot be read as {form}: {cause}") from None


def _avro(data: bytes, name: str) -> Iterable[Any]:
    import fastavro

    blocks = fastavro.block_reader(io.BytesIO(data))
    read = AvroTypes().reader(json.loads(blocks.metadata["avro.schema"]))
    for block in blocks:
        content, at = block.bytes_.getvalue(), 0  # type: ignore[attr-defined]  # the stubs lack it
        for _ in range(block.num_records):
            ALLOWANCE.renew()
            record, at = read(content, at)
            if at > len(content):
                raise ValueError("a record is cut short")
            yield record


def _parquet(data: bytes, name: str) -> Iterable[Any]:
    try:
        from pyarrow import BufferReader, parquet
    except ImportError:
        raise RouterError(
            f"{name}: Parquet needs the extra named parquet: pip install 'skim-router[parquet]'"
        ) from None
    for batch in parquet.ParquetFile(BufferReader(data)).iter_batches(1024, use_threads=False):
        yield from map(_with_text, batch.to_pylist())


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_text, value))
    return text_or_bytes(value) if isinstance(value, bytes) else value
