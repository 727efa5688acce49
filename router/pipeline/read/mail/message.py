"""Raw mail and Usenet posts, with what their attached files say."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

from router.message import Message
from router.pipeline.read.attachments.detect import OPENING_BYTES, format_of
from router.pipeline.read.limits import CPU_SECONDS, MAX_FILE_BYTES, MAX_FILES, Memo, Unreadable
from router.pipeline.read.mail.headers import (
    Head,
    addresses,
    bracketed,
    content_types,
    fields,
    first_header,
    header_text,
    is_standard,
    name_and_address,
    parameter,
    read_head,
    with_line_feeds,
)
from router.pipeline.read.mail.mime import STUB_WORDS, Part, Walk, part_text, rough_word_count
from router.pipeline.read.mail.transfer import transfer_decoded
from router.storage.text import charset_of

_FORMS = (b"multipart/form-data", b"application/x-www-form-urlencoded")
_SAMPLE = 16384

_Header = tuple[bytes, str | None]  # a value, and the charset of the mail's body


def _size(header: _Header) -> int:
    return len(header[0]) + len(header[1] or "")


_senders = Memo[_Header, tuple[str, str]](lambda it: name_and_address(header_text(*it)), _size)
_list_ids = Memo[_Header, str](lambda it: bracketed(header_text(*it)).lower(), _size)
_recipients = Memo[bytes, str](addresses)


def read_mail(data: bytes, documents: bool = False) -> Message | None:
    """None if `data` is no mail. The id is empty if it has none. `documents`: read.attachments."""
    end = len(data)
    start = first_header(data, 0, end)
    head, body_start = read_head(data, start, end)
    sender, subject, to, cc, date, message_id, list_id, type_header, encoding, disposition, _ = head
    if not (sender and subject) and not _is_mail(head, data, start):
        return None
    own_id = "".join(bracketed(message_id.decode(errors="replace")).split()) if message_id else ""
    stated = content_types[type_header]
    if stated.kind in (b"text/plain", b"") and not disposition:
        body = data[body_start:]
        text = part_text(transfer_decoded(body, encoding) if encoding else body, stated)
        charset = stated.charset
    elif stated.kind in _FORMS and not sender:
        return None
    else:
        walk, root = Walk(), Part(head, stated.kind or b"text/plain", data, body_start, end)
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
    head, body_start = read_head(data, first_header(data, 0, len(data)), len(data))
    root = Part(head, content_types[head.content_type].kind, data, body_start, len(data))
    walk = Walk()
    if root.kind.startswith((b"multipart/", b"message/")):
        with suppress(Unreadable):
            walk.text(root)
    names = (_file_name(part.head) for part in (root, *walk.parts) if not _is_decoration(part))
    return tuple(filter(None, names))


def _is_decoration(part: Part) -> bool:
    """A picture that the mail's HTML shows, such as a logo."""
    is_shown = bool(part.head.content_id) and b"attachment" not in part.head.disposition.lower()
    return is_shown and part.kind.startswith(b"image/")


def _is_mail(head: Head, data: bytes, start: int) -> bool:
    """Text may open with "Note:" or "Date:". Reading that as a header would lose its words."""
    if b"@" in head.sender and (head.to or head.date):
        return True
    if head.message_id or b"/" in head.content_type:
        return True
    found, _ = fields(data, start, len(data))
    names = {name for name, _ in found}
    if names & {b"received", b"mime-version", b"newsgroups", b"return-path", b"x-gmail-labels"}:
        return True
    if b"@" in head.sender and len(head.sender.split()) <= 6:
        return True
    addressed = b"@" in head.to and len(names) > 1
    return bool(head.subject or addressed or head.encoding) and all(map(is_standard, names))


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
    waiting = _files([root, *walk.parts])
    if not waiting:
        return text
    seconds = CPU_SECONDS
    for _ in range(MAX_FILES):
        file = _next_to_read(waiting, text, documents)
        if file is None:
            break
        head, _kind, data, start, end = file.part
        mime = transfer_decoded(data[start:end], head.encoding)
        if file.format == "eml":
            mime = with_line_feeds(mime.removeprefix(codecs.BOM_UTF8))
        elif seconds > 0:
            # Imported here, so that ordinary mail never loads what starts a process.
            from router.pipeline.read.child import CONVERTER

            reply = CONVERTER.convert(file.format, mime, seconds)
            mime, seconds = reply.content, seconds - reply.seconds
        else:
            continue
        known_parts = len(walk.parts)
        try:
            found = walk.attached(mime)
        except Unreadable:
            continue
        waiting += _files(walk.parts[known_parts:])
        if found.strip() and not (file.format in ("tnef", "rtf") and _repeats(found, text)):
            text = f"{text}\n{found}"
    return text


def _file_name(head: Head) -> str:
    written = parameter(head.disposition, "filename") or parameter(head.content_type, "name")
    return header_text((written or "").encode("latin-1"))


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
        if end - start > MAX_FILE_BYTES:
            continue
        name = _file_name(head)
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
