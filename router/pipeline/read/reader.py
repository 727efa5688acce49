"""Any bytes to a message, or to a refusal that says why not."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from router.message import Message, Refusal
from router.pipeline.read.documents import read_document
from router.pipeline.read.feed.items import absolute, feed_address, item_message
from router.pipeline.read.feed.json_feed import json_feed_items
from router.pipeline.read.feed.xml import parse_feed
from router.pipeline.read.html.markup import (
    ENTITY,
    HTML_SIGN,
    stated_charset,
)
from router.pipeline.read.identity import content_id
from router.pipeline.read.json.parsing import parse_json
from router.pipeline.read.json.records import Records, merged
from router.pipeline.read.json.values import scalar
from router.pipeline.read.limits import MAX_BYTES, MAX_ID, Unreadable, too_deep
from router.pipeline.read.mail.headers import with_line_feeds
from router.pipeline.read.mail.message import read_mail
from router.pipeline.read.text.charsets import decode, encode
from router.pipeline.read.text.wrapping import unwrapped

if TYPE_CHECKING:
    from router.config.reading import Reading

_BRACES = frozenset((ord("{"), "{"))
_JSON_START = re.compile(rb'\s*+[{\["]')
_XML_START = re.compile(rb"\s*+<")
_FENCED_JSON = re.compile(rb'(?:\s*+(?:```|//|# ).*+\n){1,9}(?=\s*+\{\s*+")')  # or after comments
_EMBEDDED_LEVELS = 25  # a message in a string is a copy, so it counts as this many levels


class _Story(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The commonest JSON message, which is decoded without building a dict."""

    id: str | int
    title: str
    body: str
    date: str = ""
    topics: msgspec.Raw = msgspec.Raw()


_decode_story = msgspec.json.Decoder(_Story).decode


class Reader:
    """Tells mail, JSON, feeds, HTML and text apart. Keeps no state, so threads may share one."""

    def __init__(self, settings: "Reading | None" = None) -> None:
        self._documents = bool(settings and settings.attachments)
        paths = settings.paths() if settings else {}
        self._records = Records(paths, self._embedded)
        self._story_starts = frozenset() if paths else _BRACES

    def read(self, raw: bytes | str) -> Message | Refusal:
        """Never raises. A feed of several items that was not split is read as one text."""
        return self.read_many((raw,))[0]

    def read_many(self, raws: Iterable[bytes | str]) -> list[Message | Refusal]:
        results: list[Message | Refusal] = []
        story_starts, has_html, has_entity = self._story_starts, HTML_SIGN.search, ENTITY.search
        for raw in raws:
            # A story of plain text is read in this loop, since a call would cost as much again.
            try:
                if raw[0] in story_starts and len(raw) <= MAX_BYTES:
                    story = _decode_story(raw)
                    own_id, title, body = str(story.id).strip(), story.title, story.body
                    if (
                        0 < len(own_id) <= MAX_ID
                        and title
                        and not ("=" in title and "=?" in title)
                        and not ("\x1b" in title or "\x1b" in body)
                        and not ("<" in title and has_html(title))
                        and not ("<" in body and has_html(body, body.find("<")))
                        and not ("&" in title and has_entity(title))
                        and not ("&" in body and has_entity(body))
                    ):
                        results.append(Message(own_id, title, body, "", "", "", "", story.date))
                        continue
            except (ValueError, IndexError, TypeError, RecursionError, msgspec.DecodeError):
                pass
            results.append(self._guarded(raw))
        return results

    def read_record(self, record: dict[str, Any]) -> Message | Refusal:
        """Reads a JSON object or a table row that is already decoded. Never raises."""
        result: Message | Refusal
        try:
            result = self._json(record, 0)
        except Exception as error:
            result = _refusal(error)
        if not 0 < len(result.id) <= MAX_ID:
            # From the text alone, so that one story under two labels has one id.
            result.id = content_id(result.id.encode() or msgspec.json.encode(result))
        return result

    def _guarded(self, raw: bytes | str) -> Message | Refusal:
        data = b""
        result: Message | Refusal
        try:
            data = raw if type(raw) is bytes else _as_bytes(raw)
            inner = unwrapped(data)
            result = self._structured(inner, 0) or read_document(inner)
        except Exception as error:
            result = _refusal(error)
        if not 0 < len(result.id) <= MAX_ID:
            result.id = content_id(result.id.encode() or data)
        return result

    def _structured(self, data: bytes, depth: int) -> Message | None:
        """JSON, a feed or mail."""
        if data[:1].isalpha():
            return read_mail(with_line_feeds(data), self._documents)
        if _JSON_START.match(data):
            value = parse_json(data)
            return None if value is None else self._json(value, depth)
        if _XML_START.match(data):
            feed = parse_feed(decode(data, stated_charset(data, None)))
            if feed is None:
                return None
            address = feed_address(feed)
            return merged([item_message(item, address) for item in feed.items])
        if fenced := _FENCED_JSON.match(data):
            return self._embedded(data[fenced.end() :].rstrip().removesuffix(b"```"), depth)
        return read_mail(with_line_feeds(data), self._documents)

    def _json(self, value: Any, depth: int) -> Message:
        items = json_feed_items(value)
        if items is None:
            return self._records.read(value, depth)
        message = merged([self._records.read(item, depth) for item in items])
        message.feed = scalar(value.get("feed_url"))
        message.link = message.link and absolute(message.link, message.feed)
        message.id = message.id or (content_id(msgspec.json.encode(message)) if items else "")
        return message

    def _embedded(self, data: bytes, depth: int) -> Message | None:
        try:
            return self._structured(data, depth + _EMBEDDED_LEVELS)
        except Unreadable as error:
            if error.code == "invalid_json":
                return None  # a sound record may quote broken JSON
            raise


def _as_bytes(raw: Any) -> bytes:
    """Kafka gives None for a record with no value."""
    return encode(raw) if isinstance(raw, str) else b"" if raw is None else bytes(memoryview(raw))


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, RecursionError):
        error = too_deep("the message")
    if isinstance(error, Unreadable):
        return Refusal(error.id, error.code, error.detail)
    # The exception's own words could quote the message.
    return Refusal("", "reader_error", f"reading failed with {type(error).__name__}")
