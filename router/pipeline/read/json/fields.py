"""A message's fields, from records that keep them under their usual names."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.json.shapes import Column, Names, Rows, by_shape, replace_where
from router.pipeline.read.json.values import mailboxes, other_texts, recipients, scalars, texts
from router.pipeline.read.mail.addresses import addresses, bracketed
from router.pipeline.read.mail.encoded_words import header_text
from router.pipeline.read.memo import Memo
from router.pipeline.read.passages import joined, joined_pair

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
