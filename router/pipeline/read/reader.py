"""Any bytes to a message, or to a refusal that says why not."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from router.message import Message, Refusal, content_id
from router.pipeline.read.binary import unwrapped
from router.pipeline.read.documents import read_document, read_form
from router.pipeline.read.feed.items import item_message, parse_feed
from router.pipeline.read.html import stated_charset
from router.pipeline.read.json.messages import JsonReader
from router.pipeline.read.json.parsing import parse_json, small_object
from router.pipeline.read.limits import MAX_ID, Undecodable, Unreadable, too_deep
from router.pipeline.read.mail.headers import with_line_feeds
from router.pipeline.read.mail.message import Scanned, read_mail
from router.pipeline.read.passages import merged
from router.storage.text import decode, encode

if TYPE_CHECKING:
    from router.config.reading import Reading

Raw = bytes | str | dict[str, Any]

_JSON_START = re.compile(rb'\s*+[{\["]')
_XML_START = re.compile(rb"\s*+<")
_FENCED_JSON = re.compile(rb'(?:\s*+(?:```|//|# ).*+\n){1,9}(?=\s*+\{\s*+")')  # or after comments
_EMBEDDED_LEVELS = 25  # a message in a string is a copy, so it counts as this many levels


class Reader:
    """Tells mail, JSON, feeds, HTML and text apart. Threads may share one."""

    def __init__(self, settings: "Reading | None" = None) -> None:
        self._documents = bool(settings and settings.attachments)
        self._json = JsonReader(settings.paths() if settings else {}, self._embedded)
        self.ignored = None
        if settings and settings.ignore:
            from router.pipeline.read.ignored import IgnoredPassages

            self.ignored = IgnoredPassages(settings.ignore)

    def read(self, raw: bytes | str) -> Message | Refusal:
        """Never raises. A feed of several items that was not split is read as one text."""
        return self.cut([self.read_whole(raw)])[0]

    def read_many(self, raws: Iterable[Raw]) -> list[Message | Refusal]:
        """As `read` for each. A dict is read as its JSON would be."""
        return self.cut(list(map(self.read_whole, raws)))

    def read_record(self, record: dict[str, Any]) -> Message | Refusal:
        """Reads a JSON object or a table row that is already decoded. Never raises."""
        result = self._read(record)
        if not 0 < len(result.id) <= MAX_ID:
            # From the text alone, so that one story under two labels has one id.
            result.id = content_id(result.id.encode() or msgspec.json.encode(result))
        return self.cut([result])[0]

    def read_whole(self, raw: Raw, scanned: Scanned | None = None) -> Message | Refusal:
        """With the passages of `read.ignore` still in it."""
        result = self._read(raw, scanned)
        if not 0 < len(result.id) <= MAX_ID:
            result.id = content_id(result.id.encode() or _content(raw))
        return result

    def cut(self, results: list[Message | Refusal]) -> list[Message | Refusal]:
        if self.ignored:
            self.ignored.cut_from(results)
        return results

    def _read(self, raw: Any, scanned: Scanned | None = None) -> Message | Refusal:
        if type(raw) is Undecodable:
            return raw.refusal
        try:
            if scanned and (mail := read_mail(raw, self._documents, scanned)):
                return mail
            value = raw if isinstance(raw, dict | list) else small_object(raw)
            if value is not None:
                return self._json.read(value, 0)
            data = unwrapped(raw if type(raw) is bytes else _as_bytes(raw))
            return self._structured(data, 0) or read_document(data)
        except (Unreadable, RecursionError) as error:
            fault = error if isinstance(error, Unreadable) else too_deep("the message")
            return Refusal(fault.id, fault.code, fault.detail)
        except Exception as error:  # its own words could quote the message
            return Refusal("", "reader_error", f"reading failed with {type(error).__name__}")

    def _structured(self, data: bytes, depth: int) -> Message | None:
        """None unless it is mail, a form, JSON or a feed."""
        if not data[:1].isalpha():
            if _JSON_START.match(data):
                value = parse_json(data)
                return None if value is None else self._json.read(value, depth)
            if _XML_START.match(data):
                feed = parse_feed(decode(data, stated_charset(data, None)))
                return feed and merged([item_message(it, feed.address) for it in feed.items])
            if fenced := _FENCED_JSON.match(data):
                return self._embedded(data[fenced.end() :].rstrip().removesuffix(b"```"), depth)
        data = with_line_feeds(data)
        if mail := read_mail(data, self._documents):
            return mail
        return self._json.read(form, depth) if (form := read_form(data)) else None

    def _embedded(self, data: bytes, depth: int) -> Message | None:
        try:
            return self._structured(data, depth + _EMBEDDED_LEVELS)
        except Unreadable as error:
            if error.code != "invalid_json":
                raise
            return None  # a sound record may quote broken JSON


def _content(raw: Any) -> bytes:
    try:
        return msgspec.json.encode(raw) if isinstance(raw, dict) else _as_bytes(raw)
    except (TypeError, ValueError, RecursionError):
        return b""


def _as_bytes(raw: Any) -> bytes:
    """Kafka gives None for a record with no value."""
    if isinstance(raw, str):
        return encode(raw)
    return raw if type(raw) is bytes else bytes(memoryview(b"" if raw is None else raw))
