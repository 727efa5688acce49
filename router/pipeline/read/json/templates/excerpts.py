"""`passages.joined_pair` for the pairs whose outcome is certain without Unicode's tables."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_equal, first_bit
from router.kernels.utf8 import Span, matches
from router.pipeline.read.json.templates.strings import DOUBT
from router.pipeline.read.json.templates.traits import is_padded
from router.pipeline.read.passages import TAIL

FIRST, SECOND, BOTH = range(3)

_LETTER = np.array([it * bytes([it]).isalnum() for it in bytes(range(256)).lower()], np.uint8)
_IS_SPACE = np.array([byte < 0x80 and chr(byte).isspace() for byte in range(256)])
_EFFORT = 4  # comparisons for each letter searched, which keeps the time linear


@inlined
def stripped(text: Bytes, span: Span) -> Span:
    start, stop = span
    while start < stop and _IS_SPACE[text[start]]:
        start += 1
    while start < stop and _IS_SPACE[text[stop - 1]]:
        stop -= 1
    return start, stop


@called
def kept_of(text: Bytes, first: Span, second: Span, free: int) -> int:
    """Which of two stripped texts are read, or DOUBT. `text[free:]` has room for both."""
    for start, stop in first, second:
        if start == stop or is_padded(text, start, stop):
            return DOUBT
    sizes = first[1] - first[0], second[1] - second[0]
    if matches(text, first[0], second[0], min(sizes)) == min(sizes):
        return FIRST if sizes[0] >= sizes[1] else SECOND
    middle, is_wide = _letters(text, first, free)
    end, is_other_wide = _letters(text, second, middle)
    one, other = (free, middle), (middle, end)
    if is_wide or is_other_wide:  # it can be no excerpt unless its ASCII letters are one
        is_sure = not (_search(text, one, TAIL, other) or _search(text, other, TAIL, one))
        return BOTH if is_sure else DOUBT
    kept = FIRST if middle - free >= end - middle else SECOND
    shorter, longer = (other, one) if kept == FIRST else (one, other)
    found = _search(text, shorter, TAIL * (shorter[1] - shorter[0] > 4 * TAIL), longer)
    return DOUBT if found == DOUBT else kept if found else BOTH


@inlined
def _letters(text: Bytes, span: Span, end: int) -> tuple[int, bool]:
    """Write its ASCII letters and digits at `end`. Also say whether it may have others."""
    is_wide = False
    for at in range(np.uint64(span[0]), np.uint64(span[1])):
        byte = text[at]
        text[np.uint64(end)] = _LETTER[byte]
        end += _LETTER[byte] > 0
        if byte >= 0xC0:
            following = np.int64(at) + 1
            is_wide |= byte != 0xE2 or text[following] != 0x80  # those are quotes and dashes
            if byte == 0xE2 and text[following] == 0x84 and text[following + 1] == 0xAA:
                text[end], end = ord("k"), end + 1  # the Kelvin sign, in lower case
    return end, is_wide


@inlined
def _search(text: Bytes, sought: Span, cut: int, within: Span) -> int:
    """1 if `sought`, less its last `cut` bytes, is `within`; 0 if it is not; or DOUBT."""
    size = sought[1] - sought[0] - cut
    if size <= 0:
        return 1
    stop, effort = within[1] - size + 1, _EFFORT * (within[1] - within[0])
    for block in range(within[0], stop, BLOCK):
        places = bytes_equal(text, block, text[sought[0]])
        places &= bytes_equal(text, block + size - 1, text[sought[0] + size - 1])
        while places and block + first_bit(places) < stop:
            same = matches(text, sought[0], block + first_bit(places), size)
            places, effort = places & places - 1, effort - same
            if same == size or effort < 0:
                return 1 if same == size else DOUBT
    return 0
