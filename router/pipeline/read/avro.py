"""Avro's binary encoding to the values that JSON has.

fastavro's reader is no faster, ends the process on a deeply nested record, and fills the memory
on a few bytes that announce a long array of nulls. The tests hold this one to it.
"""

import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from router.pipeline.read.binary import text_or_bytes
from router.pipeline.read.limits import VALUE_BUDGET
from router.storage.text import decode

# From the bytes and a position in them, to a value and the position after it. A position past
# the end means that the record was cut short. Other damage raises an exception of any kind.
# The caller renews `VALUE_BUDGET` before each record.
Read = Callable[[bytes, int], tuple[Any, int]]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECONDS = {"millis": 1000, "micros": 1, "nanos": 0.001}
_LONGEST_DECIMAL = 64  # bytes; converting a longer one takes quadratic time


class AvroTypes:
    """Makes a reader for each schema, and remembers the types that it names for the next."""

    def __init__(self) -> None:
        self._named = dict(_PRIMITIVES)

    def reader(self, schema: Any, namespace: str = "") -> Read:
        """`schema` is decoded JSON. Raises ValueError, LookupError or TypeError for a bad one."""
        if isinstance(schema, str):
            if found := self._named.get(f"{namespace}.{schema}") or self._named.get(schema):
                return found
            raise ValueError(f"the type {schema} is not defined")
        if isinstance(schema, list):
            return _union([self.reader(branch, namespace) for branch in schema])
        kind = schema["type"]
        if kind == "array":
            return _array(self.reader(schema["items"], namespace))
        if kind == "map":
            return _map(self.reader(schema["values"], namespace))
        if kind not in ("record", "error", "enum", "fixed"):
            return _logical(schema, self.reader(kind, namespace))
        name = schema["name"]
        if "." not in name:
            own = schema.get("namespace")
            name = f"{namespace if own is None else own}.{name}".lstrip(".")
        if kind == "enum":
            self._named[name] = _converted(_size, list(schema["symbols"]).__getitem__)
        elif kind == "fixed":
            self._named[name] = _logical(schema, _fixed(int(schema["size"])))
        else:
            fields: list[tuple[str, Read]] = []
            self._named[name] = _record(fields)  # first, since a field may be of this same type
            for field in schema["fields"]:
                read = self.reader(field["type"], name.rpartition(".")[0])
                if read is not _null:  # it takes no bytes, and work must grow with size alone
                    fields.append((str(field["name"]), read))
            if not fields:
                self._named[name] = _null
        return self._named[name]


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint."""
    number = data[at]
    if number > 0x7F:
        number &= 0x7F
        for shift in range(7, 70, 7):
            at += 1
            byte = data[at]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        else:
            raise ValueError("a number has more than ten bytes")
    return (number >> 1) ^ -(number & 1), at + 1


def _size(data: bytes, at: int) -> tuple[int, int]:
    """A length or an index, which is never negative and seldom takes more than two bytes."""
    first = data[at]
    if first & 1:
        raise ValueError("a length or an index is negative")
    if first < 0x80:
        return first >> 1, at + 1
    second = data[at + 1]
    return ((first & 0x7F) >> 1 | second << 6, at + 2) if second < 0x80 else read_long(data, at)


def _null(data: bytes, at: int) -> tuple[None, int]:
    return None, at


def _binary(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = _size(data, at)
    return data[at : at + size], at + size


def _string(data: bytes, at: int) -> tuple[str, int]:
    size, at = _size(data, at)
    try:
        return data[at : at + size].decode(), at + size
    except UnicodeDecodeError:
        return decode(data[at : at + size]), at + size


def _fixed(size: int) -> Read:
    def read(data: bytes, at: int) -> tuple[bytes, int]:
        if at + size > len(data):  # or records of records of these would never meet the end
            raise ValueError("the record is cut short")
        return data[at : at + size], at + size

    return read if size > 0 else _null


def _union(branches: list[Read]) -> Read:
    def read(data: bytes, at: int) -> tuple[Any, int]:
        index, at = _size(data, at)
        return branches[index](data, at)

    return read


def _record(fields: list[tuple[str, Read]]) -> Read:
    def read(data: bytes, at: int) -> tuple[dict[str, Any], int]:
        VALUE_BUDGET.spend(len(fields))
        record = {}
        for name, read_field in fields:
            record[name], at = read_field(data, at)
        return record, at

    return read


def _array(read_item: Read) -> Read:
    def read(data: bytes, at: int) -> tuple[list[Any], int]:
        items: list[Any] = []
        while data[at]:
            count, at = read_long(data, at)
            if count < 0:  # the block's size in bytes follows
                count, at = -count, read_long(data, at)[1]
            if read_item is _null:
                continue
            if count > len(data) - at:
                raise ValueError("an array is cut short")
            VALUE_BUDGET.spend(count)
            for _ in range(count):
                item, at = read_item(data, at)
                items.append(item)
        return items, at + 1

    return read


def _map(read_value: Read) -> Read:
    def read_entry(data: bytes, at: int) -> tuple[tuple[str, Any], int]:
        key, at = _string(data, at)
        value, at = read_value(data, at)
        return (key, value), at

    return _converted(_array(read_entry), dict)


def _converted(read_plain: Read, convert: Callable[[Any], Any]) -> Read:
    def read(data: bytes, at: int) -> tuple[Any, int]:
        value, at = read_plain(data, at)
        return convert(value), at

    return read


def _logical(schema: dict[str, Any], read: Read) -> Read:
    """A logical type that is unknown, or does not suit its base, is ignored, as Avro says."""
    logical, base = str(schema.get("logicalType")), schema["type"]
    stem, _, unit = logical.rpartition("-")
    if logical == "date" and read is read_long:
        return _converted(read, lambda days: moment(days, 86_400 * 10**6, "%Y-%m-%d"))
    if stem.endswith("timestamp") and unit in _MICROSECONDS and read is read_long:
        return _converted(read, lambda count: moment(count, _MICROSECONDS[unit]))
    if logical == "decimal" and base in ("bytes", "fixed") and read is not _null:
        scale = int(schema.get("scale", 0))
        return _converted(read if base == "fixed" else _binary, lambda it: decimal(it, scale))
    if logical == "uuid" and base == "fixed" and schema["size"] == 16:
        return _converted(read, lambda it: UUID(bytes=it))
    return read


def moment(count: int, microseconds: float, form: str = "") -> datetime | str | int:
    """The time `count` units after 1970 began, where a unit has so many microseconds."""
    try:
        found = _EPOCH + timedelta(0, 0, count * microseconds)
    except OverflowError:  # such as the largest long, for "never"
        return count
    return found.strftime(form) if form else found


def decimal(unscaled: bytes, scale: int) -> Decimal | None:
    if len(unscaled) > _LONGEST_DECIMAL:
        return None
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}E{-scale}")


_PRIMITIVES: dict[str, Read] = {
    "null": _null,
    "boolean": lambda data, at: (data[at] != 0, at + 1),
    "int": read_long,
    "long": read_long,
    "float": lambda data, at: (struct.unpack_from("<f", data, at)[0], at + 4),
    "double": lambda data, at: (struct.unpack_from("<d", data, at)[0], at + 8),
    "bytes": _converted(_binary, text_or_bytes),
    "string": _string,
}
