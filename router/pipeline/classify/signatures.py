"""Finds the signature under the sender's words, by reading upwards from their end."""

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bit_count, bytes_equal
from router.kernels.utf8 import Span, phrases
from router.pipeline.classify.lines import (
    first_word,
    is_capital,
    is_letter,
    is_sentence,
    is_sign,
    opens_with,
)

_SIGN_OFFS = phrases(
    "regards, best, kind, warm, with, thank, thx, many thanks, cheers, sincerely, yours, rgds,"
    "all the best, respectfully, take care, sent from, get outlook, mit freundlich, viele gr,"
    "cordial, bien à, saludos, un saludo, atentamente, met vriendelijke, med v, С уважением, 此致"
)
_PARTICLES = phrases("van, von, der, den, del, de, da, di, la, bin, al")

MOST_LINES = 32  # under a sure sign of a signature
_USUAL_LINES, _USUAL_PROSE = 12, 200  # under any other sign, and bytes of sentences among them
_SURE_PROSE = 10  # times the sender's own bytes
_NAME_BYTES, _MOST_SPACES = 40, 3  # in a name or a sign-off
_FULL_LINE = 60  # bytes; a longer line is prose that was wrapped
_ABBREVIATION = 5  # bytes, as in "Corp."
_SPACE, _COMMA, _DASH, _STOP, _APOSTROPHE, _COLON, _BAR = b" ,-.':|"


@called
def signature_start(data: Bytes, recent: Longs, count: int, own: int) -> int:
    """Or -1. The sender wrote `own` bytes, ending with `count` lines.

    `recent` is a ring of the last of those: a start, a stop, and whether it opens a paragraph.
    """
    found, lines, prose = -1, 0, 0
    is_above_name = is_above_prose = False
    for number in range(count - 1, max(count - MOST_LINES, 0) - 1, -1):
        row = recent[number % MOST_LINES]
        line, size = (row[0], row[1]), row[1] - row[0]
        own, lines = own - size, lines + 1
        if own <= 0:
            break
        # Sentences that outweigh what stands above them are the message, under a heading.
        is_near = lines <= _USUAL_LINES and prose <= min(own, _USUAL_PROSE)
        if size > _NAME_BYTES and not is_near:
            prose, is_above_name = prose + size, False
            continue
        may_be_name = not is_above_prose and (row[2] > 0 or size <= _NAME_BYTES)
        is_name = may_be_name and _is_name(data, line, row[2] > 0)
        is_above_prose = False
        if size == 2 and data[line[0]] == _DASH == data[line[0] + 1]:
            found, lines, prose = line[0], 0, 0  # a list's footer may stand under a signature
        elif size <= BLOCK and _is_sign_off(data, line):
            if (is_above_name or data[line[1] - 1] == _COMMA) and prose <= _SURE_PROSE * own:
                return int(line[0])
            found = line[0] if is_near else found
        elif is_near and (is_name or _is_ruled(data, line, row[2] > 0)):
            # A first name alone speaks for no topic, and is quicker to read as it stands.
            found = line[0] if lines > 1 or _spaces(data, line) else found
        elif _is_prose(data, line):
            prose, is_above_prose = prose + size, True
        is_above_name = is_name
    return found


@inlined
def _is_sign_off(data: Bytes, line: Span) -> bool:
    return _spaces(data, line) <= _MOST_SPACES and opens_with(data, line, _SIGN_OFFS, False)


@inlined
def _is_ruled(data: Bytes, line: Span, opens_paragraph: bool) -> bool:
    first = data[line[0]]
    is_even = is_sign(first) and first == data[line[0] + 1] == data[line[1] - 1]
    return is_even and (opens_paragraph or line[1] - line[0] <= _NAME_BYTES)


@inlined
def _spaces(data: Bytes, line: Span) -> int:
    """In its first block."""
    inside = (1 << min(line[1] - line[0], BLOCK)) - 1
    return int(bit_count(bytes_equal(data, line[0], _SPACE) & inside))


@inlined
def _is_prose(data: Bytes, line: Span) -> bool:
    if not is_sentence(data, line):
        spaces = bytes_equal(data, line[0], _SPACE)
        in_columns = bytes_equal(data, line[0], _BAR) | (spaces & spaces >> 1 & spaces >> 2)
        return line[1] - line[0] > _FULL_LINE and is_letter(data[line[1] - 1]) and not in_columns
    last_word = line[1] - 1
    while last_word > max(line[0], line[1] - _ABBREVIATION) and data[last_word - 1] != _SPACE:
        last_word -= 1
    return not (data[line[1] - 1] == _STOP and last_word > line[0] and is_capital(data[last_word]))


@called
def _is_name(data: Bytes, line: Span, opens_paragraph: bool) -> bool:
    """Or opens with one, before a sign such as a comma or a bar."""
    if is_sentence(data, line) and _is_prose(data, line):
        return False
    start = end = first_word(data, line)
    words, stop = 0, line[1]
    while end < min(stop, start + _NAME_BYTES):
        if is_sign(data[end]) and data[end] not in (_SPACE, _DASH, _STOP, _APOSTROPHE):
            break
        if end == start or data[end - 1] == _SPACE:
            if is_capital(data[end]) or (data[end] >= 0x80 and opens_paragraph):
                words += 1
            elif not (words and opens_with(data, (end, stop), _PARTICLES, True)):
                break
        end += 1
    if end == stop:
        return 0 < words <= _MOST_SPACES + 2 and (opens_paragraph or words > 1)
    return bool(opens_paragraph and words > 1 and is_sign(data[end]) and data[end] != _COLON)
