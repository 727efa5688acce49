"""Decoded JSON values and table rows to messages, a batch at a time."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat, starmap
from operator import attrgetter, not_, or_
from typing import Any, NamedTuple, cast

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.documents import read_document
from router.pipeline.read.json.fields import (
    add_bodies,
    check_depth,
    mailboxes,
    scalars,
    texts,
    without_bodies,
)
from router.pipeline.read.json.services import STOCK_TITLES, Service, service_of, string_bytes
from router.pipeline.read.json.shapes import (
    Column,
    Path,
    Rows,
    at_paths,
    by_shape,
    follow,
    read_members,
    replace_where,
)
from router.pipeline.read.mail.headers import header_fields
from router.pipeline.read.passages import joined, merged, one_line
from router.storage.text import decode, encode

Found = list[Message | None]
Embedded = Callable[[list[bytes], int], Found]  # reads whole messages that came in strings


def read_records(
    values: Column, paths: Mapping[str, tuple[Path, ...]], embedded: Embedded, depth: int
) -> list[Message]:
    """`paths` are the configured ones, by field. An id is empty if its record has none."""
    if not paths:
        return _by_names(values, embedded, depth, guess=True)
    nothing = [None] * len(values)
    found = {field: at_paths(values, own) for field, own in paths.items()}
    titles, bodies = found.get("title", nothing), found.get("body", nothing)
    # A record with none of the text paths is of another shape, such as a line of training data.
    fits = [pair != (None, None) for pair in zip(titles, bodies, strict=True)]
    has_body = [
        fit and "body" in paths and isinstance(value, dict)
        for fit, value in zip(fits, values, strict=True)
    ]
    messages = [Message("")] * len(values)
    read = partial(_by_names, embedded=embedded, depth=depth)
    replace_where(messages, has_body, values, partial(read, guess=False))
    replace_where(messages, [not has for has in has_body], values, partial(read, guess=True))
    _overwrite(messages, found, fits)
    return messages


@by_shape
def _by_names(values: Column, embedded: Embedded, depth: int, guess: bool) -> list[Message]:
    """With `guess`, text is also taken from where no known name says that it is."""
    check_depth(depth)
    if isinstance(values, Rows):
        objects = partial(_objects, embedded=embedded, depth=depth, guess=guess)
        if not (service := service_of(values.shape)):
            return objects(values)
        found = _of_service(values, service, lambda it: _contents(it, embedded, depth + 1), depth)
        replace_where(found, [message is None for message in found], values, objects)
        return cast(list[Message], found)
    if isinstance(values[0], list):
        members = read_members(values, lambda it: _by_names(it, embedded, depth + 1, guess))
        return list(map(merged, members))
    if isinstance(values[0], str) and guess:
        inner = embedded(list(map(encode, values)), depth)
        pairs = zip(inner, values, strict=True)
        return [message or Message("", body=texts([text])[0]) for message, text in pairs]
    return [Message("") for _ in values]


@by_shape
def _contents(values: Column, embedded: Embedded, depth: int) -> list[Message]:
    """Whole messages of any form, as bytes or already decoded."""
    if not isinstance(values[0], bytes):
        return _by_names(values, embedded, depth, guess=True)
    pairs = zip(embedded(values, depth), values, strict=True)
    return [message or read_document(data) for message, data in pairs]


def _objects(rows: Rows, embedded: Embedded, depth: int, guess: bool) -> list[Message]:
    messages = without_bodies(rows)
    # A record with a title and a body is a message itself. Any other may be an envelope.
    pairs = zip(messages, rows.first(names.BODY), strict=True)
    may_wrap = [body is None or not message.title for message, body in pairs]
    contents: Found = [None] * len(rows)
    envelopes = _Envelopes(
        lambda values: _by_names(values, embedded, depth + 1, False),
        lambda strings: embedded(strings, depth),
    )
    replace_where(contents, may_wrap, rows, envelopes.contents)
    if not any(contents):
        add_bodies(messages, rows, depth, guess)
        return messages
    if bare := [index for index, inner in enumerate(contents) if inner is None]:
        own = Rows(map(rows.__getitem__, bare), rows.shape)
        add_bodies([messages[index] for index in bare], own, depth, guess)
    return _completed([inner or it for inner, it in zip(contents, messages, strict=True)], messages)


def _overwrite(messages: list[Message], found: dict[str, Column], fits: list[bool]) -> None:
    """What the paths found takes the place of what the usual names gave."""
    if "title" in found:
        for message, title, fit in zip(messages, texts(found["title"]), fits, strict=True):
            if fit:
                message.title = one_line(title)
                message.body = "" if message.body == message.title else message.body
    if "body" in found:
        for message, body, fit in zip(messages, texts(found["body"]), fits, strict=True):
            if fit:
                message.body = body
    if senders := found.get("sender"):
        for message, sender, mailbox in zip(messages, senders, mailboxes(senders), strict=True):
            if sender is not None:
                message.sender_name, message.sender = mailbox
    for field in found.keys() & ("id", "date"):
        for message, value in zip(messages, scalars(found[field]), strict=True):
            if value:
                setattr(message, field, value)


def _of_service(
    rows: Rows, service: Service, read_contents: Callable[[Column], list[Message]], depth: int
) -> Found:
    """None for a record that has nothing at the service's paths, and so only resembles one."""
    packed = _first(rows, service.contents)
    contents = [service.unpack(value) if value else None for value in packed]
    titles, bodies = _text(rows, service.title, depth), _text(rows, service.body, depth)
    fits = [any(found) for found in zip(contents, titles, bodies, strict=True)]
    if not any(fits):
        return [None] * len(rows)
    outer = without_bodies(_plain_records(rows, service))
    previews = texts(rows.first(names.PREVIEW), depth)
    for message, title, body, preview in zip(outer, titles, bodies, previews, strict=True):
        message.title = "" if title in STOCK_TITLES else one_line(title)
        message.body = body or preview
    messages = outer.copy()
    replace_where(messages, contents, contents, read_contents)
    if service.keeps_id:
        for message, own in zip(messages, outer, strict=True):
            message.id = own.id or message.id
    return [it if fit else None for it, fit in zip(_completed(messages, outer), fits, strict=True)]


def _plain_records(rows: Rows, service: Service) -> Column:
    """All but the text, under the usual names."""
    columns = {name: rows.first((name,)) for name in rows.shape.among[names.METADATA]}
    for name, column in (
        ("from", _first(rows, service.sender)),
        ("to", _all(rows, service.recipients)),
        ("date", _first(rows, service.date)),
        ("headers", list(map(header_fields, _first(rows, service.headers)))),
    ):
        usual = columns.get(name, column)
        columns[name] = [found or other for found, other in zip(column, usual, strict=True)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _text(rows: Rows, paths: tuple[str, ...], depth: int) -> list[str]:
    """A list may hold one text in several formats, so each member is a passage of its own."""
    passages = [
        [member for it in found for member in (it if isinstance(it, list) else [it])]
        for found in _all(rows, paths)
    ]
    return list(map(joined, read_members(passages, lambda members: texts(members, depth))))


def _first(rows: Rows, paths: tuple[str, ...]) -> Column:
    return [found[0] if found else None for found in _all(rows, paths)]


def _all(rows: Rows, paths: tuple[str, ...]) -> list[list[Any]]:
    """For each record, what it has at the paths. The empty path is the record itself."""
    steps = [tuple(path.split(".")) if path else () for path in paths]
    columns = [follow(rows, it) for it in steps if not it or it[0] in rows.shape.spellings]
    return [list(filter(None, found)) for found in zip(*columns, strict=True)] or [[]] * len(rows)


_SIGNS_OF_A_MESSAGE = (*names.TITLE, *names.SENDER, "data")
_BLANK = Message("")
_SCALARS = {str, int, float, bool, type(None)}
# Two words and no colon between them open neither mail, JSON, a feed nor base64.
_PROSE = re.compile(r"(?!From )\w[^\s:]*+ ++[^\s:]", re.ASCII)


class _Envelopes(NamedTuple):
    """Opens envelopes whose contents lie at one depth."""

    read_records: Callable[[Column], list[Message]]
    read_bytes: Callable[[list[bytes]], Found]  # mail, JSON or a feed

    def contents(self, rows: Rows) -> Found:
        """None for a record that is no envelope."""
        found: Found = [None] * len(rows)
        has_body = [False] * len(rows)
        for column in rows.each(names.ANY_BODY):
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


def _completed(messages: list[Message], envelopes: list[Message]) -> list[Message]:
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


def _as_bodies(pairs: list[tuple[str, bool]]) -> list[Message]:
    strings = [decode(string_bytes(*pair)) if pair[1] else pair[0] for pair in pairs]
    return [Message("", body=text) for text in texts(strings)]


def _are_messages(values: Column, name: str) -> list[bool]:
    if name in names.ENVELOPE and name not in names.ANY_BODY and name != "source":
        return list(map(isinstance, values, repeat((dict, list))))
    return _look_like_messages(values, name)


@by_shape
def _look_like_messages(values: Column, name: str) -> list[bool]:
    """`body: {"text": ...}` is a text field, and `source: {"title": ...}` a publisher."""
    if not isinstance(values, Rows):
        return [False] * len(values)
    if name in names.ANY_BODY:
        return values.has(_SIGNS_OF_A_MESSAGE)
    pairs = zip(values.has(names.FULL_TEXT), values.has(names.TITLE), strict=True)
    return [has_text and (has_title or name == "source") for has_text, has_title in pairs]
