"""Labelled JSON: a record a line, an array of records, or one record."""

import json

from router.errors import RouterError
from router.pipeline.read.containers import json_values
from router.pipeline.read.containers.tables.table import Fields
from router.pipeline.read.field_names import TOPIC, plain_name

_WRAPPERS = ("data", "rows", "records", "examples", "items", "articles", "messages", "results")


def parse(text: str, name: str) -> list[Fields]:
    try:
        found = [_fields(value, name) for value in json_values.values(text)]
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise RouterError(f"{name}, line {error.lineno}: broken JSON: {cause}") from None
    return _unwrapped(found[0]) if len(found) == 1 else found


def _fields(value: json_values.Value, name: str) -> Fields:
    match value.parsed:
        case dict() as fields:
            return fields
        case str() as text:
            return {"body": text}
    raise RouterError(f'{name}, line {value.line}: is not an object, like {{"body": ...}}')


def _unwrapped(document: Fields) -> list[Fields]:
    """The records in `{"data": [...]}`."""
    if TOPIC.isdisjoint(map(plain_name, document)):
        for inner in map(document.get, _WRAPPERS):
            if inner and isinstance(inner, list) and all(isinstance(row, dict) for row in inner):
                return inner
    return [document]
