"""Finds the message inside an envelope, such as Kafka Connect's, Debezium's or a CloudEvent."""

import re
from collections.abc import Callable
from functools import partial
from itertools import repeat, starmap
from operator import attrgetter, not_, or_
from typing import NamedTuple

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.json.fields import texts
from router.pipeline.read.json.shapes import Column, Rows, by_shape, replace_where
from router.pipeline.read.mail.transfer import URL_SAFE, loose_base64
from router.storage.text import decode, encode

Found = list[Message | None]

_TEXT_NAMES = (*names.BODY, *names.HTML)
_SIGNS_OF_A_MESSAGE = (*names.TITLE, *names.SENDER, "data")
_BLANK = Message("")
_SCALARS = {str, int, float, bool, type(None)}
_BASE64 = re.compile(rb"[\w+/-]{24,}+={0,2}")
# Two words and no colon between them open neither mail, JSON, a feed nor base64.
_PROSE = re.compile(r"(?!From )\w[^\s:]*+ ++[^\s:]", re.ASCII)


class Envelopes(NamedTuple):
    """Opens envelopes whose contents lie at one depth."""

    read_records: Callable[[Column], list[Message]]
    read_bytes: Callable[[list[bytes]], Found]  # mail, JSON or a feed

    def contents(self, rows: Rows) -> Found:
        """None for a record that is no envelope."""
        found: Found = [None] * len(rows)
        has_body = [False] * len(rows)
        for column in rows.each(_TEXT_NAMES):
            has_body = list(map(or_, has_body, map(isinstance, column, repeat(str))))
        replace_where(found, has_body, rows, partial(self._search, has_body=True))
        replace_where(found, list(map(not_, has_body)), rows, partial(self._search, has_body=False))
        return found

    def _search(self, rows: Rows, has_body: bool) -> Found:
        wrappers = rows.shape.among[names.ENVELOPE]
        if not has_body:
            others = reversed(rows.shape.text_keys.values())
            wrappers += tuple(name for name in others if name not in names.ENVELOPE)
        found: Found = [None] * len(rows)
        for name in wrappers:
            read = partial(self._under, name=name, has_body=has_body)
            replace_where(found, list(map(not_, found)), rows, read)
            if all(found):
                break
        return found

    def _under(self, rows: Rows, name: str, has_body: bool) -> Found:
        values = rows.first((name,))
        found: Found = [None] * len(rows)
        types = set(map(type, values))
        if not has_body and not types <= _SCALARS:
            replace_where(found, _are_messages(values, name), values, self.read_records)
        if name in names.ENVELOPE and str in types:
            read = partial(self._in_strings, name=name, is_text=name == "payload" and not has_body)
            replace_where(found, [isinstance(value, str) for value in values], rows, read)
        if not any(found):
            return found
        return [
            inner if inner and (inner.body or (inner.title and title is None)) else None
            for inner, title in zip(found, rows.first(names.TITLE), strict=True)
        ]

    def _in_strings(self, rows: Rows, name: str, is_text: bool) -> Found:
        """Mail or JSON in a string, perhaps in base64. With `is_text`, anything else is a body."""
        strings = rows.first((name,))
        are_bytes = [
            isinstance(schema, dict) and schema.get("type") == "bytes"  # as Kafka Connect says it
            for schema in rows.first(("schema",))
        ]
        pairs = list(zip(strings, are_bytes, strict=True))
        found: Found = [None] * len(rows)
        doubtful = [is_bytes or not _PROSE.match(string) for string, is_bytes in pairs]
        replace_where(
            found, doubtful, pairs, lambda it: self.read_bytes(list(starmap(string_bytes, it)))
        )
        if is_text:
            replace_where(found, list(map(not_, found)), pairs, _as_bodies)
        return found


def completed(messages: list[Message], envelopes: list[Message]) -> list[Message]:
    """What a message lacks is taken from its envelope."""
    if envelopes.count(_BLANK) == len(envelopes):
        return messages
    for field in Message.__struct_fields__:
        value_of = attrgetter(field)
        if any(map(value_of, envelopes)) and not all(map(value_of, messages)):
            for message, envelope in zip(messages, envelopes, strict=True):
                if not value_of(message):
                    setattr(message, field, value_of(envelope))
    return messages


def string_bytes(string: str, is_bytes: bool = False) -> bytes:
    """What a string holds: itself, or what it spells in base64."""
    data = encode(string)
    return loose_base64(data.translate(URL_SAFE)) if is_bytes or _BASE64.fullmatch(data) else data


def _as_bodies(pairs: list[tuple[str, bool]]) -> list[Message]:
    strings = [decode(string_bytes(*pair)) if pair[1] else pair[0] for pair in pairs]
    return [Message("", body=text) for text in texts(strings)]


def _are_messages(values: Column, name: str) -> list[bool]:
    if name in names.ENVELOPE and name not in _TEXT_NAMES and name != "source":
        return list(map(isinstance, values, repeat((dict, list))))
    return _look_like_messages(values, name)


@by_shape
def _look_like_messages(values: Column, name: str) -> list[bool]:
    """`body: {"text": ...}` is a text field, and `source: {"title": ...}` a publisher."""
    if not isinstance(values, Rows):
        return [False] * len(values)
    if name in _TEXT_NAMES:
        return values.has(_SIGNS_OF_A_MESSAGE)
    pairs = zip(values.has(names.FULL_TEXT), values.has(names.TITLE), strict=True)
    return [has_text and (has_title or name == "source") for has_text, has_title in pairs]
