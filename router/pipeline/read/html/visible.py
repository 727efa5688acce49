"""The steps from HTML to its visible text."""

import re

import numpy as np
from numpy.typing import NDArray

from router.pipeline.read.html.css import Styles
from router.pipeline.read.html.render import render
from router.pipeline.read.html.scan import (
    END,
    KIND,
    OPENING,
    SELF_CLOSED,
    START,
    TAG,
    TAG_END,
    scan,
)
from router.pipeline.read.html.style_fingerprint import fingerprint
from router.pipeline.read.html.tags import NUMBERS, TAG_COUNT, TAGS

_STYLE_SIGN = re.compile(
    rb":(?:(?<=display:)|(?<=visibility:)|(?<=opacity:)|(?<=-size:)\s*+(?:[01](?!\d)|\.)"
    rb"|(?<=font:)\s*+[01](?!\d)|(?<=\s:)\s*+(?:none|0|hidden|collapse|block)"
    rb"|(?<!-color:)(?<!background:)\s*+(?:-\d{3}|transparent|hidden)"
    rb"|\s*+(?:#fff|white)[^>]{0,80}:\s*+(?:#fff|white))"
)
_HIDDEN_SIGN = re.compile(rb"""hidden(?<=[\s"']hidden)(?<!=["']hidden)""")
_NO_LOOKS = np.empty(0, np.int32)


def without_markup(markup: str) -> str:
    """The text that shows, with its character references as they were."""
    html = markup.encode()
    tokens = np.empty((html.count(b"<"), 5), np.int32)
    buffer = bytearray(len(html))
    count, styled = scan(html, TAGS, tokens, buffer)
    tokens, styling = tokens[:count], buffer[:styled].lower()
    is_styled = _STYLE_SIGN.search(styling) or _HIDDEN_SIGN.search(styling)
    looks = _looks(html, tokens) if is_styled else _NO_LOOKS
    room = np.empty((4, count + TAG_COUNT), np.int32)
    return buffer[: render(html, TAGS, tokens, looks, room, buffer)].decode()


def _looks(html: bytes, tokens: NDArray[np.int32]) -> NDArray[np.int32]:
    lower_case = html.lower()
    lowered = lower_case.decode("latin-1")  # one character a byte, so that positions hold
    opens = (tokens[:, KIND] == OPENING) | (tokens[:, KIND] == SELF_CLOSED)
    styles = Styles()
    for token in tokens[opens & (tokens[:, TAG] == NUMBERS["style"])].tolist():
        styles.add(lowered[token[START] : token[TAG_END]], lowered[token[TAG_END] : token[END]])
    starts, ends = tokens[opens, START], tokens[opens, TAG_END]
    marks = np.empty(len(starts), np.int64)
    fingerprint(lower_case, starts, ends, marks)
    _, firsts, kinds = np.unique(marks, return_index=True, return_inverse=True)
    spans = zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
    looks = np.zeros(len(tokens), np.int32)
    looks[opens] = np.array([styles.look(lowered[start:end]) for start, end in spans])[kinds]
    return looks
