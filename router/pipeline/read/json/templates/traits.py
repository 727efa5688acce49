"""What in a string can make the reader do more than copy it.

A test here may find a trait that is not there, which only costs time. It must never miss one.
"""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_equal, first_bit
from router.kernels.utf8 import code_point
from router.pipeline.read.feed.items import SITE

MARKUP, WRAPS, PADDED, SPACING, ANGLED, PUNCTUATED, CAPITALS, WIDE, SHORT, LONG, NAMES_FEED = (
    1 << bit for bit in range(11)
)
FEWEST_WORDS = 5  # of a text that is not SHORT
_MOST_BYTES = 256  # of one that is not LONG
_LEAST_BASE64, _LEAST_FEED_NAME = 24, len(SITE)

_LAST_SPACE = 0x3000
_IS_SPACE = np.array([chr(point).isspace() for point in range(_LAST_SPACE + 2)])
_IN_WORD = np.array([bytes([byte]).isalnum() or byte == ord("_") for byte in range(256)])
_SPELLING = np.zeros(256, np.int64)
_SPELLING[:0x20], _SPELLING[0x80:] = SPACING, WIDE
_SPELLING[list(b"<>&")], _SPELLING[list(b',;:"()[]@')] = ANGLED, PUNCTUATED
_SPELLING[ord("A") : ord("Z") + 1] = CAPITALS
_SPACE, _COLON, _ESCAPE, _QUESTION = b" :\x1b?"
_OPEN, _SLASH, _BANG, _EQUALS, _AMPERSAND, _HASH, _SEMICOLON = b"</!=&#;"
_LONE_TAGS = tuple(int.from_bytes(name) for name in (b"br", b"p", b"hr", b"li", b"html"))
_FROM = int.from_bytes(b"from")


@inlined
def has_any(text: Bytes, start: int, stop: int, traits: int) -> bool:
    """The text is not empty."""
    spelling = traits & (SPACING | ANGLED | PUNCTUATED | CAPITALS | WIDE | SHORT)
    return bool(
        (traits & LONG and stop - start > _MOST_BYTES)
        or (traits & NAMES_FEED and stop - start >= _LEAST_FEED_NAME)
        or (traits & MARKUP and _has_markup(text, start, stop))
        or (traits & PADDED and is_padded(text, start, stop))
        or (spelling and _spelling(text, start, stop) & spelling)
        or (traits & WRAPS and _may_wrap(text, start, stop))
    )


@inlined
def is_padded(text: Bytes, start: int, stop: int) -> bool:
    last = stop - 1
    while text[last] & 0xC0 == 0x80:
        last -= 1
    return _is_space(text, start) or _is_space(text, last)


@inlined
def _is_space(text: Bytes, at: int) -> bool:
    point = text[at] if text[at] < 0x80 else code_point(text, at)[0]
    return bool(_IS_SPACE[min(point, _LAST_SPACE + 1)])


@inlined
def _spelling(text: Bytes, start: int, stop: int) -> int:
    """SPACING is any white space but single spaces."""
    found, words, is_after_space = 0, 0, True
    for at in range(start, stop):
        is_space = text[at] == _SPACE
        found |= _SPELLING[text[at]] | SPACING * (is_space & is_after_space)
        words += is_after_space & (text[at] > _SPACE) & (text[at] < 0x80)
        is_after_space = is_space
        if text[at] >= 0xC0 and _is_space(text, at):
            found |= SPACING
    return found | SHORT * (words < FEWEST_WORDS)


@inlined
def _has_markup(text: Bytes, start: int, stop: int) -> bool:
    """A tag, a character reference, an encoded word or a terminal code. `<IBM>` is none."""
    is_in_tag = False
    for block in range(start, stop, BLOCK):
        signs = bytes_equal(text, block, _OPEN) | bytes_equal(text, block, _AMPERSAND)
        signs |= bytes_equal(text, block, _EQUALS) | bytes_equal(text, block, _ESCAPE)
        while signs and block + first_bit(signs) < stop:
            at, signs = block + first_bit(signs), signs & signs - 1
            is_in_tag |= text[at] == _OPEN
            if (is_in_tag and text[at] == _EQUALS) or _opens_markup(text, at, stop):
                return True
    return False


@called
def _opens_markup(text: Bytes, at: int, stop: int) -> bool:
    sign, following = text[at], text[at + 1]
    if sign == _ESCAPE or at + 1 == stop:
        return bool(sign == _ESCAPE)
    if sign == _EQUALS:
        return bool(following == _QUESTION)
    end, name = _word(text, at + 1, stop)
    if sign == _AMPERSAND:
        return bool(following == _HASH or (end < stop and text[end] == _SEMICOLON))
    return bool(following in (_SLASH, _BANG) or name in _LONE_TAGS)


@inlined
def _word(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Where it ends, and its letters in lower case as a number."""
    name = 0
    while at < stop and _IN_WORD[text[at]]:
        at, name = at + 1, name << 8 | text[at] | 0x20
    return at, name


@called
def _may_wrap(text: Bytes, start: int, stop: int) -> bool:
    """Whether it could be mail, JSON, a feed or base64. A short word or plain prose could not."""
    at, name = _word(text, start, stop)
    if at == start or name == _FROM:
        return True
    if at == stop:
        return stop - start >= _LEAST_BASE64
    while at < stop and text[at] > _SPACE and text[at] != _COLON:
        at += 1
    spaces = at
    while at < stop and text[at] == _SPACE:
        at += 1
    return bool(at in (spaces, stop) or text[at] <= _SPACE or text[at] == _COLON)
