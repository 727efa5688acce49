"""Text files that hold many messages: their line ends, and fastText's lines."""

import codecs
import re
from collections.abc import Iterator

from router.storage.text import decode, decode_text, wide_codec
from router.unicode import clean

JSON_LINES = (".jsonl", ".ndjson")


def text_of(data: bytes, name: str = "a record") -> str:
    """A table or a file of records, with every line ending in a line feed."""
    return _with_line_feeds(decode_text(data, name).text)


def needs_recoding(start: bytes) -> bool:
    """Whether a file that starts so cannot be cut into lines at each line feed byte."""
    return wide_codec(start) is not None or b"\r" in start.partition(b"\n")[0].rstrip(b"\r")


def recoded(data: bytes) -> bytes:
    """Bytes that can be cut at each line feed. An 8-bit charset is kept: mails name their own."""
    if wide_codec(data):
        return _with_line_feeds(decode(data)).encode(errors="replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if needs_recoding(data) else data


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S*)", re.IGNORECASE)


def is_fasttext(start: bytes) -> bool:
    if b"__label__" not in start.lower():
        return False
    text = start.decode(errors="replace")
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")][:20]
    return bool(lines) and 2 * sum(_LABEL.search(line) is not None for line in lines) >= len(lines)


def labelled_lines(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each line's text and its labels, which may stand anywhere in it."""
    for line in text.split("\n"):
        if clean(line) and not (line.startswith(("#", "```")) and not _LABEL.search(line)):
            labels = (clean(label).rstrip(",") for label in _LABEL.findall(line))
            body = _LABEL.sub("", line).strip(" \t,\ufeff")
            yield body, tuple(dict.fromkeys(filter(None, labels)))
