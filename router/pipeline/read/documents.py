"""What is neither mail, JSON nor a feed: a web page, XML of an unknown kind, or plain text."""

import re

from turbohtml import unescape

from router.message import Message
from router.pipeline.read.binary import refuse_binary
from router.pipeline.read.feed.xml import after_prolog
from router.pipeline.read.html.markup import (
    HTML_TAG,
    is_page,
    readable,
    stated_charset,
    visible_text,
)
from router.pipeline.read.passages import one_line
from router.storage.text import decode

_XML_ROOT = re.compile(r"<([\w:.-]++)")
_TITLE = re.compile(r"<title(?:\s[^<>]*+|)>([^<]*+)", re.IGNORECASE)
_XML_LABEL = re.compile(
    r"<(topics?|labels?|categor(?:y|ies)|tags?|folder|newsgroups|keywords?|genres?|rights"
    r"|copyright)(?:\s[^<>]*+|)(?<!/)>"
    r"(?:[^<]*+<(?!/\1>)|){0,40}+[^<]*+</\1>",
    re.IGNORECASE,
)
_XML_TAG = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<[/?]?[^\W\d][^<>]*+>", re.S)


def read_document(data: bytes) -> Message:
    refuse_binary(data)
    if not data[:4096].lstrip().startswith(b"<"):
        return Message("", body=readable(decode(data)))
    text = decode(data, stated_charset(data, None))
    start = after_prolog(text)
    if is_page(text) or is_page(text[start : start + 100]):
        title = _TITLE.search(text)
        return Message("", one_line(unescape(title[1])) if title else "", visible_text(text))
    root = _XML_ROOT.match(text, start)
    is_xml = root and (text.lstrip().startswith("<?xml") or text.rstrip().endswith(f"</{root[1]}>"))
    if root and is_xml and not HTML_TAG.match(text, start):
        return Message("", body=_xml_text(text[start:]))
    return Message("", body=readable(text))


def _xml_text(markup: str) -> str:
    """XML of no known kind, in which every element separates words."""
    pieces = (piece.strip() for piece in _XML_TAG.split(_XML_LABEL.sub(" ", markup)) if piece)
    return "\n".join(readable(piece) for piece in pieces if piece)
