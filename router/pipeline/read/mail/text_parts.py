"""What a person sees of one `text/*` part."""

import re

from router.pipeline.read.html.markup import (
    HTML_SIGN,
    HTML_TAG,
    TERMINAL_CODE,
    is_page,
    stated_charset,
    visible_text,
)
from router.pipeline.read.mail.content_type import ContentType
from router.pipeline.read.text.charsets import decode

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
