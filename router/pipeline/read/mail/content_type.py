"""What a Content-Type header says."""

import re
from functools import lru_cache
from typing import NamedTuple

from router.pipeline.read.mail.headers import parameter

_MEDIA_TYPE = re.compile(rb"""[\s"']*+(?:\([^)]*\)\s*+|)([\w.+-]++)\s*+/\s*+([\w.+-]++)""")
_MAX_REMEMBERED = 200


class ContentType(NamedTuple):
    kind: bytes  # the media type in lower case, or empty
    charset: str | None = None
    splits_words: bool = False  # format=flowed with DelSp


def content_type(value: bytes) -> ContentType:
    return _remembered(value) if len(value) < _MAX_REMEMBERED else _parse(value)


def _parse(value: bytes) -> ContentType:
    found = _MEDIA_TYPE.match(value)
    kind = (found[1] + b"/" + found[2]).lower() if found else b""
    if kind.startswith(b"multipart/"):
        return ContentType(kind)
    flow = f"{parameter(value, 'format')} {parameter(value, 'delsp')}"
    return ContentType(kind, parameter(value, "charset"), flow.lower() == "flowed yes")


_remembered = lru_cache(maxsize=256)(_parse)  # a few spellings make up nearly all mail
