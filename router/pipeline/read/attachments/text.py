"""Adds to a mail's text what its attached files say."""

import codecs
import re
from typing import NamedTuple

from router.pipeline.read.attachments.detect import OPENING_BYTES, format_of
from router.pipeline.read.limits import CPU_SECONDS, MAX_FILE_BYTES, MAX_FILES, Unreadable
from router.pipeline.read.mail.headers import Head, header_text, parameter, with_line_feeds
from router.pipeline.read.mail.mime import STUB_WORDS, Part, Walk, rough_word_count
from router.pipeline.read.mail.transfer import transfer_decoded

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


def with_attachments(text: str, root: Part, walk: Walk, *, documents: bool) -> str:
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


def file_name(head: Head) -> str:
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
        name = file_name(head)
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
