"""What a kernel can tell about one line of a body."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_below, bytes_equal, first_bit
from router.kernels.utf8 import Span, after_phrase

_LINE_FEED, _SPACE, _STOP, _QUESTION, _EXCLAMATION, _A, _Z = b"\n .?!AZ"
_SYMBOLS = 0xE2, 0xEF, 0xF0  # in UTF-8, these open dashes, bullets and emoji
_IS_SIGN = np.array([not chr(it).isalnum() if it < 0x80 else it in _SYMBOLS for it in range(256)])
_MOST_SEARCHED = 1500  # bytes of a line


@inlined
def next_line(data: Bytes, at: int) -> tuple[Span, int]:
    """The line at `at` without the spaces around it, and where the next starts."""
    stop, feeds = at - 2 * BLOCK, 0
    while not feeds:  # most lines take one round, so that the branch can be predicted
        stop += 2 * BLOCK
        feeds = bytes_equal(data, stop, _LINE_FEED)
        feeds |= bytes_equal(data, stop + BLOCK, _LINE_FEED) << BLOCK
    stop += first_bit(feeds)
    after = stop + 1
    spaces = bytes_below(data, at, _SPACE + 1) & ~bytes_below(data, at, 0)
    at = min(at + first_bit(~spaces), stop)
    while at < stop and data[at] <= _SPACE:
        at += 1
    while at < stop and data[stop - 1] <= _SPACE:
        stop -= 1
    return (at, stop), after


@inlined
def is_sentence(data: Bytes, line: Span) -> bool:
    last = data[line[1] - 1]
    is_wide_stop = last == 0x82 and data[line[1] - 2] == 0x80  # 。
    return last in (_STOP, _QUESTION, _EXCLAMATION) or is_wide_stop


@inlined
def is_capital(byte: int) -> bool:
    return _A <= byte <= _Z


@inlined
def is_letter(byte: int) -> bool:
    return is_capital(byte & ~0x20)


@inlined
def is_sign(byte: int) -> bool:
    return bool(_IS_SIGN[byte])


@inlined
def first_word(data: Bytes, line: Span) -> int:
    """Where it starts, after any signs."""
    at = line[0]
    while at < min(line[1] - 1, line[0] + BLOCK) and (is_sign(data[at]) or data[at] >> 6 == 2):
        at += 1
    return at


@called
def opens_with(data: Bytes, line: Span, openings: Bytes, is_whole: bool) -> bool:
    """After any signs. With `is_whole`, the word must end where the phrase does."""
    start = first_word(data, line)
    end = after_phrase(data, start, openings)
    return end > start and not (is_whole and is_letter(data[end]))


@called
def count_phrases(data: Bytes, line: Span, phrases: Bytes) -> int:
    count = 0
    for at in range(line[0], min(line[1], line[0] + _MOST_SEARCHED)):
        may_open = at == line[0] or not (is_letter(data[at - 1]) and is_letter(data[at]))
        count += may_open and after_phrase(data, at, phrases) > at
    return count
