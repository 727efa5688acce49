"""Parses JSON, forgiving what real producers get wrong."""

import json
import re
from typing import Any

import msgspec

from router.pipeline.read.limits import Unreadable, too_deep
from router.pipeline.read.text.charsets import decode

_OPENING = re.compile(rb'\s*+(?:\[\s*+|)\{\s*+"[^"\n]*+"\s*+:')
_SPACE = re.compile(r"[\s\0]*")
# Raw line breaks in strings, NaN, lone surrogates and numbers of any length all pass.
_LENIENT = json.JSONDecoder(strict=False, parse_int=str)
_TRAILING_COMMA = re.compile(r'("[^"\\]*+(?:\\.?[^"\\]*+)*+"?)|,(?=\s*+[}\]])', re.DOTALL)


def parse_json(data: bytes) -> Any:
    """The value, or None for text that only starts as JSON does. Several values make a list."""
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _lenient(decode(data)) if _OPENING.match(data) else None
    except RecursionError:
        raise too_deep("the JSON") from None


def _lenient(text: str) -> Any:
    if re.search(r",\s*+[}\]]", text):
        text = _TRAILING_COMMA.sub(r"\1", text)
    values: list[Any] = []
    position = _after_space(text, 0)
    while position < len(text):
        if values and text[position] not in "{[":
            return None
        try:
            value, position = _LENIENT.raw_decode(text, position)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            cause = error.msg.removesuffix(" at").lower()
            raise Unreadable("invalid_json", f"broken JSON: {cause} at {where}") from None
        values.append(value)
        position = _after_space(text, position)
    return values[0] if len(values) == 1 else values


def _after_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position
