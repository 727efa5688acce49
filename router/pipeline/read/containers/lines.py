"""Text files of any encoding and line end."""

import codecs
import re

from router.pipeline.read.text.charsets import decode
from router.storage.text import decode_text

_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|(?:[^\0]\0){4}|(?:\0[^\0]){4}")


def text_of(data: bytes, name: str = "a record") -> str:
    """A table or a file of records, with every line ending in a line feed."""
    return _with_line_feeds(decode_text(data, name).text)


def needs_recoding(start: bytes) -> bool:
    """Whether a file that starts so cannot be cut into lines at each line feed byte."""
    return _WIDE.match(start) is not None or b"\r" in start.partition(b"\n")[0].rstrip(b"\r")


def recoded(data: bytes) -> bytes:
    """Bytes that can be cut at each line feed. An 8-bit charset is kept: mails name their own."""
    if _WIDE.match(data):
        return _with_line_feeds(decode(data)).encode(errors="replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if needs_recoding(data) else data


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
