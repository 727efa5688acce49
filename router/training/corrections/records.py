"""JSON objects to corrections, whether the router wrote them or somebody else did."""

import json
from collections.abc import Sequence
from typing import Any

from router.corrections import log
from router.corrections.correction import BadCorrection, Entry, Withdrawal, checked
from router.errors import RouterError
from router.labels import clean
from router.pipeline.read.field_names import TOPIC
from router.pipeline.read.reader import Reader
from router.training.datasets import labels, rows

_AUTHOR_KEY = "corrected_by"


def entry_from(value: Any, reader: Reader, topics: Sequence[str] | None = None) -> Entry:
    """`topics` stand for the object's own, where its neighbours have shown how to read them."""
    if not isinstance(value, dict):
        raise BadCorrection('is not an object, like {"body": ..., "topics": [...]}')
    if log.VERSION_KEY in value:
        return log.decode(value)
    by = author_of(value)
    if value.get("withdraw") is True:
        if not isinstance(value.get("id"), str | int):
            raise BadCorrection('needs the "id" of the message whose correction it withdraws')
        return Withdrawal(clean(str(value["id"])), by=by)
    if (key := _topic_key(value)) is None:
        raise BadCorrection('needs one key "topics", with [] for a message that has none')
    message = reader.read(json.dumps(_message_fields(value, key)))
    return checked(message, topics_in([value])[0] if topics is None else topics, by=by)


def author_of(value: dict[str, Any]) -> str:
    by = value.get(_AUTHOR_KEY)
    return clean(by) if isinstance(by, str) else ""


def bare_id(value: Any) -> str | None:
    """The id in an object that gives topics and no message, such as {"id": 7, "topics": []}."""
    if not isinstance(value, dict) or (key := _topic_key(value)) is None:
        return None
    is_bare = _message_fields(value, key).keys() == {"id"} and type(value["id"]) in (str, int)
    return clean(str(value["id"])) if is_bare else None


def _message_fields(value: dict[str, Any], topic_key: str) -> dict[str, Any]:
    return {
        name: it
        for name, it in value.items()
        if name not in (topic_key, _AUTHOR_KEY) and name.lower() not in TOPIC
    }


def topics_in(values: Sequence[Any]) -> list[labels.Topics]:
    """Whether `"arts, culture"` is one topic or two shows only beside the other lines."""
    keys = [_topic_key(value) if isinstance(value, dict) else None for value in values]
    cells = [key and value[key] for key, value in zip(keys, values, strict=True)]
    return labels.named_in(cells, plural=any(map(labels.is_plural, filter(None, set(keys)))))


def _topic_key(fields: dict[str, Any]) -> str | None:
    try:
        keys = rows.by_name(list(fields), "")
    except RouterError:  # there are two to choose from
        return None
    return keys[0] if len(keys) == 1 else None
