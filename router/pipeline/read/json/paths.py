"""Follows configured paths into a JSON value."""

from typing import Any

from router.pipeline.read.field_names import plain_name
from router.pipeline.read.json.values import named_fields

Path = tuple[str, ...]


def at_paths(value: Any, paths: tuple[Path, ...]) -> list[Any]:
    """Paths start at the record, or inside a Kafka Connect or Debezium envelope."""
    for wrapper in ((), ("payload",), ("payload", "after"), ("after",)):
        if found := [member for path in paths for member in _at_path(value, wrapper + path)]:
            return found
    return []


def _at_path(value: Any, path: Path) -> list[Any]:
    if isinstance(value, dict) and ".".join(path) in value:
        path = (".".join(path),)  # a flattened record has the dots in its keys
    found = [value]
    for step in path:
        found = [member for parent in found for member in _step(parent, step)]
    return [member for member in found if member is not None]


def _step(parent: Any, step: str) -> list[Any]:
    if isinstance(parent, dict):
        if step == "*":
            return list(parent.values())
        return [parent[step] if step in parent else named_fields(parent).get(plain_name(step))]
    if not isinstance(parent, list):
        return []
    if step.isdecimal():
        return parent[int(step) : int(step) + 1]
    return parent if step == "*" else [found for item in parent for found in _step(item, step)]
