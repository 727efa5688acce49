"""A decoded JSON value or table row to a message."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.json.paths import Path, at_paths
from router.pipeline.read.json.values import (
    Fields,
    first_of,
    has_any,
    mailbox,
    named_fields,
    other_text,
    recipients_of,
    scalar,
    text_of,
)
from router.pipeline.read.limits import MAX_DEPTH, too_deep
from router.pipeline.read.mail.addresses import addresses, bracketed
from router.pipeline.read.mail.encoded_words import header_text
from router.pipeline.read.mail.transfer import URL_SAFE, loose_base64
from router.pipeline.read.passages import joined
from router.pipeline.read.text.charsets import decode, encode

_TEXT_NAMES = frozenset((*names.BODY, *names.HTML))
_BASE64 = re.compile(rb"[\w+/-]{24,}+={0,2}")


class Records:
    """`paths` are the configured ones, by field. `embedded` reads a whole message in a string."""

    def __init__(
        self,
        paths: Mapping[str, tuple[Path, ...]],
        embedded: Callable[[bytes, int], Message | None],
    ) -> None:
        self._paths = paths
        self._embedded = embedded

    def read(self, value: Any, depth: int = 0) -> Message:
        """The id is empty if the record has none."""
        message = self._usual(value, depth)
        if self._paths:
            self._apply_paths(message, value)
        return message

    def _usual(self, value: Any, depth: int, *, guess: bool = True) -> Message:
        """With `guess`, a record that has no text field of a known name gives its prose."""
        if depth > MAX_DEPTH:
            raise too_deep("the JSON")
        if isinstance(value, list):
            return merged([self._usual(member, depth + 1, guess=guess) for member in value])
        if isinstance(value, str) and guess:
            return self._embedded(encode(value), depth) or Message("", body=text_of(value))
        if not isinstance(value, dict):
            return Message("")
        fields = named_fields(value)
        message = _described(fields)
        is_whole = message.title and has_any(fields, names.BODY)
        if not is_whole and (inner := self._inner(fields, depth)):
            return _filled(inner, message)
        message.body = _body(fields, depth)
        if guess and not message.body and "body" not in map(plain_name, value):
            message.body = other_text(fields, bool(message.title), depth)
        return message

    def _inner(self, fields: Fields, depth: int) -> Message | None:
        """The message inside an envelope."""
        has_body = any(isinstance(fields.get(name), str) for name in _TEXT_NAMES & fields.keys())
        wrappers = [name for name in names.ENVELOPE if name in fields]
        if not has_body:
            wrappers += [
                name for name in fields if name not in names.ENVELOPE and may_hold_text(name)
            ]
        for name in wrappers:
            value, inner = fields[name], None
            if isinstance(value, str) and name in names.ENVELOPE:
                inner = self._in_string(value, name == "payload" and not has_body, fields, depth)
            elif not has_body and _is_message(value, name):
                inner = self._usual(value, depth + 1, guess=False)
            if inner and (inner.body or (inner.title and not has_any(fields, names.TITLE))):
                return inner
        return None

    def _in_string(self, value: str, is_text: bool, fields: Fields, depth: int) -> Message | None:
        """Mail or JSON in a string, perhaps in base64 as Kafka Connect writes `bytes`."""
        data = encode(value)
        schema = fields.get("schema")
        is_bytes = isinstance(schema, dict) and schema.get("type") == "bytes"
        decoded = (
            loose_base64(data.translate(URL_SAFE)) if is_bytes or _BASE64.fullmatch(data) else data
        )
        inner = self._embedded(decoded, depth)
        if inner is None and is_text:
            return Message("", body=text_of(decode(decoded) if is_bytes else value))
        return inner

    def _apply_paths(self, message: Message, value: Any) -> None:
        found = {field: at_paths(value, paths) for field, paths in self._paths.items()}
        # A record with none of the text paths is of another shape, such as a line of training data.
        if found.get("title") or found.get("body"):
            if "title" in found:
                message.title = " ".join(text_of(found["title"]).split())
            if "body" in found:
                message.body = text_of(found["body"])
            elif message.body == message.title:
                message.body = ""
        if found.get("sender"):
            message.sender_name, message.sender = mailbox(found["sender"])
        message.id = scalar(found.get("id")) or message.id
        message.date = scalar(found.get("date")) or message.date


def merged(messages: list[Message]) -> Message:
    """Several messages that arrived as one, and have to be read as one."""
    if len(messages) == 1:
        return messages[0]
    texts = (text for message in messages for text in (message.title, message.body) if text)
    return Message("", body="\n".join(texts))


def _is_message(value: Any, name: str) -> bool:
    """`body: {"text": ...}` is a text field, and `source: {"title": ...}` a publisher."""
    if name in names.ENVELOPE and name not in _TEXT_NAMES and name != "source":
        return isinstance(value, dict | list)
    if isinstance(value, list):
        return False
    fields = named_fields(value) if isinstance(value, dict) else {}
    if name in _TEXT_NAMES:
        return has_any(fields, (*names.TITLE, *names.SENDER, "data"))
    return has_any(fields, names.FULL_TEXT) and (name == "source" or has_any(fields, names.TITLE))


def _described(fields: Fields) -> Message:
    """Everything but the body."""
    if isinstance(headers := fields.get("headers"), dict):
        fields = named_fields(headers) | fields
    own_id = scalar(first_of(fields, names.ID))
    name, address = mailbox(first_of(fields, names.SENDER))
    recipients = [recipients_of(fields[name]) for name in names.RECIPIENTS if name in fields]
    title = text_of(first_of(fields, names.TITLE))
    return Message(
        own_id if "id" in fields else bracketed(own_id),
        header_text(title.encode()) if "=?" in title else title,
        "",
        name or scalar(first_of(fields, names.SENDER_NAME)),
        address,
        bracketed(scalar(fields.get("listid"))).lower(),
        addresses(" ".join(recipients).encode()) if recipients else "",
        scalar(first_of(fields, names.DATE)),
        scalar(first_of(fields, names.LINK)),
    )


def _filled(inner: Message, outer: Message) -> Message:
    for field in Message.__struct_fields__:
        setattr(inner, field, getattr(inner, field) or getattr(outer, field))
    return inner


def _body(fields: Fields, depth: int) -> str:
    texts = [text_of(fields[name], depth) for name in names.BODY if name in fields]
    texts += [text_of(fields[name], depth, is_html=True) for name in names.HTML if name in fields]
    if len(texts) == 1 and texts[0]:
        return texts[0]
    return joined(texts) or text_of(first_of(fields, names.PREVIEW), depth)
