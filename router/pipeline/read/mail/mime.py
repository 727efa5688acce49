"""Walks a mail's parts and gathers the text that a mail program would show.

Parts are spans of the original bytes, so an attachment is never copied or decoded.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from router.pipeline.read.html.markup import (
    HTML_SIGN,
    HTML_TAG,
    TERMINAL_CODE,
    is_page,
    stated_charset,
    visible_text,
)
from router.pipeline.read.limits import MAX_DEPTH, MAX_PARTS, Unreadable, too_deep
from router.pipeline.read.mail.headers import (
    ContentType,
    Head,
    content_types,
    first_header,
    header_text,
    parameter,
    read_head,
)
from router.pipeline.read.mail.transfer import transfer_decoded
from router.storage.text import decode

# A file pasted into the text, as attachments were sent before MIME.
_UUENCODED_FILE = re.compile(
    r"^begin [0-7]{3,4} .*\n\s{0,4}(?=[!-M][ -`]{4,62}\r?\n[ -`])"
    r"(?:M[ -`]{59,62}\r?\n|)*+(?:(?:[ -`]{0,62}\r?\n){0,3}end\b)?",
    re.MULTILINE,
)
_ENRICHED = re.compile(r"<(<)|<param>[^<]*|</?[a-z-]{1,60}>", re.IGNORECASE)
_CALENDAR_FOLD = re.compile(r"\r?\n[ \t]")
_CALENDAR_TEXT = re.compile(r"^(?:SUMMARY|DESCRIPTION|LOCATION)(?:;[^:\n]*)?:(.*)", re.MULTILINE)


def part_text(data: bytes, stated: ContentType) -> str:
    kind, charset, splits_words = stated
    if kind in (b"text/plain", b""):
        text = decode(data, charset)
        return _plain(_unflowed(text) if splits_words else text)
    if kind in (b"text/html", b"application/xhtml+xml"):
        return visible_text(decode(data, stated_charset(data, charset)))
    text = decode(data, charset)
    if kind in (b"text/enriched", b"text/richtext"):
        # Some programs give RTF this type. It is read with the attachments.
        return "" if text.startswith("{\\rtf") else _ENRICHED.sub(r"\1", text)
    if kind == b"text/calendar":
        values = _CALENDAR_TEXT.findall(_CALENDAR_FOLD.sub("", text))
        return re.sub(r"\\[nN]", "\n", "\n".join(values))
    return _plain(text)


def _plain(text: str) -> str:
    if "<" in text[:20] and (is_page(text) or (HTML_TAG.match(text) and HTML_SIGN.search(text))):
        return visible_text(text)
    if "\x1b" in text:
        text = TERMINAL_CODE.sub("", text)
    return _UUENCODED_FILE.sub("", text) if _has_uuencoding(text) else text


def _has_uuencoding(text: str) -> bool:
    # A file of it is all but sure to hold one of these, and one character is quick to find.
    return ("`" in text or "#" in text or "%" in text or "&" in text) and "begin " in text


def _unflowed(text: str) -> str:
    """RFC 3676 with DelSp. Without DelSp a soft break falls between words, and changes none."""
    pieces: list[str] = []
    open_depth = None
    for line in text.split("\n"):
        unquoted = line.removesuffix("\r").lstrip(">")
        depth = len(line.removesuffix("\r")) - len(unquoted)
        content = unquoted.removeprefix(" ")
        if pieces and (depth != open_depth or content == "-- "):
            pieces.append("\n")
        soft = content.endswith(" ") and content != "-- "
        pieces.append(content[:-1] if soft else content)
        open_depth = depth if soft else None
    return "".join(pieces)


_PLAIN = b"text/plain"
_MESSAGES = (b"message/rfc822", b"message/global", b"message/news")
_NOT_PROSE = (b"rfc822-headers", b"vcard", b"directory", b"rtf", b"css", b"javascript")
_LAST_RESORTS = (b"text/calendar", b"text/watch-html", b"text/x-amp-html")
_APPARENT_BOUNDARY = re.compile(rb"^--(\S.{0,200}?)[ \t]*\r?\n(?i:content-)", re.MULTILINE)
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t\r]{0,200}(?:\n|\Z)")
_ENCODED_LEVELS = 10  # each encoded container is a copy, so it counts as this many levels
STUB_WORDS = 25


class Part(NamedTuple):
    head: Head
    kind: bytes
    data: bytes
    start: int
    end: int


class Walk:
    """One mail's walk, which lists its parts and notes the first charset that it meets."""

    def __init__(self) -> None:
        self.charset: str | None = None
        self.parts: list[Part] = []

    def attached(self, mail: bytes) -> str:
        """The subject and text of a mail that was taken out of an attached file."""
        return self.text(Part(read_head(b"", 0, 0)[0], _MESSAGES[0], mail, 0, len(mail)))

    def text(self, part: Part, depth: int = 0) -> str:
        if depth > MAX_DEPTH:
            raise too_deep("the mail")
        head, kind, data, start, end = part
        if kind.startswith(b"multipart/"):
            return "" if depth and _is_attachment(head) else self._multipart(part, depth + 1)
        if kind in _MESSAGES:
            return self._forwarded(part, depth + 1)
        if not _is_prose(kind) or _is_attachment(head):
            return ""
        stated = content_types[head.content_type]
        self.charset = self.charset or stated.charset
        return part_text(transfer_decoded(data[start:end], head.encoding), stated)

    def _forwarded(self, part: Part, depth: int) -> str:
        head, _, data, start, end = part
        if _is_encoded(head):
            data = transfer_decoded(data[start:end], head.encoding)
            start, end, depth = 0, len(data), depth + _ENCODED_LEVELS
        inner = self._part(data, first_header(data, start, end), end, _PLAIN)
        body = self.text(inner, depth)
        charset = parameter(inner.head.content_type, "charset") or self.charset
        return f"{header_text(inner.head.subject, charset)}\n{body}"

    def _multipart(self, part: Part, depth: int) -> str:
        head, kind, data, start, end = part
        default = _MESSAGES[0] if kind == b"multipart/digest" else _PLAIN
        children = [self._part(data, *span, default) for span in child_spans(part)]
        if not children:
            if not _is_encoded(head):
                return self.text(part._replace(kind=_PLAIN), depth)
            data = transfer_decoded(data[start:end], head.encoding)
            decoded = Part(head._replace(encoding=b""), kind, data, 0, len(data))
            return self.text(decoded, depth + _ENCODED_LEVELS)
        if kind == b"multipart/alternative":
            return self._best_alternative(children, depth)
        if kind == b"multipart/related":
            children = _without_resources(children, parameter(head.content_type, "start"))
        return self._in_order(children, depth)

    def _in_order(self, children: list[Part], depth: int) -> str:
        """Text with a file name is an attached file, unless it is all the text there is."""
        named = [child.kind.startswith(b"text/") and _is_named(child.head) for child in children]
        named[0] &= b"inline" not in children[0].head.disposition.lower()
        pairs = list(zip(children, named, strict=True))
        texts = [self.text(child, depth) for child, is_named in pairs if not is_named]
        text = "\n".join(filter(None, texts))
        if text and not text.isspace():
            return text
        files = (self.text(child, depth) for child, is_named in pairs if is_named)
        return next(filter(None, files), "")

    def _best_alternative(self, children: list[Part], depth: int) -> str:
        """The richest one, as a mail program shows. If that is a stub, the fuller one as well."""
        shown, count = "", 0
        children.reverse()  # of two equally rich ones, the later is preferred
        for child in sorted(children, key=_plainness):
            if count and child.kind in _LAST_RESORTS:
                break
            text = self.text(child, depth)
            words = rough_word_count(text)
            if words > 2 * count:
                shown, count = f"{shown}\n{text}" if count else text, words
            if count >= STUB_WORDS:
                break
        return shown

    def _part(self, data: bytes, start: int, end: int, default: bytes) -> Part:
        if len(self.parts) >= MAX_PARTS:
            raise Unreadable("too_many_parts", f"the mail has more than {MAX_PARTS:,} parts")
        head, body = read_head(data, start, end)
        if not any(head) and default == _PLAIN and not data.startswith((b"X-", b"Content-"), start):
            body = start  # no header block, but perhaps text such as "Note: ..."
        part = Part(head, content_types[head.content_type].kind or default, data, body, end)
        self.parts.append(part)
        return part


def child_spans(part: Part) -> Iterator[tuple[int, int]]:
    """Where the children lie. A missing or wrong boundary is taken from the body."""
    head, _, data, start, end = part
    boundary = (parameter(head.content_type, "boundary") or "").encode("latin-1").strip()
    lines = _delimiters(data, boundary, start, end)
    opened = next(lines, None)
    if opened is None and (apparent := _APPARENT_BOUNDARY.search(data, start, end)):
        lines = _delimiters(data, apparent[1], start, end)
        opened = next(lines, None)
    if opened is None:
        return
    preamble_end, position, closed = opened
    if closed:
        yield start, preamble_end
    for line_start, line_end, closes in lines:
        if not closed or data[position : position + 8].lower() == b"content-":
            yield position, max(position, line_start)
        position, closed = line_end, closes
    if not closed:
        yield position, end


def _delimiters(data: bytes, boundary: bytes, at: int, end: int) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each boundary line, and whether it is a closing one."""
    marker = b"--" + boundary
    while boundary and (found := data.find(marker, at, end)) >= 0:
        at = found + len(marker)
        if rest := _AFTER_BOUNDARY.match(data, at, end):
            # A boundary glued to the text before it counts, unless it could be part of another.
            starts_line = found == 0 or data[found - 1] in b"\n \t"
            distinct = len(boundary) > 8 or (rest[1] and rest.end() == end)
            if starts_line or (distinct and data[found - 1] != ord("-")):
                yield found, rest.end(), rest[1] is not None
                at = rest.end()


def _without_resources(children: list[Part], root_id: str | None) -> list[Part]:
    """The root of a multipart/related, and any part that nothing could refer to."""
    wanted = (root_id or "").encode("latin-1").strip(b"<> ")
    ids = [child.head.content_id.strip(b"<> \t\r\n") for child in children]
    readable = (i for i, child in enumerate(children) if child.kind.startswith((b"text", b"multi")))
    root = ids.index(wanted) if wanted and wanted in ids else next(readable, 0)
    return [
        children[root],
        *(child for i, child in enumerate(children) if i != root and not ids[i]),
    ]


def _plainness(part: Part) -> int:
    return 2 if part.kind in _LAST_RESORTS else int(part.kind == _PLAIN)


def rough_word_count(text: str) -> int:
    """Enough to tell a stub from a message, in scripts without spaces too."""
    sample = " ".join(text.split(None, 2 * STUB_WORDS + 1)[: 2 * STUB_WORDS + 1])[:4000]
    if sample.isascii():
        return len(sample.split())
    return sum(1 if word.isascii() else sum(map(str.isalpha, word)) // 3 for word in sample.split())


def _is_prose(kind: bytes) -> bool:
    if kind.startswith(b"text/"):
        return not kind.endswith(_NOT_PROSE)
    return kind in (b"application/xhtml+xml", b"application/pgp", b"plain/text")


def _is_attachment(head: Head) -> bool:
    return head.disposition.lstrip(b' \t\r\n"')[:6].lower() == b"attach"


def _is_named(head: Head) -> bool:
    return bool(parameter(head.disposition, "filename") or parameter(head.content_type, "name"))


def _is_encoded(head: Head) -> bool:
    return any(mark in head.encoding.lower() for mark in (b"64", b"quoted"))
