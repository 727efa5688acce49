"""Raw mail and Usenet posts, with what their attached files say."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

from router.message import Message
from router.pipeline.read import html, limits
from router.pipeline.read.binary import OPENING_BYTES, format_of
from router.pipeline.read.limits import MAX_PARTS, Memo, Unreadable, check_count, too_deep
from router.pipeline.read.mail import headers
from router.pipeline.read.mail.headers import Head, content_types, header_text, parameter, read_head
from router.pipeline.read.mail.transfer import transfer_decoded
from router.storage.text import charset_of, decode

# Walks a mail's parts and gathers the text that a mail program would show.
# Parts are spans of the original bytes, so an attachment is never copied or decoded.

# A file pasted into the text, as attachments were sent before MIME. A `^` would be slow to find.
_UUENCODED_FILE = re.compile(
    r"begin (?<![^\n]begin )[0-7]{3,4} .*\n\s{0,4}(?=[!-M][ -`]{4,62}\r?\n[ -`])"
    r"(?:M[ -`]{59,62}\r?\n|)*+(?:(?:[ -`]{0,62}\r?\n){0,3}end\b)?"
)
_ENRICHED = re.compile(r"<(<)|<param>[^<]*|</?[a-z-]{1,60}>", re.IGNORECASE)
_CALENDAR_FOLD = re.compile(r"\r?\n[ \t]")
_CALENDAR_TEXT = re.compile(r"^(?:SUMMARY|DESCRIPTION|LOCATION)(?:;[^:\n]*)?:(.*)", re.MULTILINE)


def part_text(data: bytes, stated: headers.ContentType) -> str:
    kind, charset, splits_words, _ = stated
    if kind in (b"text/html", b"application/xhtml+xml"):
        return html.visible_text(decode(data, html.stated_charset(data, charset)))
    text = decode(data, charset)
    if kind in (b"text/enriched", b"text/richtext"):
        # Some programs give RTF this type. It is read with the attachments.
        return "" if text.startswith("{\\rtf") else _ENRICHED.sub(r"\1", text)
    if kind == b"text/calendar":
        values = _CALENDAR_TEXT.findall(_CALENDAR_FOLD.sub("", text))
        return re.sub(r"\\[nN]", "\n", "\n".join(values))
    if splits_words and kind in (b"text/plain", b""):
        text = _unflowed(text)
    if "<" in text[:20]:
        is_fragment = html.HTML_TAG.match(text) and html.HTML_SIGN.search(text)
        if is_fragment or html.is_page(text):
            return html.visible_text(text)
    if "\x1b" in text:
        text = html.TERMINAL_CODE.sub("", text)
    # A uuencoded file is all but sure to hold one of these, and one character is quick to find.
    has_signs = "`" in text or "#" in text or "%" in text or "&" in text
    return _UUENCODED_FILE.sub("", text) if has_signs and "begin" in text else text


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

    def text(self, part: Part, depth: int = 0) -> str:
        if depth > limits.MAX_DEPTH:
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
        inner = self._part(data, headers.first_header(data, start, end), end, _PLAIN)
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
        named = [it.kind.startswith(b"text/") and bool(_written_name(it.head)) for it in children]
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
        for child in sorted(children, key=lambda it: (it.kind in _LAST_RESORTS, it.kind == _PLAIN)):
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
        check_count(len(self.parts) + 1, MAX_PARTS, "the mail", "parts")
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
    return [children[root], *(it for i, it in enumerate(children) if i != root and not ids[i])]


def rough_word_count(text: str) -> int:
    """Enough to tell a stub from a message, in scripts without spaces too."""
    words = " ".join(text.split(None, 2 * STUB_WORDS + 1)[: 2 * STUB_WORDS + 1])[:4000].split()
    wide = filterfalse(str.isascii, words)  # each counts as a third of its letters
    return len(words) + sum(sum(map(str.isalpha, word)) // 3 - 1 for word in wide)


def _is_prose(kind: bytes) -> bool:
    if kind.startswith(b"text/"):
        return not kind.endswith(_NOT_PROSE)
    return kind in (b"application/xhtml+xml", b"application/pgp", b"plain/text")


def _is_attachment(head: Head) -> bool:
    return head.disposition.lstrip(b' \t\r\n"')[:6].lower() == b"attach"


def _is_encoded(head: Head) -> bool:
    return any(mark in head.encoding.lower() for mark in (b"64", b"quoted"))


_FORMS = (b"multipart/form-data", b"application/x-www-form-urlencoded")
_SAMPLE = 16384

Scanned = tuple[Head, int]  # what `read_head` gives, where `scan_heads` has found it already
_Header = tuple[bytes, str | None]  # a value, and the charset of the mail's body
_senders = Memo[_Header, tuple[str, str]](lambda it: headers.name_and_address(header_text(*it)))
_list_ids = Memo[_Header, str](lambda it: headers.bracketed(header_text(*it)).lower())
_recipients = Memo[bytes, str](headers.addresses)


def read_mail(data: bytes, documents: bool = False, found: Scanned | None = None) -> Message | None:
    """None if `data` is no mail. The id is empty if it has none. `documents`: read.attachments."""
    head, body_start = found or read_head(data, headers.first_header(data, 0, len(data)), len(data))
    sender, subject, to, cc, date, message_id, list_id, type_header, encoding, disposition, _ = head
    if not (sender and subject) and (head is headers.NO_HEAD or not _is_mail(head, data)):
        return None
    own_id = "".join(headers.bracketed(message_id.decode(errors="replace")).split())
    stated = content_types[type_header]
    if stated.is_body and (not disposition or disposition.strip() == b"inline"):
        body = data[body_start:]
        text = part_text(transfer_decoded(body, encoding) if encoding else body, stated)
        charset = stated.charset
    elif stated.kind in _FORMS and not sender:
        return None
    else:
        walk, root = Walk(), Part(head, stated.kind or b"text/plain", data, body_start, len(data))
        try:
            text = walk.text(root)
        except Unreadable as error:
            error.id = own_id
            raise
        charset = walk.charset
        text = _with_attachments(text, root, walk, documents=documents)
    if not subject.isascii():  # raw bytes, too few to tell their charset by
        charset = charset_of(data[:_SAMPLE], charset)
    name, address = _senders[sender, charset]
    return Message(
        own_id,
        header_text(subject, charset),
        text,
        name,
        address,
        _list_ids[list_id, charset] if list_id else "",
        _recipients[to + cc] if to or cc else "",
        header_text(date) if date else "",
    )


def attachment_names(data: bytes) -> tuple[str, ...]:
    """Those that a mail program would list. Anything but a mail has none."""
    head, body_start = read_head(data, headers.first_header(data, 0, len(data)), len(data))
    root = Part(head, content_types[head.content_type].kind, data, body_start, len(data))
    walk = Walk()
    if root.kind.startswith((b"multipart/", b"message/")):
        with suppress(Unreadable):
            walk.text(root)
    listed = (part.head for part in (root, *walk.parts) if not _is_decoration(part))
    return tuple(filter(None, map(header_text, map(_written_name, listed))))


def _is_decoration(part: Part) -> bool:
    """A picture that the mail's HTML shows, such as a logo."""
    is_shown = bool(part.head.content_id) and b"attachment" not in part.head.disposition.lower()
    return is_shown and part.kind.startswith(b"image/")


def _is_mail(head: Head, data: bytes) -> bool:
    """Text may open with "Note:" or "Date:". Reading that as a header would lose its words."""
    if b"@" in head.sender and (head.to or head.date):
        return True
    if head.message_id or b"/" in head.content_type:
        return True
    names = {name for name, _ in headers.all_fields(data)}
    if names & {b"received", b"mime-version", b"newsgroups", b"return-path", b"x-gmail-labels"}:
        return True
    if b"@" in head.sender and len(head.sender.split()) <= 6:
        return True
    addressed = b"@" in head.to and len(names) > 1
    return bool(head.subject or addressed or head.encoding) and all(map(headers.is_standard, names))


_NEVER_FILES = (b"multipart/", b"message/", b"image/", b"audio/", b"video/")
_RTF_TYPES = (b"text/rtf", b"text/richtext")
_DOCUMENTS = ("pdf", "docx", "doc", "rtf")
_WORD = re.compile(r"\w+")
_SIGN_OFF = re.compile(
    r"^[ \t]*+(?:--|(?:\w+ ){0,2}(?:regards|grü(?:ß|ss)en?)|(?:yours )?sincerely|cordialement"
    r"|saludos)[ \t,.\r]*+$",
    re.IGNORECASE | re.MULTILINE,
)


class _File(NamedTuple):
    part: Part
    format: str
    is_named: bool


def _with_attachments(text: str, root: Part, walk: Walk, *, documents: bool) -> str:
    """`text` is what `walk` found in `root`. `documents` allows PDF and Word files."""
    waiting, seconds = _files([root, *walk.parts]), limits.CPU_SECONDS
    for _ in range(limits.MAX_FILES):
        if not (file := _next_to_read(waiting, text, documents)):
            break
        head, _kind, data, start, end = file.part
        mime = transfer_decoded(data[start:end], head.encoding)
        if file.format == "eml":
            mime = headers.with_line_feeds(mime.removeprefix(codecs.BOM_UTF8))
        elif seconds > 0:
            # Imported here, so that ordinary mail never loads what starts a process.
            from router.pipeline.read.child import CONVERTER

            reply = CONVERTER.convert(file.format, mime, seconds)
            mime, seconds = reply.content, seconds - reply.seconds
        else:
            continue
        known_parts = len(walk.parts)
        try:
            found = walk.text(Part(headers.NO_HEAD, _MESSAGES[0], mime, 0, len(mime)))
        except Unreadable:
            continue
        waiting += _files(walk.parts[known_parts:])
        if found.strip() and not (file.format in ("tnef", "rtf") and _repeats(found, text)):
            text = f"{text}\n{found}"
    return text


def _written_name(head: Head) -> bytes:
    written = parameter(head.disposition, "filename") or parameter(head.content_type, "name")
    return (written or "").encode("latin-1")


def _files(parts: list[Part]) -> list[_File]:
    files = []
    for part in parts:
        head, kind, data, start, end = part
        if kind.startswith(b"text/"):
            names = (head.content_type + head.disposition).lower()
            if kind not in _RTF_TYPES and b".eml" not in names:
                continue
        elif kind.startswith(_NEVER_FILES) or kind.endswith(b"signature"):
            continue
        if end - start > limits.MAX_FILE_BYTES:
            continue
        name = header_text(_written_name(head))
        # Whole lines, since base64 that is cut anywhere else takes the slow way of repairs.
        stop = data.find(b"\n", start + OPENING_BYTES, min(end, start + 2 * OPENING_BYTES))
        opening = data[start : stop if stop > 0 else min(end, start + OPENING_BYTES)]
        if format := format_of(transfer_decoded(opening, head.encoding), name, kind):
            # Exports from Outlook give the body this name.
            files.append(_File(part, format, name not in ("", "rtf-body.rtf")))
    return files


def _next_to_read(waiting: list[_File], text: str, documents: bool) -> _File | None:
    """Takes it off the list. Mail comes first, since what it says may make documents needless."""
    for index, file in enumerate(waiting):
        if file.format not in _DOCUMENTS:
            return waiting.pop(index)
    for index, file in enumerate(waiting):
        if documents or (file.format == "rtf" and (not file.is_named or not text.strip())):
            return waiting.pop(index) if _says_too_little(text) else None
    return None


def _says_too_little(text: str) -> bool:
    """A signature and a disclaimer say nothing, however long they are."""
    sign_off = _SIGN_OFF.search(text, 0, 2000)
    if sign_off and len(text) - sign_off.end() < 2000:
        text = text[: sign_off.start()]
    return rough_word_count(text) < STUB_WORDS


def _repeats(found: str, text: str) -> bool:
    """Outlook often sends a body twice: as plain text, and as RTF or in winmail.dat."""
    words = set(_WORD.findall(found))
    return 10 * len(words.difference(_WORD.findall(text))) <= len(words)
