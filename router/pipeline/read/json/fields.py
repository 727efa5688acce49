"""A message's fields, from records that keep them under their usual names."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import filterfalse, repeat
from operator import itemgetter
from typing import Any

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.html.markup import ENTITY, HTML_SIGN, readable
from router.pipeline.read.json.shapes import (
    Column,
    Names,
    Rows,
    by_shape,
    null_as_blank,
    read_members,
    replace_where,
)
from router.pipeline.read.limits import MAX_DEPTH, Memo, too_deep
from router.pipeline.read.mail.headers import addresses, bracketed, header_text, name_and_address
from router.pipeline.read.passages import joined, joined_pair
from router.storage.text import without_surrogates

Mailbox = tuple[str, str]  # a name and an address


@null_as_blank
def texts(values: Column, depth: int = 0, is_html: bool = False) -> list[str]:
    """What a person would see of each value."""
    if isinstance(values[0], str):
        strings = _valid(values)
        if is_html:
            return [readable(text, is_html=True) for text in strings]
        return _readable_each(strings)
    if not isinstance(values[0], list | tuple | dict):
        return scalars(values)
    check_depth(depth)
    if not isinstance(values, Rows):
        lines = read_members(values, lambda members: texts(members, depth + 1, is_html))
        return ["\n".join(filter(None, own)) for own in lines]
    columns = [texts(column, depth + 1) for column in values.each(names.INNER_TEXT)]
    found = list(map(joined, zip(*columns, strict=True))) or [""] * len(values)
    unnamed = [not has_text for has_text in values.has(names.INNER_TEXT)]
    replace_where(found, unnamed, values, lambda rows: other_texts(rows, depth + 1))
    return found


def _readable_each(strings: list[str]) -> list[str]:
    """Most text has no markup, and looking for its signs here saves a call for each."""
    has_tag, has_entity = HTML_SIGN.search, ENTITY.search
    return [
        readable(text)
        if ("<" in text and has_tag(text, text.find("<")))
        or ("&" in text and has_entity(text, text.find("&")))
        or "\x1b" in text
        else text
        for text in strings
    ]


def other_texts(rows: Rows, depth: int, least_words: int = 2) -> list[str]:
    """For records with no text under a known name: what reads like prose, and is no label."""
    keys = [key for key, name in rows.shape.text_keys.items() if name not in names.TITLE]
    return [text or "" for text in _prose_under(keys, rows, depth, least_words)]


def _prose_under(keys: Iterable[Any], rows: Rows, depth: int, least: int) -> list[str | None]:
    columns = [_prose(rows.at(key), depth + 1, least) for key in keys]
    columns = [column for column in columns if column.count(None) < len(rows)]
    if len(columns) == 1:
        return columns[0]
    return list(map(_lines, zip(*columns, strict=True))) or [None] * len(rows)


@by_shape
def _prose(values: Column, depth: int, least: int) -> list[str | None]:
    check_depth(depth)
    if isinstance(values, Rows):
        return _prose_under(values.shape.text_keys, values, depth, least)
    if isinstance(values[0], list):
        return list(map(_lines, read_members(values, lambda it: _prose(it, depth + 1, least))))
    found: list[str | None] = [None] * len(values)
    if isinstance(values[0], str):
        # Scripts without spaces are judged by length.
        is_prose = [
            len(text.split(None, least)) >= least or (len(text) > 2 * least and not text.isascii())
            for text in values
        ]
        replace_where(found, is_prose, values, texts)
    return found


def _lines(passages: Iterable[str | None]) -> str | None:
    present = [passage for passage in passages if passage is not None]
    return "\n".join(present) if present else None


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep("the JSON")


def scalar(value: Any) -> str:
    return scalars([value])[0]


@null_as_blank
def scalars(values: Column) -> list[str]:
    """Also from a list's first member, or from a wrapper such as MongoDB's {"$oid": ...}."""
    if isinstance(values, Rows):
        keys = values.shape.keys
        return scalars(values.at(keys[0])) if len(keys) == 1 else [""] * len(values)
    if isinstance(values[0], list):
        return scalars(_first_members(values))
    if values[0] is None or isinstance(values[0], bool):
        return [""] * len(values)
    if isinstance(values[0], int):
        return list(map(str, values))
    written = values if isinstance(values[0], str) else list(map(str, values))
    return list(map(str.strip, _valid(written)))


def _valid(strings: list[str]) -> list[str]:
    """An escape can spell half a character. Encoding is the quickest way to find one."""
    try:
        for text in filterfalse(str.isascii, strings):
            text.encode()
    except UnicodeEncodeError:
        return list(map(without_surrogates, strings))
    return strings


# Bare addresses, one a line. They need no parsing, and seldom repeat enough to be remembered.
_PLAIN_ADDRESSES = re.compile(r"(?:[\w.+-]++@[\w.-]++\n|)*+", re.ASCII)
_mailboxes = Memo[str, Mailbox](lambda text: name_and_address(header_text(text.encode())))


@null_as_blank
def mailboxes(values: Column) -> list[Mailbox]:
    """From text as in a From header, an object, or the first of a list of either."""
    if isinstance(values, Rows):
        inner = mailboxes(values.first(names.INNER_ADDRESS))
        stated = scalars(values.first(names.INNER_NAME))
        return [(own or name, address) for own, (name, address) in zip(stated, inner, strict=True)]
    if isinstance(values[0], list):
        return mailboxes(_first_members(values))
    written = scalars(values if all(values) else [value or None for value in values])
    lines = "\n".join(written) + "\n"
    if _PLAIN_ADDRESSES.fullmatch(lines) and lines.count("\n") == len(written):
        return list(zip(repeat(""), lines.lower().split()))
    return list(map(_mailboxes.__getitem__, written))


@by_shape
def recipients(values: Column) -> list[str]:
    """As a To header would have them."""
    if isinstance(values, Rows):
        return [address for _, address in mailboxes(values)]
    if isinstance(values[0], list):
        return list(map(" ".join, read_members(values, recipients)))
    return scalars(values)


def _first_members(lists: Column) -> Column:
    return [members[0] if members else None for members in lists]


_NOT_SUBJECT = tuple(name for name in names.TITLE if name != "subject")
_WORDS_BESIDE_A_TITLE = 4  # the fewest that a string of an unknown name needs to be read


@by_shape
def without_bodies(rows: Column) -> list[Message]:
    """Each record's message, with all but its body."""
    assert isinstance(rows, Rows)
    if "headers" not in rows.shape.spellings:
        return _without_bodies(rows)
    # The space keeps a header from overwriting the record's own key, and is no part of its name.
    return _without_bodies(
        [
            {**row, **{f" {name}": value for name, value in headers.items()}}
            if isinstance(headers, dict)
            else row
            for row, headers in zip(rows, rows.first(("headers",)), strict=True)
        ]
    )


@by_shape
def _without_bodies(rows: Column) -> list[Message]:
    assert isinstance(rows, Rows)
    blank = [""] * len(rows)

    def field(wanted: Names, read: Callable[[Column], list[str]]) -> list[str]:
        return read(rows.first(wanted)) if rows.shape.among[wanted] else blank

    sender_names, senders = field(names.SENDER_NAME, scalars), blank
    if rows.shape.among[names.SENDER]:
        found = mailboxes(rows.first(names.SENDER))
        senders = list(map(itemgetter(1), found))
        sender_names = [own or other for (own, _), other in zip(found, sender_names, strict=True)]
    return list(
        map(
            Message,
            _ids(rows),
            _titles(rows) if rows.shape.among[names.TITLE] else blank,
            blank,
            sender_names,
            senders,
            field(names.LIST_ID, _list_ids),
            _recipients(rows) or blank,
            field(names.DATE, scalars),
            field(names.LINK, scalars),
        )
    )


def _ids(rows: Rows) -> list[str]:
    """Any but a plain `id` may be a Message-ID, in brackets."""
    ids = scalars(rows.first(names.ID))
    if "<" not in "".join(ids):
        return ids
    pairs = zip(ids, rows.has(("id",)), strict=True)
    return [own if is_plain else bracketed(own) for own, is_plain in pairs]


def _titles(rows: Rows) -> list[str]:
    values = rows.first(names.TITLE)
    if list in map(type, values):  # a list under `subject` names categories, if there is a headline
        pairs = zip(values, rows.first(_NOT_SUBJECT), strict=True)
        values = [(other or value) if type(value) is list else value for value, other in pairs]
    titles = texts(values)
    if "=?" not in "".join(titles):
        return titles
    return [header_text(title.encode()) if "=?" in title else title for title in titles]


def _list_ids(values: Column) -> list[str]:
    return [bracketed(text).lower() for text in scalars(values)]


_addresses = Memo[str, str](lambda text: addresses(text.encode()))


def _recipients(rows: Rows) -> list[str]:
    columns = map(recipients, rows.each(names.RECIPIENTS))
    return [_addresses[" ".join(own)] for own in zip(*columns, strict=True)]


def add_bodies(messages: list[Message], rows: Rows, depth: int, guess: bool) -> None:
    """With `guess`, a record that has no text under a known name gives its other prose."""
    bodies = _named_bodies(rows, depth)
    if guess and not all(bodies) and "body" not in rows.shape.spellings:
        untitled = [not (body or it.title) for body, it in zip(bodies, messages, strict=True)]
        titled = [not body and it.title for body, it in zip(bodies, messages, strict=True)]
        prose = partial(other_texts, depth=depth)
        replace_where(bodies, untitled, rows, prose)
        replace_where(bodies, titled, rows, partial(prose, least_words=_WORDS_BESIDE_A_TITLE))
    for message, body in zip(messages, bodies, strict=True):
        message.body = body


def _named_bodies(rows: Rows, depth: int) -> list[str]:
    plain, html = rows.each(names.BODY), rows.each(names.HTML)
    columns = [texts(it, depth) for it in plain] + [texts(it, depth, True) for it in html]
    bodies = columns[0] if columns else [""] * len(rows)
    if len(columns) == 2:
        bodies = [
            one + other if first is None or second is None else joined_pair(one, other)
            for first, second, one, other in zip(*plain, *html, *columns, strict=True)
        ]
    elif len(columns) > 2:
        each_row = zip(zip(*plain, *html, strict=True), zip(*columns, strict=True), strict=True)
        bodies = [
            "".join(own) if values.count(None) == len(columns) - 1 else joined(own)
            for values, own in each_row
        ]
    if rows.shape.among[names.PREVIEW]:
        lacking = [not body for body in bodies]
        replace_where(bodies, lacking, rows.first(names.PREVIEW), lambda it: texts(it, depth))
    return bodies
