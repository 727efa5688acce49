"""Finds the asides in a body: quotes, earlier mails, signatures and notices.

They count for less than the sender's own words, and for more when those say little. So a line
that is wrongly taken for an aside costs little, and the rules go by layout wherever they can.
"""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import BLOCK, bit_count, bytes_below, bytes_equal, first_bit
from router.kernels.utf8 import Span, after_phrase, phrases
from router.model.contents import FIELDS
from router.pipeline.classify.texts import BODY, Texts

_ADDRESS_LABELS = phrases(
    "from, to, von, de, da, van, från, fra, od, lähettäjä, От, 发件人, 寄件者, 差出人, 보낸 사람"
)
_WROTE = phrases("wrote, schrieb, écrit, escribió, scritto, schreef, escreveu, skrev, napisał")
_GREETINGS = phrases("hi, hello, hey, dear, good, hallo, guten, bonjour, hola")
_SIGN_OFFS = phrases(
    "regards, best, kind, warm, with, thank, many thanks, cheers, sincerely, yours, all the best,"
    "sent from, get outlook, mit freundlich, viele gr, cordial, bien à, saludos, un saludo,"
    "atentamente, met vriendelijke, med v, С уважением, 此致"
)
_NOTICE_OPENINGS = phrases(
    "caution, warning, external, attention, notice, disclaimer, confidential, this e, this message,"
    "the information, you don, achtung, diese e, ce message, este mensaje"
)
_NOTICE_WORDS = phrases(
    "extern, outside, sender, not click, often get, confiden, privileged, recipient, vertraulich"
)

_MOST_ASIDES = 16  # in one message; the last takes in any more
_LABEL_BYTES = 20  # of a header's name
_HEADER_LINES = 3  # this many, close together, are the head of an earlier mail
_SIGNATURE_LINES = 12
_SIGN_OFF_BYTES, _NAME_BYTES, _NOTICE_BYTES = 32, 40, 1500
_MOST_SPACES = 3  # in a name or a sign-off
_ANY = 1000
_LINE_FEED, _SPACE, _QUOTE, _COLON, _COMMA, _BAR, _DASH, _STOP = b"\n >:,|-."
_QUESTION, _EXCLAMATION, _APOSTROPHE, _BRACKET, _ZERO, _NINE, _A, _Z = b"?!'<09AZ"


class _Signature(NamedTuple):
    """One that may have begun. It is a signature if the sender's text ends before these run out."""

    start: int  # negative for none
    lines: int
    sentences: int


def with_asides(texts: Texts) -> Texts:
    messages = len(texts.bounds) // FIELDS
    found = texts._replace(
        asides=np.empty((messages * _MOST_ASIDES, 2), np.int64),
        first_asides=np.zeros(messages + 1, np.int64),
    )
    _find(found)
    return found._replace(asides=found.asides[: found.first_asides[-1]].copy())


@kernel
def _find(texts: Texts) -> None:
    for message in range(len(texts.first_asides) - 1):
        first, body = texts.first_asides[message], texts.bounds[message * FIELDS + BODY :]
        room = texts.asides[first : first + _MOST_ASIDES]
        texts.first_asides[message + 1] = first + _divide(texts.data, body[0], body[1], room)


@inlined
def _divide(data: Bytes, at: int, end: int, asides: Longs) -> int:
    """Note the asides of one body, and return their number."""
    count, own_start = 0, end
    signature, last = _Signature(-1, 0, 0), (-1, -1)  # the last line, if it was the sender's
    opens_paragraph = True
    while at < end:
        line, at = _line(data, at)
        start, stop = line
        if start == stop:
            opens_paragraph = True
            continue
        aside_end = _aside_end(data, line, at, end, opens_paragraph)
        if aside_end:
            if signature.start >= 0:
                start = signature.start
            elif last[0] >= 0 and data[last[1] - 1] == _COLON and _is_quoted(data, line):
                start = last[0]  # such as "Ann writes:"
            own_start = own_start if own_start < start else end
            count = _add(asides, count, (start, aside_end), last[0] < 0)
            at, signature, last = aside_end, _Signature(-1, 0, 0), (-1, -1)
        else:
            signature = _continued(data, line, signature)
            if signature.start < 0 and own_start < start:
                signature = _begun(data, line, opens_paragraph)
            own_start, last = min(own_start, start), line
        opens_paragraph = False
    if signature.start >= 0:
        count = _add(asides, count, (signature.start, end), False)
    return count if own_start < end else 0  # as in a bare forward, the quote is the message


@inlined
def _add(asides: Longs, count: int, span: Span, joins: bool) -> int:
    if count < len(asides) and not (joins and count):
        asides[count, 0], count = span[0], count + 1
    asides[count - 1, 1] = span[1]
    return count


@inlined
def _line(data: Bytes, at: int) -> tuple[Span, int]:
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
def _aside_end(data: Bytes, line: Span, after: int, end: int, opens_paragraph: bool) -> int:
    """Where the aside that this line opens ends, or 0 if it opens none."""
    if _is_quoted(data, line):
        return after
    if _is_header(data, line) and _heads_a_mail(data, line[0], end):
        return end
    if data[line[1] - 1] == _COLON and _introduces_a_mail(data, line, after, end):
        return end
    return _notice_end(data, line[0], end) if opens_paragraph else 0


@inlined
def _is_quoted(data: Bytes, line: Span) -> bool:
    """With > first, or after a bar or two initials."""
    marks = bytes_equal(data, line[0], _QUOTE) & 7
    return bool(marks != 0 and line[0] + first_bit(marks) < line[1] and data[line[0]] != _BRACKET)


@inlined
def _is_header(data: Bytes, line: Span) -> bool:
    wide = bytes_equal(data, line[0], 0xBC) & bytes_equal(data, line[0], 0x9A) >> 1  # of ：
    colon = first_bit(bytes_equal(data, line[0], _COLON) | wide)
    return 0 < int(colon) < min(line[1] - line[0], _LABEL_BYTES)


@called
def _heads_a_mail(data: Bytes, at: int, end: int) -> bool:
    """Outlook and others put an earlier mail under its headers, with no marks."""
    line, at = _line(data, at)
    if not _opens_with(data, line, _ADDRESS_LABELS, True):
        return False
    headers = 1
    for _ in range(2 * _HEADER_LINES):
        if at < end:
            line, at = _line(data, at)
            headers += _is_header(data, line)
    return headers >= _HEADER_LINES


@called
def _introduces_a_mail(data: Bytes, line: Span, at: int, end: int) -> bool:
    """Such as "On 4 May, Ann wrote:", when what follows has no marks."""
    has_digit = False
    for inside in range(line[0], line[1]):
        has_digit |= _ZERO <= data[inside] <= _NINE
    if not has_digit or not _holds(data, line, _WROTE):
        return False
    for _ in range(2 * _HEADER_LINES):  # a post may name several writers first
        if at < end:
            line, at = _line(data, at)
            if _is_quoted(data, line):
                return False
    return True


@called
def _notice_end(data: Bytes, start: int, end: int) -> int:
    """Of a gateway's warning or a legal notice. It may run straight into the message."""
    if not _opens_with(data, (start, end), _NOTICE_OPENINGS, False):
        return 0
    at, notice_end, is_telling = start, 0, False
    while at < end:
        line, at = _line(data, at)
        if line[0] == line[1] or at > start + _NOTICE_BYTES:
            break
        is_telling |= _holds(data, line, _NOTICE_WORDS)
        if is_telling and (_is_sentence(data, line) or at == end or data[at] <= _SPACE):
            notice_end, is_telling = at, False
    return notice_end


@inlined
def _continued(data: Bytes, line: Span, signature: _Signature) -> _Signature:
    start, lines, sentences = signature
    if start < 0:
        return signature
    sentences -= _is_sentence(data, line)
    return _Signature(start if lines > 0 and sentences >= 0 else -1, lines - 1, sentences)


@inlined
def _begun(data: Bytes, line: Span, opens_paragraph: bool) -> _Signature:
    """The surer its first line, the more sentences a signature may hold."""
    size, first = line[1] - line[0], data[line[0]]
    sentences = -1
    if size > 1 and _is_sign(first) and first == data[line[0] + 1] == data[line[1] - 1]:
        if opens_paragraph or size <= _NAME_BYTES:
            sentences = _ANY if size == 2 and first == _DASH else 2
    elif size <= _SIGN_OFF_BYTES and _is_sign_off(data, line):
        sentences = 2
    elif opens_paragraph and not _is_sentence(data, line):
        sentences = _sentences_under_name(data, line)
    return _Signature(line[0] if sentences >= 0 else -1, _SIGNATURE_LINES, sentences)


@inlined
def _is_sign_off(data: Bytes, line: Span) -> bool:
    return _spaces(data, line) <= _MOST_SPACES and _opens_with(data, line, _SIGN_OFFS, False)


@inlined
def _spaces(data: Bytes, line: Span) -> int:
    """In its first block."""
    inside = (1 << min(line[1] - line[0], BLOCK)) - 1
    return int(bit_count(bytes_equal(data, line[0], _SPACE) & inside))


@called
def _sentences_under_name(data: Bytes, line: Span) -> int:
    """Negative unless the line is a name, or opens with one."""
    (start, stop), end = line, line[0]
    while end < min(stop, start + _NAME_BYTES):
        if end == start or data[end - 1] == _SPACE:
            if not (_A <= data[end] <= _Z or data[end] >= 0x80):
                break
        elif _is_sign(data[end]) and data[end] not in (_SPACE, _DASH, _STOP, _APOSTROPHE):
            break
        end += 1
    has_two_words = first_bit(bytes_equal(data, start, _SPACE)) < end - start - 1
    if end == stop and _spaces(data, line) <= _MOST_SPACES:
        sentences = 1
    elif has_two_words and data[end] in (_COMMA, _BAR, _DASH):
        sentences = 0
    else:
        return -1
    return -1 if _opens_with(data, line, _GREETINGS, True) else sentences


@inlined
def _is_sentence(data: Bytes, line: Span) -> bool:
    last = data[line[1] - 1]
    is_wide_stop = last == 0x82 and data[line[1] - 2] == 0x80  # 。
    return last in (_STOP, _QUESTION, _EXCLAMATION) or is_wide_stop


@inlined
def _is_sign(byte: int) -> bool:
    return byte < 0x80 and not (_ZERO <= byte <= _NINE or _A <= byte & ~0x20 <= _Z)


@called
def _opens_with(data: Bytes, line: Span, openings: Bytes, is_whole: bool) -> bool:
    """After any signs. With `is_whole`, the word must end where the phrase does."""
    start = line[0]
    while start < min(line[1] - 1, line[0] + BLOCK) and _is_sign(data[start]):
        start += 1
    end = after_phrase(data, start, openings)
    return end > start and not (is_whole and _A <= data[end] & ~0x20 <= _Z)


@called
def _holds(data: Bytes, line: Span, openings: Bytes) -> bool:
    for at in range(line[0], min(line[1], line[0] + _NOTICE_BYTES)):
        if (at == line[0] or _is_sign(data[at - 1])) and after_phrase(data, at, openings) > at:
            return True
    return False
