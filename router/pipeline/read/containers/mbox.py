"""Mails as mbox files and Apple Mail's .emlx files wrap them."""

import codecs
import re
from collections.abc import Iterable, Iterator

# Writers that do not quote "From " in a body exist, so a sentence must not pass for a separator.
_SEPARATOR = re.compile(
    rb"From (?:\S*|.{0,200}?\b(?:[A-Za-z]{3} +\d\d?|\d\d? [A-Za-z]{3} \d{4}|\d{4}-\d\d-\d\d)"
    rb"[ T]+\d\d?:\d\d(?::\d\d)?(?: +[-+(]?(?:[\d:]{4,5}|[A-Z]{1,5})\)?){0,3})\s*$"
)
_HEADER = re.compile(rb">From |[A-Za-z][\w.-]*:")
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_LAST_BLANK_LINE = re.compile(rb"(?<=\n)\r?\n\Z")
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=[A-Za-z][\w.-]*:)")
_PLIST = re.compile(rb"\s*<\?xml[^>]*>\s*(?:<!DOCTYPE plist|<plist)")


def is_mbox(start: bytes) -> bool:
    first, _, rest = start.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")
    return _separates(first, rest)


def entries(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The file cut before each separator line. Joined, the entries are the file again."""
    entry: list[bytes] = []
    has_mail = False
    for line in lines:
        if entry and entry[-1].startswith(b"From ") and has_mail and _separates(entry[-1], line):
            yield b"".join(entry[:-1])
            del entry[:-1]
        has_mail = has_mail or (bool(entry) and bool(entry[-1].strip()))
        entry.append(line)
    if entry:
        yield b"".join(entry)


def mail_in(entry: bytes) -> bytes:
    """Without the separator, the blank line before the next one, and one level of quoting."""
    mail = entry.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[2]
    mail = mail[:-3] + _LAST_BLANK_LINE.sub(b"", mail[-3:])
    return _QUOTED_FROM.sub(rb"\1", mail) if b">From " in mail else mail


def emlx_parts(data: bytes) -> tuple[bytes, bytes]:
    """An .emlx file's mail and its property list. Anything else is all mail."""
    if not (found := _EMLX.match(data)):
        return data, b""
    end = found.end() + int(found[1])
    if end == len(data) or _PLIST.match(data, end):
        return data[found.end() : end], data[end:]
    end = data.rfind(b"<?xml")  # the count is off once line ends have been converted
    if end > 0 and _PLIST.match(data, end):
        return data[found.end() : end], data[end:]
    return data, b""


def _separates(line: bytes, following: bytes) -> bool:
    return bool(_SEPARATOR.match(line) and _HEADER.match(following))
