"""Tells text that the reader would leave as it is. It errs only towards doubt."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_equal, eight_bytes, first_bit
from router.pipeline.read.html.markup import SIGNIFICANT_TAGS

_LESS, _AMPERSAND, _ESCAPE, _EQUALS, _QUESTION, _SLASH, _BANG, _HASH, _SEMICOLON = b"<&\x1b=?/!#;"
_LINE_FEED, _COLON, _SPACE = b"\n: "
_FROM = int.from_bytes(b"From ", "little")
_NAME_LETTERS = 7  # as many as a number holds

# Letters in lower case, and digits. All else is 0.
_FOLDED = np.zeros(256, np.int64)
_FOLDED[:128] = [ord(chr(byte).lower()) * chr(byte).isalnum() for byte in range(128)]
_TAGS = np.unique(
    [int.from_bytes(tag.partition(":")[0][:_NAME_LETTERS].encode()) for tag in SIGNIFICANT_TAGS]
)


@called
def is_plain(text: Bytes, start: int, stop: int) -> bool:
    """No tag, entity, terminal code or encoded word. `text[stop]` is a line feed."""
    for block in range(start, stop, BLOCK):
        signs = bytes_equal(text, block, _LESS) | bytes_equal(text, block, _AMPERSAND)
        signs |= bytes_equal(text, block, _ESCAPE) | bytes_equal(text, block, _EQUALS)
        while signs and block + first_bit(signs) < stop:
            if _may_open_markup(text, block + first_bit(signs)):
                return False
            signs &= signs - 1
    return True


@called
def opens_as_prose(text: Bytes, start: int) -> bool:
    """Not as mail, JSON, XML or base64 would, which a record with no title may hold as its body."""
    at, has_space = start, False
    while text[at] != _LINE_FEED and text[at] != _COLON:
        at, has_space = at + 1, has_space or text[at] == _SPACE
    is_mbox = eight_bytes(text, start) & 0xFF_FFFF_FFFF == _FROM
    return bool(_FOLDED[text[start]] and has_space and text[at] != _COLON and not is_mbox)


@inlined
def _may_open_markup(text: Bytes, at: int) -> bool:
    sign, following = text[at], text[at + 1]
    if sign in (_EQUALS, _ESCAPE):
        return bool(sign == _ESCAPE or following == _QUESTION)
    end, name = at + 1, 0
    while _FOLDED[text[end]]:
        if end <= at + _NAME_LETTERS:
            name = name << 8 | _FOLDED[text[end]]
        end += 1
    if sign == _AMPERSAND:
        return bool(following == _HASH or text[end] == _SEMICOLON)
    # A few letters outside ASCII match a tag's name when case is ignored.
    if following in (_SLASH, _BANG) or text[end] >= 0x80:
        return True
    known = False
    for place in range(len(_TAGS)):
        known |= _TAGS[place] == name
    return known
