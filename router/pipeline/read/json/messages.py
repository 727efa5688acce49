"""A decoded JSON value or a table row as a message, out of any envelope that it came in.

This is the one place that knows what a record means. The templates only learn from it.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import astuple

from router.message import Message, content_id
from router.pipeline.read import field_names as names
from router.pipeline.read.documents import read_document
from router.pipeline.read.feed.items import absolute, json_feed_items
from router.pipeline.read.json import fields
from router.pipeline.read.json.fields import Paths, Record, scalar, text_of
from router.pipeline.read.json.pages import may_list_messages, page_results
from router.pipeline.read.json.services import Service, service_of, string_bytes
from router.pipeline.read.passages import merged, one_line
from router.storage.text import decode, encode

_WORDS_BESIDE_A_TITLE = 4  # the fewest that a string of an unknown name needs to be read
_SIGNS_OF_A_MESSAGE = (*names.TITLE, *names.SENDER, "data")
# Two words and no colon between them open neither mail, JSON, a feed nor base64.
_PROSE = re.compile(r"(?!From )\w[^\s:]*+ ++[^\s:]", re.ASCII)


class JsonReader:
    """A message's id is empty if its record has none."""

    def __init__(self, paths: Paths, embedded: Callable[[bytes, int], Message | None]) -> None:
        """`embedded` reads what came in a string."""
        self._paths, self._embedded = paths, embedded

    def read(self, value: Any, depth: int) -> Message:
        """A feed or a page of results that was not split is read as one message."""
        if not (isinstance(value, dict) and may_list_messages(tuple(value))):
            return self._record(value, depth)
        if (items := json_feed_items(value)) is not None:
            message = merged([self._record(item, depth) for item in items])
            message.feed = scalar(value.get("feed_url"))
            message.link = message.link and absolute(message.link, message.feed)
            message.id = message.id or (content_id(msgspec.json.encode(message)) if items else "")
            return message
        if results := page_results(value, self._paths):
            return merged([self._record(result, depth + 1) for result in results])
        return self._record(value, depth)

    def _record(self, value: Any, depth: int) -> Message:
        """What the paths find takes the place of what the usual names give."""
        if not self._paths:
            return self._by_names(value, depth, guess=True)
        found = {field: fields.at_paths(value, paths) for field, paths in self._paths.items()}
        # A record with none of the text paths is of another shape, such as a line of training data.
        fits = found.get("title") is not None or found.get("body") is not None
        has_body = fits and "body" in found
        message = self._by_names(value, depth, guess=not (has_body and isinstance(value, dict)))
        if fits and "title" in found:
            message.title = one_line(text_of(found["title"]))
            message.body = "" if message.body == message.title else message.body
        if has_body:
            message.body = text_of(found["body"])
        if found.get("sender") is not None:
            message.sender_name, message.sender = fields.mailbox(found["sender"])
        message.id = scalar(found.get("id")) or message.id
        message.date = scalar(found.get("date")) or message.date
        return message

    def _by_names(self, value: Any, depth: int, guess: bool) -> Message:
        """With `guess`, text is also taken from where no known name says that it is."""
        fields.check_depth(depth)
        if isinstance(value, dict):
            record = Record(value)
            service = service_of[tuple(value)]
            found = service and self._of_service(service, record, depth)
            return found or self._object(record, depth, guess)
        if isinstance(value, list):
            return merged([self._by_names(member, depth + 1, guess) for member in value])
        if isinstance(value, str) and guess:
            return self._embedded(encode(value), depth) or Message("", body=text_of(value))
        return Message("")

    def _object(self, record: Record, depth: int, guess: bool) -> Message:
        message = fields.without_body(record)
        # A record with a title and a body is a message itself. Any other may be an envelope.
        may_wrap = not message.title or record.first(names.BODY) is None
        if may_wrap and (inner := self._contents(record, depth)):
            return _completed(inner, message)
        message.body = fields.named_body(record, depth)
        if guess and not message.body and "body" not in record.names.values():
            fewest = _WORDS_BESIDE_A_TITLE if message.title else 2
            message.body = fields.other_text(record, depth, fewest)
        return message

    def _of_service(self, service: Service, record: Record, depth: int) -> Message | None:
        """None for a record that has nothing at the service's paths, and so only resembles one."""
        outer, contents = service.read(record, depth)
        if not (outer and contents):
            return outer
        if isinstance(contents, str) and not (contents.isascii() and _PROSE.match(contents)):
            contents = string_bytes(contents)
        if isinstance(contents, bytes):
            inner = self._embedded(contents, depth + 1) or read_document(contents)
        else:
            inner = self._by_names(contents, depth + 1, guess=True)
        if service.keeps_id:
            inner.id = outer.id or inner.id
        return _completed(inner, outer)

    def _contents(self, record: Record, depth: int) -> Message | None:
        """The message in an envelope, such as Kafka Connect's, Debezium's or a CloudEvent."""
        has_body = str in map(type, record.each(names.ANY_BODY))
        wrappers = record.has(names.ENVELOPE)
        if not has_body:
            others = [record.names[it] for it in reversed(fields.text_keys[tuple(record.members)])]
            wrappers += [name for name in others if name not in wrappers]
        for name in wrappers:
            value, inner = record.get(name), None
            if isinstance(value, str) and name in names.ENVELOPE:
                is_text = name == "payload" and not has_body
                inner = self._in_string(value, record.get("schema"), is_text, depth)
            elif not has_body and _is_message(value, name):
                inner = self._by_names(value, depth + 1, guess=False)
            if inner and (inner.body or (inner.title and not record.each(names.TITLE))):
                return inner
        return None

    def _in_string(self, string: str, schema: Any, is_text: bool, depth: int) -> Message | None:
        """Mail or JSON in a string, perhaps in base64. With `is_text`, anything else is a body."""
        is_bytes = isinstance(schema, dict) and schema.get("type") == "bytes"  # as Connect says it
        if is_bytes or not _PROSE.match(string):
            data = string_bytes(string, is_bytes)
            if inner := self._embedded(data, depth):
                return inner
            string = decode(data) if is_bytes else string
        return Message("", body=text_of(string)) if is_text else None


def _is_message(value: Any, name: str) -> bool:
    """`body: {"text": ...}` is a text field, and `source: {"title": ...}` a publisher."""
    if name in names.ENVELOPE and name not in names.ANY_BODY and name != "source":
        return isinstance(value, dict | list)
    if not isinstance(value, dict):
        return False
    record = Record(value)
    if name in names.ANY_BODY:
        return bool(record.each(_SIGNS_OF_A_MESSAGE))
    return bool(record.each(names.FULL_TEXT) and (name == "source" or record.each(names.TITLE)))


def _completed(message: Message, envelope: Message) -> Message:
    """What a message lacks is taken from its envelope."""
    pairs = zip(astuple(message), astuple(envelope), strict=True)
    return Message(*[own or outer for own, outer in pairs])
