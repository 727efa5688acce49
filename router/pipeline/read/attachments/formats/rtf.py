"""The text of an RTF document, including one that Outlook made from HTML."""

import re

from striprtf.striprtf import rtf_to_text

from router.pipeline.read.attachments.formats.entities import text_entity

_MAX_SOURCE = 500_000  # without pictures: about as much as striprtf reads within the time limit
_PICTURE = re.compile(rb"(?<![0-9a-fA-F])(?:[0-9a-fA-F]{64,}+\s*+)++")
_LINK_KEYWORD = re.compile(rb"HYPERLINK(?=\s)")  # or striprtf adds the link's address to the text
_HIDDEN = re.compile(rb"\{\\v(?=[ \\])")
_RAW_BYTE = re.compile(rb"[\x80-\xff]")  # striprtf applies the code page only to escaped ones


def convert(data: bytes) -> bytes:
    source = _LINK_KEYWORD.sub(b"", _PICTURE.sub(b" ", data)[:_MAX_SOURCE])
    source = _HIDDEN.sub(rb"{\\*\\v", source)
    source = _RAW_BYTE.sub(lambda byte: b"\\'%02x" % ord(byte[0]), source)
    text = rtf_to_text(source.decode("ascii"), errors="replace")
    # RTF writes a character beyond the first 65,536 as two surrogates.
    return text_entity([text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")])
