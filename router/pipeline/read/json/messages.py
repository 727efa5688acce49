"""Decoded JSON values and table rows to messages, a batch at a time."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.documents import read_document
from router.pipeline.read.json.envelopes import Envelopes, Found, completed
from router.pipeline.read.json.fields import (
    add_bodies,
    check_depth,
    mailboxes,
    scalars,
    texts,
    without_bodies,
)
from router.pipeline.read.json.services import STOCK_TITLES, Service, service_of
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
from router.pipeline.read.passages import joined, one_line
from router.storage.text import encode


def read_service(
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
    return [it if fit else None for it, fit in zip(completed(messages, outer), fits, strict=True)]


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


def merged(messages: list[Message]) -> Message:
    """Several messages that arrived as one, and have to be read as one."""
    if len(messages) == 1:
        return messages[0]
    passages = (text for message in messages for text in (message.title, message.body) if text)
    return Message("", body="\n".join(passages))


@by_shape
def _by_names(values: Column, embedded: Embedded, depth: int, guess: bool) -> list[Message]:
    """With `guess`, text is also taken from where no known name says that it is."""
    check_depth(depth)
    if isinstance(values, Rows):
        objects = partial(_objects, embedded=embedded, depth=depth, guess=guess)
        if not (service := service_of(values.shape)):
            return objects(values)
        found = read_service(values, service, lambda it: _contents(it, embedded, depth + 1), depth)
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
    envelopes = Envelopes(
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
    return completed([inner or it for inner, it in zip(contents, messages, strict=True)], messages)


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
