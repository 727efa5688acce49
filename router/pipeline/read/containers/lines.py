"""Text files that hold many messages: lines of any encoding, JSON values and fastText's lines."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from router.labels import clean
from router.storage.text import decode, decode_text, wide_codec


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


COMMENT_MARKS = ("#", "//", "```")
_COMMENT = f"(?:{'|'.join(COMMENT_MARKS)}).*+"
# Files that were joined keep their byte-order marks and end-of-file marks.
_SPACE = re.compile(rf"(?:[\s\ufeff\x1a\x1e]++|{_COMMENT})*+")
_LEADING_COMMENTS = re.compile(rf"(?:\s++|{_COMMENT})*+".encode())
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)  # pandas writes NaN


class Value(NamedTuple):
    line: int
    source: str
    parsed: Any


def values(text: str) -> Iterator[Value]:
    """An array's elements count as values, and comments between values are passed over.

    Raises JSONDecodeError, which has the line.
    """
    position, line, counted, in_array = _skip(text, 0), 1, 0, False
    while position < len(text):
        if text[position] == "[]"[in_array]:
            in_array = not in_array
            end = position + 1
        else:
            parsed, end = _decode(text, position)
            line, counted = line + text.count("\n", counted, position), position
            yield Value(line, text[position:end], parsed)
        position = _skip(text, end)
        if text.startswith(",", position):
            position = _skip(text, position + 1)
    if in_array:
        raise json.JSONDecodeError("the array is never closed", text, len(text.rstrip()))


def without_leading_comments(data: bytes) -> bytes:
    found = _LEADING_COMMENTS.match(data)
    return data[found.end() :] if found else data


def is_object(line: bytes) -> bool:
    """Whether the line is one whole JSON object, in whatever charset."""
    text = line.decode(errors="replace").strip()
    try:
        return text.startswith("{") and _decode(text, 0)[1] == len(text)
    except json.JSONDecodeError:
        return False


def _decode(text: str, position: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, position)
    except json.JSONDecodeError as error:
        # An unfinished line is only noticed on the next; name the line where the value starts.
        next_line = text.find("\n", position) + 1
        if next_line and text.startswith("{", next_line) and error.pos >= next_line:
            raise json.JSONDecodeError("the line is cut short", text, position) from None
        raise
    except (RecursionError, ValueError):
        raise json.JSONDecodeError("too deep or too long a value", text, position) from None


def _skip(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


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
