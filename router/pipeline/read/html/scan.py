"""Finds the tags in HTML, in one pass over its UTF-8 bytes.

lxml is slower and drops deeply nested text, and lexbor takes quadratic time on nesting.
Indices in the tight loops are made unsigned, or Numba would allow for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from router.kernels.compiled import inlined, kernel
from router.pipeline.read.html.tags import (
    KEY_BASE,
    KEY_MASK,
    NOT_TEXT,
    NUMBERS,
    SPARE_TAGS,
    TAG_COUNT,
    Tags,
)

# A token's columns. What lies between one token's END and the next one's START is text.
START, TAG_END, END, TAG, KIND = range(5)
COMMENT, OPENING, CLOSING, SELF_CLOSED = range(4)

_LESS, _GREATER, _SLASH, _EQUALS, _BANG, _QUESTION, _DASH, _COLON, _STAR = b"<>/=!?-:*"
_DOUBLE_QUOTE, _QUOTE, _AT, _PLUS, _SPACE, _A, _D, _Z = b"\"'@+ adz"
_STYLE, _SCRIPT, _HEAD, _BODY = (NUMBERS[name] for name in ("style", "script", "head", "body"))
_LOWER = 0x20


@inlined
def _is_letter(byte: int) -> bool:
    return (byte | _LOWER >= _A) & (byte | _LOWER <= _Z)


@inlined
def _at(html: bytes, position: int) -> int:
    return html[np.uint64(position)] if position < len(html) else 0


@inlined
def _find(html: bytes, byte: int, position: int) -> int:
    while position < len(html) and html[np.uint64(position)] != byte:
        position += 1
    return position


@inlined
def tag_name(html: bytes, position: int, tags: Tags) -> tuple[int, int]:
    """The tag's number and where its name ends. -1 for <ann@example.com> and <https://...>."""
    key = 0
    while True:
        byte = _at(html, position)
        if (byte <= _SPACE) | (byte == _GREATER) | (byte == _SLASH) | (byte == _LESS):
            break
        if (byte == _AT) | (byte == _PLUS) | (byte == _COLON) & (_at(html, position + 1) == _SLASH):
            return -1, position
        key = (key * KEY_BASE + (byte | _LOWER)) & KEY_MASK
        position += 1
    low, high = 0, len(tags.keys) - 1
    while low < high:
        middle = (low + high) // 2
        if tags.keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    if tags.keys[low] == key:
        return tags.numbers[low], position
    return TAG_COUNT - 1 - key % SPARE_TAGS, position


@inlined
def _tag_end(html: bytes, position: int) -> int:
    """A ">" inside a quoted value ends nothing, unless the quote is never closed."""
    while position < len(html) and html[np.uint64(position)] != _GREATER:
        position += 1
        if html[np.uint64(position - 1)] == _EQUALS:
            while 0 < _at(html, position) <= _SPACE:
                position += 1
            quote = _at(html, position)
            if (quote == _DOUBLE_QUOTE) | (quote == _QUOTE):
                closed = _find(html, quote, position + 1)
                position = closed + 1 if closed < len(html) else position + 1
    return min(position + 1, len(html))


@inlined
def _comment_end(html: bytes, start: int) -> int:
    """Also of a doctype, Outlook's <![if ...]>, and junk such as the <!42> in spam's words."""
    if html[start + 1] != _BANG or _at(html, start + 2) != _DASH or _at(html, start + 3) != _DASH:
        return min(_find(html, _GREATER, start) + 1, len(html))
    position = _find(html, _GREATER, start + 4)
    while position < len(html):
        last = position - 2 if html[position - 1] == _BANG else position - 1
        if html[last] == _DASH and html[last - 1] == _DASH:
            return position + 1
        position = _find(html, _GREATER, position + 1)
    return position


@inlined
def _content_end(html: bytes, position: int, tag: int, tags: Tags) -> int:
    """Where a <style> or the like stops. One left open stops with the head."""
    position = _find(html, _LESS, position)
    while position < len(html):
        closing = _at(html, position + 1) == _SLASH
        found, _ = tag_name(html, position + 1 + closing, tags)
        if (closing and found == tag) or (
            tag != _SCRIPT and found == (_HEAD if closing else _BODY)
        ):
            break
        position = _find(html, _LESS, position + 1)
    return position


@inlined
def _note_styling(html: bytes, start: int, end: int, styling: bytearray, used: int) -> int:
    """Copies a span that may hold CSS or `hidden`, so that the rest need not be searched."""
    wanted = False
    for position in range(start, end - 1):
        byte, following = html[np.uint64(position)], html[np.uint64(position + 1)]
        wanted |= (byte == _COLON) & (following != _SLASH)
        wanted |= (byte == _SLASH) & (following == _STAR)
        wanted |= (byte | _LOWER == _D) & (following | _LOWER == _D)
    if not wanted:
        return used
    for offset in range(end - start):
        styling[np.uint64(used + offset)] = html[np.uint64(start + offset)]
    return used + end - start


@kernel
def scan(html: bytes, tags: Tags, tokens: NDArray[np.int32], styling: bytearray) -> tuple[int, int]:
    """Fills `tokens`, which has a row for each "<", and `styling`. Returns how much of each."""
    count = styled = 0
    unclosed = 0  # a bit for each tag whose end was sought in vain, and need not be again
    start = _find(html, _LESS, 0)
    while start < len(html):
        first, second = _at(html, start + 1), _at(html, start + 2)
        tag, kind, tag_end = -1, COMMENT, start
        if (first == _BANG) | (first == _QUESTION) or (first == _SLASH and not _is_letter(second)):
            tag_end = _comment_end(html, start)
        elif _is_letter(first) or first == _SLASH:
            kind = CLOSING if first == _SLASH else OPENING
            tag, name_end = tag_name(html, start + 1 + (kind == CLOSING), tags)
            tag_end = _tag_end(html, name_end) if tag >= 0 else start
        if tag_end == start:
            start = _find(html, _LESS, start + 1)
            continue
        end = tag_end
        if kind == OPENING and html[end - 2] == _SLASH:
            is_value = end - 2 > name_end and html[end - 3] > _QUOTE  # as in <a href=/x/>
            kind = OPENING if is_value else SELF_CLOSED
        if kind == OPENING and tags.traits[tag] & NOT_TEXT and not unclosed >> tag % 63 & 1:
            end = _content_end(html, tag_end, tag, tags)
            if end == len(html) and tag != _STYLE and tag != _SCRIPT:
                end, unclosed = tag_end, unclosed | 1 << tag % 63
        if kind == OPENING:
            styled = _note_styling(html, start, end if tag == _STYLE else tag_end, styling, styled)
        tokens[count, START], tokens[count, TAG_END], tokens[count, END] = start, tag_end, end
        tokens[count, TAG], tokens[count, KIND] = tag, kind
        count += 1
        start = _find(html, _LESS, end)
    return count, styled
