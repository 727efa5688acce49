"""The Avro reader against fastavro."""

import io
import json
import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.errors import RouterError
from router.pipeline.read.avro import AvroTypes
from router.pipeline.read.containers.record_files import records
from router.pipeline.read.limits import VALUE_BUDGET

NODE = {"type": "record", "name": "Node", "fields": [{"name": "next", "type": ["null", "Node"]}]}
LEAVES = [
    ("boolean", st.booleans()),
    ("int", st.integers(-(2**31), 2**31 - 1)),
    ({"type": "long", "logicalType": "unheard-of"}, st.integers(-(2**63), 2**63 - 1)),
    ("float", st.floats(width=32, allow_nan=False)),
    ("double", st.floats(allow_nan=False)),
    ("string", st.text() | st.sampled_from([63, 64, 8191, 8192, 2**20]).map("x".__mul__)),
    ({"type": "long", "logicalType": "timestamp-micros"}, st.datetimes(timezones=st.just(UTC))),
    (
        {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        st.decimals(-(10**20), 10**20, places=2).filter(bool),
    ),
]


def record(*types, name="R", **more):
    fields = [{"name": f"f{number}", "type": it} for number, it in enumerate(types)]
    return {"type": "record", "name": name, "fields": fields, **more}


def written(schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def read(schema, data):
    VALUE_BUDGET.renew()
    value, end = AvroTypes().reader(schema)(data, 0)
    assert end == len(data)
    return value


def random_type(chance, depth):
    """A schema, and a strategy for its values."""
    kind = chance.choice(["leaf", "array", "map", "union", "record"]) if depth else "leaf"
    if kind == "leaf":
        return chance.choice(LEAVES)
    inner, values = random_type(chance, depth - 1)
    if kind == "array":
        return {"type": "array", "items": inner}, st.lists(values, max_size=3)
    if kind == "map":
        return {"type": "map", "values": inner}, st.dictionaries(st.text(), values, max_size=3)
    if kind == "union":
        return (inner if isinstance(inner, list) else ["null", inner]), st.none() | values
    other, more = random_type(chance, depth - 1)
    schema = record(inner, other, name=f"R{chance.getrandbits(60)}")
    return schema, st.fixed_dictionaries({"f0": values, "f1": more})


@given(st.integers(), st.data())
def test_it_reads_what_fastavro_writes(seed, data):
    schema, values = random_type(random.Random(seed), 4)
    value = data.draw(values)
    assert read(schema, written(schema, value)) == value


def test_names_are_found_by_their_namespaces():
    def enum(symbol, **names):
        return {"type": "enum", "name": "E", "symbols": [symbol], **names}

    inner = record(enum("B"), "E", "a.E", name="b.Inner")
    schema = record(enum("A"), inner, "E", "b.E", enum("C", namespace="c"), "c.E", namespace="a")
    value = {"f0": "A", "f1": {"f0": "B", "f1": "B", "f2": "A"}, "f2": "A", "f3": "B"}
    value |= {"f4": "C", "f5": "C"}
    assert read(schema, written(schema, value)) == value


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"type": "int", "logicalType": "date"}, date(2024, 2, 29), "2024-02-29"),
        ({"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1, 2**63 - 1),
        (
            {"type": "long", "logicalType": "timestamp-millis"},
            1_700_000_000_123,
            datetime(2023, 11, 14, 22, 13, 20, 123_000, UTC),
        ),
        (
            {"type": "fixed", "name": "D", "size": 4, "logicalType": "decimal", "precision": 5},
            Decimal(-12),
            Decimal(-12),
        ),
        ({"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}, bytes(16), UUID(int=0)),
        ("bytes", "Grüße aus Köln".encode("latin-1"), "Grüße aus Köln"),
        ("bytes", b"\x89PNG\r\n\x1a\n", b"\x89PNG\r\n\x1a\n"),
        ("double", math.inf, math.inf),
    ],
)
def test_logical_types_and_bytes(schema, value, expected):
    assert read(schema, written(schema, value)) == expected


def test_an_array_may_come_in_blocks_that_state_their_size():
    assert read({"type": "array", "items": "int"}, b"\3\4\2\4" + b"\2\6" + b"\0") == [1, 2, 3]


def test_a_count_cannot_cause_more_work_than_the_record_has_bytes():
    huge = written("long", 2**60)
    nothing = record()
    for level in range(60):
        nothing = record(nothing, nothing["name"], name=f"R{level}")
    for items in "null", nothing:
        assert read({"type": "array", "items": items}, huge + b"\0") == []
    with pytest.raises(ValueError, match="cut short"):
        read({"type": "array", "items": {"type": "fixed", "name": "F", "size": 1}}, huge + b"ab")
    with pytest.raises(ValueError, match="negative"):
        read({"type": "array", "items": "string"}, b"\2\1\0")


def test_a_container_file_with_a_deeply_nested_record_is_refused():
    stream, marker, deep = io.BytesIO(), bytes(range(16)), b"\2" * 500_000 + b"\0"
    fastavro.writer(stream, NODE, [{"next": {"next": None}}], sync_marker=marker)
    sound = stream.getvalue()
    assert list(map(json.loads, records(sound, "f"))) == [{"next": {"next": None}}]
    with pytest.raises(RouterError, match="cannot be read as Avro"):
        list(records(sound + b"\2" + written("bytes", deep) + marker, "f"))
