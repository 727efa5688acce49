"""A decoded JSON value or table row to a message."""

import binascii
from collections.abc import Callable, Mapping
from typing import Any

from router.read import field_names as names
from router.read.addresses import addresses, bracketed
from router.read.charsets import encode
from router.read.encoded_words import header_text
from router.read.json_paths import Path, at_paths
from router.read.json_values import (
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
from router.read.limits import MAX_DEPTH, too_deep
from router.read.message import Message
from router.read.passages import joined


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

    def _usual(self, value: Any, depth: int) -> Message:
        if depth > MAX_DEPTH:
            raise too_deep("the JSON")
        if isinstance(value, list):
            return merged([self._usual(member, depth + 1) for member in value])
        if isinstance(value, str):
            return self._embedded(encode(value), depth) or Message("", body=text_of(value))
        if not isinstance(value, dict):
            return Message("")
        fields = named_fields(value)
        message = _described(fields)
        inner = (
            None if message.title and has_any(fields, names.BODY) else self._inner(fields, depth)
        )
        if inner is not None:
            return _filled(inner, message)
        message.body = _body(fields, depth) or other_text(fields, bool(message.title), depth)
        return message

    def _inner(self, fields: Fields, depth: int) -> Message | None:
        """The message inside an envelope."""
        has_body = any(isinstance(fields.get(name), str) for name in (*names.BODY, *names.HTML))
        for name in names.ENVELOPE:
            value, inner = fields.get(name), None
            if isinstance(value, str):
                inner = self._embedded(_payload_bytes(value, fields), depth)
                if inner is None and name == "payload" and not has_body:
                    inner = Message(
                        "", body=text_of(_payload_bytes(value, fields).decode(errors="replace"))
                    )
            elif isinstance(value, dict | list) and not has_body and _is_message(value, name):
                inner = self._usual(value, depth + 1)
            if inner and (inner.title or inner.body):
                return inner
        return None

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
    """`body: {"text": ...}` is a text field. With a title or an envelope, it is a message."""
    if name == "source":
        return isinstance(value, dict) and has_any(
            named_fields(value), names.TITLE + names.BODY[6:]
        )
    if name not in names.BODY:
        return True
    return isinstance(value, dict) and has_any(named_fields(value), names.TITLE + names.SENDER)


def _payload_bytes(value: str, fields: Fields) -> bytes:
    """Kafka Connect writes a payload of type `bytes` in base64."""
    schema = fields.get("schema")
    if isinstance(schema, dict) and schema.get("type") == "bytes":
        try:
            return binascii.a2b_base64(value, strict_mode=True)
        except ValueError:
            pass
    return encode(value)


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
