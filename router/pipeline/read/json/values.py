"""Text, ids and addresses out of JSON values of any shape."""

from collections.abc import Iterator
from typing import Any

from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.html.markup import readable
from router.pipeline.read.limits import MAX_DEPTH, too_deep
from router.pipeline.read.mail.addresses import name_and_address
from router.pipeline.read.mail.encoded_words import header_text
from router.pipeline.read.passages import joined
from router.pipeline.read.text.charsets import without_surrogates

Fields = dict[str, Any]  # by plain name, without the empty ones
_PROSE_WORDS = 4


def named_fields(record: dict[Any, Any]) -> Fields:
    return {
        plain_name(name): value for name, value in reversed(record.items()) if value or value == 0
    }


def has_any(fields: Fields, wanted: tuple[str, ...]) -> bool:
    return not fields.keys().isdisjoint(wanted)


def first_of(fields: Fields, wanted: tuple[str, ...]) -> Any:
    return next((fields[name] for name in wanted if name in fields), None)


def text_of(value: Any, depth: int = 0, *, is_html: bool = False) -> str:
    if isinstance(value, str):
        return readable(without_surrogates(value), is_html=is_html)
    if depth > MAX_DEPTH:
        raise too_deep("the JSON")
    if isinstance(value, list | tuple):
        return "\n".join(
            filter(None, (text_of(item, depth + 1, is_html=is_html) for item in value))
        )
    if isinstance(value, dict):
        fields = named_fields(value)
        texts = [text_of(fields[name], depth + 1) for name in names.INNER_TEXT if name in fields]
        return joined(texts) if texts else other_text(fields, False, depth + 1)
    return scalar(value)


def other_text(fields: Fields, has_title: bool, depth: int) -> str:
    """With no field of a known name, whatever reads like prose and is no label."""
    least = _PROSE_WORDS if has_title else 2
    others = {name: value for name, value in fields.items() if name not in names.TITLE}
    return "\n".join(
        text_of(text)
        for text in _strings(dict(reversed(others.items())), depth)
        if len(text.split(None, least)) >= least or (len(text) > 2 * least and not text.isascii())
    )


def _strings(value: Any, depth: int) -> Iterator[str]:
    pending = [(value, depth)]
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise too_deep("the JSON")
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            pending += [(item, depth + 1) for item in reversed(value)]
        elif isinstance(value, dict):
            items = reversed(value.items())
            pending += [
                (item, depth + 1) for name, item in items if may_hold_text(plain_name(name))
            ]


def scalar(value: Any) -> str:
    """Also from a list's first member, or from a wrapper such as MongoDB's {"$oid": ...}."""
    while isinstance(value, list | dict) and value:
        if isinstance(value, dict) and len(value) > 1:
            return ""
        value = value[0] if isinstance(value, list) else next(iter(value.values()))
    if value is None or isinstance(value, bool | list | dict):
        return ""
    return without_surrogates(str(value)).strip()


def mailbox(value: Any) -> tuple[str, str]:
    while isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict):
        return name_and_address(header_text(scalar(value).encode())) if value else ("", "")
    fields = named_fields(value)
    inner = first_of(fields, names.INNER_ADDRESS)
    name, address = mailbox(inner)
    return scalar(first_of(fields, ("name", "displayname", "username"))) or name, address


def recipients_of(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(recipients_of, value))
    return mailbox(value)[1] if isinstance(value, dict) else scalar(value)
