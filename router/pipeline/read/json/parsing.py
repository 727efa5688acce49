"""Parses JSON, in a record or a file, forgiving what real producers get wrong."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from router.pipeline.read.limits import MAX_VALUES, Unreadable, too_deep
from router.storage.text import decode

MAX_SMALL = 2**16  # bytes. Larger JSON takes no short cut, since decoded it can be 30 times that

_OPENING = re.compile(rb'\s*+(?:\[\s*+|)\{\s*+"[^"\n]*+"\s*+:')
_NOT_JSON = re.compile(
    rb'\s*+(?:"|\{\s*+[^"}]|\[\s*+(?![{\["\]]|(?:-?[\d.]++|true|false|null)\s*+,))'
)
_SPACE = re.compile(r"[\s\0]*")
COMMENT_MARKS = ("#", "//", "```")
_COMMENT = f"(?:{'|'.join(COMMENT_MARKS)}).*+"
# Files that were joined keep their byte-order marks and end-of-file marks.
_FILLER = re.compile(rf"(?:[\s\ufeff\x1a\x1e]++|{_COMMENT})*+")
_LEADING_COMMENTS = re.compile(rf"(?:\s++|{_COMMENT})*+".encode())
_LONGEST_INTEGER = 100  # digits. Python refuses to convert thousands
# Raw line breaks in strings, lone surrogates, numbers of any length and pandas' NaN all pass.
_LENIENT = json.JSONDecoder(
    strict=False,
    parse_int=lambda digits: int(digits) if len(digits) <= _LONGEST_INTEGER else digits,
    parse_constant=lambda _: None,
)
_TRAILING_COMMA = re.compile(r'("[^"\\]*+(?:\\.?[^"\\]*+)*+"?)|,(?=\s*+[}\]])', re.DOTALL)
_STRING_OR_SIGN = re.compile(rb'"[^"\\]*+(?:\\.?[^"\\]*+)*+"?|([,\[{])', re.DOTALL)
_TOO_DEEP = "too deep a value"
_BRACES = (ord("{"), "{")
_decode = msgspec.json.Decoder().decode


def small_object(raw: Any) -> Any:
    """The commonest case of `parse_json`, a sound object with nothing before it. Else None."""
    try:
        if raw[0] in _BRACES and len(raw) <= MAX_SMALL:
            return _decode(raw)
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.DecodeError):
        pass  # `parse_json` repairs it, or names the fault
    return None


def parse_json(data: bytes) -> Any:
    """The value, or None for text that only starts as JSON does. Several values make a list."""
    if has_too_many_values(data):
        if _NOT_JSON.match(data):
            return None
        raise Unreadable("too_many_parts", f"the JSON has more than {MAX_VALUES:,} values")
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _lenient(decode(data)) if _OPENING.match(data) else None
    except RecursionError:
        raise too_deep("the JSON") from None


def has_too_many_values(data: bytes) -> bool:
    """Counted before decoding, which holds the GIL and takes up to 200 bytes a value."""
    if len(data) <= MAX_VALUES or sum(map(data.count, b",[{")) <= MAX_VALUES:
        return False
    # A value brings at most one sign, a key and a string, so this many tokens are enough to tell.
    tokens = islice(_STRING_OR_SIGN.finditer(data), 3 * MAX_VALUES + 3)
    return sum(1 for token in tokens if token.lastindex) > MAX_VALUES


def _lenient(text: str) -> Any:
    if re.search(r",\s*+[}\]]", text):
        text = _TRAILING_COMMA.sub(r"\1", text)
    found: list[Any] = []
    position = _after(_SPACE, text, 0)
    while position < len(text):
        if found and text[position] not in "{[":
            return None
        try:
            value, position = _value_at(text, position)
        except json.JSONDecodeError as error:
            if error.msg == _TOO_DEEP:
                raise too_deep("the JSON") from None
            where = f"line {error.lineno}, column {error.colno}"
            cause = error.msg.removesuffix(" at").lower()
            raise Unreadable("invalid_json", f"broken JSON: {cause} at {where}") from None
        found.append(value)
        position = _after(_SPACE, text, position)
    return found[0] if len(found) == 1 else found


class Value(NamedTuple):
    line: int
    source: str
    parsed: Any


def values(text: str) -> Iterator[Value]:
    """An array's elements count as values, and comments between values are passed over.

    Raises JSONDecodeError, which has the line.
    """
    position, line, counted, in_array = _after(_FILLER, text, 0), 1, 0, False
    while position < len(text):
        if text[position] == "[]"[in_array]:
            in_array = not in_array
            end = position + 1
        else:
            parsed, end = _value_at(text, position)
            line, counted = line + text.count("\n", counted, position), position
            yield Value(line, text[position:end], parsed)
        position = _after(_FILLER, text, end)
        if text.startswith(",", position):
            position = _after(_FILLER, text, position + 1)
    if in_array:
        raise json.JSONDecodeError("the array is never closed", text, len(text.rstrip()))


def without_leading_comments(data: bytes) -> bytes:
    return _LEADING_COMMENTS.sub(b"", data, 1)


def is_object(line: bytes) -> bool:
    """Whether the line is one whole JSON object, in whatever charset."""
    text = line.decode(errors="replace").strip()
    try:
        return text.startswith("{") and _value_at(text, 0)[1] == len(text)
    except json.JSONDecodeError:
        return False


def _value_at(text: str, position: int) -> tuple[Any, int]:
    try:
        return _LENIENT.raw_decode(text, position)
    except json.JSONDecodeError as error:
        # An unfinished line is only noticed on the next; name the line where the value starts.
        next_line = text.find("\n", position) + 1
        if next_line and text.startswith("{", next_line) and error.pos >= next_line:
            raise json.JSONDecodeError("the line is cut short", text, position) from None
        raise
    except RecursionError:
        raise json.JSONDecodeError(_TOO_DEEP, text, position) from None


def _after(filler: re.Pattern[str], text: str, position: int) -> int:
    found = filler.match(text, position)
    return found.end() if found else position
