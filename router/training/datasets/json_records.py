"""Labelled JSON: a record a line, an array of records, or one record."""

import json
import re
from collections.abc import Iterator
from typing import Any

from router.errors import RouterError
from router.pipeline.read.containers import json_values
from router.training.datasets import field_names, labels
from router.training.datasets.labels import Topics
from router.training.datasets.options import Options
from router.training.datasets.record import Record

Fields = dict[str, Any]
_COMMENT = re.compile(r"^(?:#|//|```).*", re.MULTILINE)
_WRAPPERS = ("data", "rows", "records", "examples", "items", "articles", "messages", "results")


def parse(text: str, name: str) -> list[Fields]:
    try:
        found = [_fields(value, name) for value in json_values.values(_COMMENT.sub("", text))]
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise RouterError(f"{name}, line {error.lineno}: broken JSON: {cause}") from None
    return _unwrapped(found[0]) if len(found) == 1 else found


def topic_key(rows: list[Fields], name: str, options: Options, *, filed: bool) -> str | None:
    """Where a folder has given a topic already, only a plainly named key overrules it."""
    keys = _keys(rows)
    if not options.topic_column:
        return field_names.topic_field(_one_spelling(keys), name, only_sure=filed)
    if any(_at(row, options.topic_column) is not None for row in rows):
        return options.topic_column
    return None if filed else field_names.named(options.topic_column, keys, name)


def no_topics(rows: list[Fields], name: str) -> RouterError:
    return RouterError(
        f'{name}: no record has "topics"; name the key with --topic-column '
        f"(there are {field_names.listing(_keys(rows))})"
    )


def records(
    rows: list[Fields], name: str, options: Options, key: str | None, given: Topics
) -> Iterator[Record]:
    """With no `key`, every record has the `given` topics."""
    for path in options.text_columns:
        if all(_at(row, path) is None for row in rows):
            field_names.named(path, _keys(rows), name)
    topics = [given] * len(rows)
    if key:
        topics = labels.topics_of([_at(r, key) for r in rows], plural=field_names.is_plural(key))
    for row, its_topics in zip(rows, topics, strict=True):
        yield Record(_without_labels(row, key, options.text_columns), its_topics)


def _fields(value: json_values.Value, name: str) -> Fields:
    if isinstance(value.parsed, str):
        return {"body": value.parsed}
    if not isinstance(value.parsed, dict):
        raise RouterError(f'{name}, line {value.line}: is not an object, like {{"body": ...}}')
    return value.parsed


def _unwrapped(document: Fields) -> list[Fields]:
    """The records in `{"data": [...]}`."""
    if not any(field_names.key(key) in field_names.TOPIC for key in document):
        for inner in map(document.get, _WRAPPERS):
            if inner and isinstance(inner, list) and all(isinstance(row, dict) for row in inner):
                return inner
    return [document]


def _keys(rows: list[Fields]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _one_spelling(keys: list[str]) -> list[str]:
    return list({field_names.key(key): key for key in reversed(keys)}.values())[::-1]


def _at(row: Fields, path: str) -> Any:
    """The value of a key in any letter case, or at a path such as `meta.topic`."""
    if path in row:
        return row[path]
    wanted = field_names.key(path)
    for key in row:
        if field_names.key(key) == wanted:
            return row[key]
    first, dot, rest = path.partition(".")
    inner = _at(row, first) if dot else None
    return _at(inner, rest) if isinstance(inner, dict) else None


def _without_labels(row: Fields, topic_key: str | None, text_keys: tuple[str, ...]) -> Fields:
    if text_keys:
        kept = field_names.ID + field_names.DATE + field_names.SENDER
        fields = {key: value for key, value in row.items() if field_names.key(key) in kept}
        texts = {path: _text(_at(row, path)) for path in text_keys}
        titles = [texts.pop(p) for p in list(texts) if field_names.key(p) in field_names.TITLE]
        return {**fields, "title": " ".join(titles), "body": "\n".join(texts.values())}
    fields = _without(row, topic_key) if topic_key else row
    return {key: value for key, value in fields.items() if key.lower() not in field_names.TOPIC}


def _without(row: Fields, path: str) -> Fields:
    first, dot, rest = path.partition(".")
    if dot and isinstance(row.get(first), dict):
        return {**row, first: _without(row[first], rest)}
    return {key: value for key, value in row.items() if key.casefold() != path.casefold()}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    return "" if value is None else str(value)
