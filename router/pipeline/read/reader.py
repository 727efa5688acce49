"""Any bytes to a message, or to a refusal that says why not."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from router.message import Message, Refusal, content_id
from router.pipeline.read.binary import unwrapped
from router.pipeline.read.documents import read_document
from router.pipeline.read.feed.items import absolute, item_message, json_feed_items
from router.pipeline.read.feed.xml import parse_feed
from router.pipeline.read.forms import read_form
from router.pipeline.read.html.markup import stated_charset
from router.pipeline.read.json.fields import scalar
from router.pipeline.read.json.messages import read_records
from router.pipeline.read.json.pages import page_results
from router.pipeline.read.json.parsing import MAX_SMALL, parse_json, small_objects
from router.pipeline.read.json.shapes import Column, Rows, by_shape, first_steps, replace_where
from router.pipeline.read.limits import MAX_ID, Undecodable, Unreadable, too_deep
from router.pipeline.read.mail.headers import with_line_feeds
from router.pipeline.read.mail.message import read_mail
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
    """Tells mail, JSON, feeds, HTML and text apart. Threads may share one.

    Everything but JSON is read a message at a time. JSON is only decoded at first, and then all
    the records of one shape are read together.
    """

    def __init__(self, settings: "Reading | None" = None) -> None:
        self._documents = bool(settings and settings.attachments)
        self._paths = settings.paths() if settings else {}
        self._first_steps = first_steps(self._paths)
        self._read_opened = by_shape(self._read_alike)
        self._ignored = None
        self.ignores_passages = bool(settings and settings.ignore)
        if settings and settings.ignore:
            from router.pipeline.read.ignored import IgnoredPassages

            self._ignored = IgnoredPassages(settings.ignore)

    def read(self, raw: bytes | str) -> Message | Refusal:
        """Never raises. A feed of several items that was not split is read as one text."""
        return self.read_many((raw,))[0]

    def read_many(self, raws: Iterable[Raw]) -> list[Message | Refusal]:
        """As `read` for each, and much faster for JSON. A dict is read as its JSON would be."""
        return self.cut(self.read_whole(raws))

    def read_whole(self, raws: Iterable[Raw]) -> list[Message | Refusal]:
        """With the passages of `read.ignore` still in them."""
        raws = list(raws)
        opened = small_objects(raws)
        if None in opened:
            opened = [value or self._open(raw) for value, raw in zip(opened, raws, strict=True)]
        results = self._finish(opened)
        for result, raw in zip(results, raws, strict=True):
            if not 0 < len(result.id) <= MAX_ID:
                result.id = content_id(result.id.encode() or _content(raw))
        return results

    def cut(self, results: list[Message | Refusal]) -> list[Message | Refusal]:
        if self._ignored:
            self._ignored.cut_from(results)
        return results

    def read_record(self, record: dict[str, Any]) -> Message | Refusal:
        """Reads a JSON object or a table row that is already decoded. Never raises."""
        (result,) = self._finish([record])
        if not 0 < len(result.id) <= MAX_ID:
            # From the text alone, so that one story under two labels has one id.
            result.id = content_id(result.id.encode() or msgspec.json.encode(result))
        return self.cut([result])[0]

    def _open(self, raw: Raw) -> Any:
        """A message, a refusal, or a decoded value that is still to be read."""
        if isinstance(raw, dict):
            return raw
        if type(raw) is Undecodable:
            return raw.refusal
        try:
            data = unwrapped(raw if type(raw) is bytes else _as_bytes(raw))
            opened = self._structured(data, 0)
            if opened is None:
                return read_document(data)
            return opened if len(data) <= MAX_SMALL else self._finish([opened])[0]
        except Exception as error:
            return _refusal(error)

    def _finish(self, opened: Column) -> list[Message | Refusal]:
        try:
            return self._read_opened(opened, 0)
        except Exception as error:
            if len(opened) == 1:
                return [_refusal(error)]
        # Halving finds a bad record without slowing the others much.
        middle = len(opened) // 2
        return self._finish(opened[:middle]) + self._finish(opened[middle:])

    def _structured(self, data: bytes, depth: int) -> Any:
        """The message of a feed or a mail, the value of JSON or a form, or else None."""
        if data[:1].isalpha():
            return self._mail_or_form(data)
        if _JSON_START.match(data):
            return parse_json(data)
        if _XML_START.match(data):
            feed = parse_feed(decode(data, stated_charset(data, None)))
            return feed and merged([item_message(item, feed.address) for item in feed.items])
        if fenced := _FENCED_JSON.match(data):
            return self._embedded([data[fenced.end() :].rstrip().removesuffix(b"```")], depth)[0]
        return self._mail_or_form(data)

    def _mail_or_form(self, data: bytes) -> Message | dict[str, str] | None:
        data = with_line_feeds(data)
        return read_mail(data, self._documents) or read_form(data)

    def _embedded(self, strings: Sequence[bytes], depth: int) -> list[Message | None]:
        opened = []
        for data in strings:
            try:
                opened.append(self._structured(data, depth + _EMBEDDED_LEVELS))
            except Unreadable as error:
                if error.code != "invalid_json":
                    raise
                opened.append(None)  # a sound record may quote broken JSON
        return self._read_opened(opened, depth + _EMBEDDED_LEVELS)

    def _records(self, values: Column, depth: int) -> list[Message]:
        return read_records(values, self._paths, self._embedded, depth)

    def _json_feed(self, feed: dict[str, Any], depth: int) -> Message | None:
        items = json_feed_items(feed)
        if items is None:
            return None
        message = merged(self._records(items, depth))
        message.feed = scalar(feed.get("feed_url"))
        message.link = message.link and absolute(message.link, message.feed)
        message.id = message.id or (content_id(msgspec.json.encode(message)) if items else "")
        return message

    def _read_alike(self, values: Column, depth: int) -> Column:
        """Reads decoded values of one shape. What is read already stays as it is."""
        if isinstance(values[0], Message | Refusal | None):
            return values
        if not isinstance(values, Rows):
            return self._records(values, depth)
        is_configured = not self._first_steps.isdisjoint(values.shape.spellings)
        found: Column = [None] * len(values) if is_configured else page_results(values)
        if any(found):
            found = [results and merged(self._records(results, depth + 1)) for results in found]
        if "items" in values[0] or "version" in values[0]:
            pairs = zip(values, found, strict=True)
            found = [self._json_feed(value, depth) or page for value, page in pairs]
        if not any(found):
            return self._records(values, depth)
        replace_where(found, [not it for it in found], values, lambda it: self._records(it, depth))
        return found


def _content(raw: Any) -> bytes:
    try:
        if type(raw) is bytes:
            return raw
        return msgspec.json.encode(raw) if isinstance(raw, dict) else _as_bytes(raw)
    except (TypeError, ValueError, RecursionError):
        return b""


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
