"""What is neither mail, JSON nor a feed: a web page, XML of an unknown kind, or plain text."""

import re

from router.message import Message
from router.pipeline.read.binary import refuse_binary, refuse_known_format
from router.pipeline.read.feed.xml import after_prolog
from router.pipeline.read.html.markup import (
    HTML_TAG,
    is_page,
    page_title,
    readable,
    stated_charset,
    xml_text,
)
from router.pipeline.read.html.visible import visible_text
from router.storage.text import decode

_XML_ROOT = re.compile(r"<([\w:.-]++)")


def read_document(data: bytes) -> Message:
    refuse_known_format(data)
    refuse_binary(data)
    if not data[:4096].lstrip().startswith(b"<"):
        return Message("", body=readable(decode(data)))
    text = decode(data, stated_charset(data, None))
    start = after_prolog(text)
    if is_page(text) or is_page(text[start : start + 100]):
        return Message("", page_title(text), visible_text(text))
    root = _XML_ROOT.match(text, start)
    is_xml = root and (text.lstrip().startswith("<?xml") or text.rstrip().endswith(f"</{root[1]}>"))
    if root and is_xml and not HTML_TAG.match(text, start):
        return Message("", body=xml_text(text[start:]))
    return Message("", body=readable(text))
