"""Reads the records of the services in `services`, by following their paths."""

from collections.abc import Callable
from typing import Any

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.json.envelopes import Found, completed
from router.pipeline.read.json.fields import without_bodies
from router.pipeline.read.json.paths import follow
from router.pipeline.read.json.services import STOCK_TITLES, Service
from router.pipeline.read.json.shapes import Column, Rows, read_members, replace_where
from router.pipeline.read.json.values import texts
from router.pipeline.read.mail.headers import header_fields
from router.pipeline.read.passages import joined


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
        message.title = "" if title in STOCK_TITLES else " ".join(title.split())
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
