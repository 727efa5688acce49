"""Follows configured paths into JSON values."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from router.pipeline.read.field_names import plain_name
from router.pipeline.read.json.shapes import Column, Rows, by_shape, read_members, replace_where

Path = tuple[str, ...]
_ENVELOPES = ((), ("payload",), ("payload", "after"), ("after",))  # Kafka Connect's and Debezium's


def first_steps(paths: Mapping[str, tuple[Path, ...]]) -> frozenset[str]:
    """The plain names of the keys at which the paths of all fields start."""
    return frozenset(plain_name(path[0]) for own in paths.values() for path in own)


def at_paths(values: Column, paths: tuple[Path, ...]) -> Column:
    """For each value, what the paths lead to: one member, a list of them, or None.

    Paths start at the record, or else inside its envelope.
    """
    found: Column = [None] * len(values)
    for envelope in _ENVELOPES:
        look = partial(_at_any, paths=[envelope + path for path in paths])
        replace_where(found, [member is None for member in found], values, look)
        if None not in found:
            break
    return found


@by_shape
def _at_any(values: Column, paths: list[Path]) -> Column:
    if isinstance(values, Rows):  # a flattened record has the dots in its keys
        paths = [(key,) if (key := ".".join(path)) in values[0] else path for path in paths]
    columns = [follow(values, path) for path in paths]
    return columns[0] if len(columns) == 1 else list(map(_present, zip(*columns, strict=True)))


def follow(values: Column, path: Path) -> Column:
    return _step(values, path) if path else values


@by_shape
def _step(values: Column, path: Path) -> Column:
    step, rest = path[0], path[1:]
    if isinstance(values, Rows):
        if step == "*":
            return _step([list(record.values()) for record in values], path)
        named = values.at(step) if step in values[0] else values.first((plain_name(step),))
        return follow(named, rest)
    if not isinstance(values[0], list):
        return [None] * len(values)
    if step.isdecimal():
        index = int(step)
        return follow([it[index] if index < len(it) else None for it in values], rest)
    in_each = partial(follow, path=rest if step == "*" else path)
    return list(map(_present, read_members(values, in_each)))


def _present(members: Iterable[Any]) -> Column | None:
    return [member for member in members if member is not None] or None
