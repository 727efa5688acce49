"""The values in JSON Lines, in an array, or in documents that follow one another."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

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
