"""Finds the asides in a body: quotes, earlier mails, signatures and notices.

They count for less than the sender's own words, and for more when those say little. So a line
that is wrongly taken for an aside costs little, and the rules go by layout wherever they can.
"""

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import bytes_equal, first_bit
from router.kernels.utf8 import Span, phrase_at, phrases
from router.model.contents import FIELDS
from router.pipeline.classify.lines import (
    count_phrases,
    is_capital,
    is_sentence,
    is_sign,
    next_line,
    opens_with,
)
from router.pipeline.classify.signatures import MOST_LINES, signature_start
from router.pipeline.classify.texts import BODY, Texts

_ADDRESS_LABELS = phrases(
    "from, to, von, de, da, van, från, fra, od, lähettäjä, От, 发件人, 寄件者, 差出人, 보낸 사람"
)
_FORM_LABELS = phrases("name, your name, full name, first name, email, e-mail, your email, phone")
_TEXT_LABELS = phrases("message:, message body, your message, comment, description, nachricht:")
_DIVIDERS = phrases("original message, forwarded message, forwarded by, above this line")
_WROTE = phrases(
    "wrote, schrieb, écrit, escribió, scritto, schreef, escreveu, skrev, napisał, 写道"
)
_DIGITS, _ADDRESS_ENDS = phrases("0, 1, 2, 3, 4, 5, 6, 7, 8, 9"), phrases("@, >, ]")
_GREETINGS = phrases("hi, hello, hey, dear, good, hallo, guten, bonjour, hola")
_NOTICE_OPENINGS = phrases(  # a customer who reports phishing uses the same words, but not these
    "caution, warning, external, attention, notice, disclaimer, confidential, important, legal,"
    "security warning, be careful, this email, this e-mail, this mail, this message, this comm,"
    "this trans, the information, the content, if you are not, if you have received, you don,"
    "some people who, achtung, diese e, ce message, este mensaje, you have a new,"
    "you have received, the following message, new submission, new message"
)
_NOTICE_WORDS = phrases(
    "extern, extér, outside, außerhalb, organi, sender, absender, not click, not open, attachment,"
    "phishing, your password, often get, learn why, confiden, privileg, recipient, addressee,"
    "intended, in error, by mistake, prohibited, vertraulich, empfänger, destinata,"
    "contact form, web form, submi, not reply, your website, your site"
)

_MOST_ASIDES = 16  # in one message; the last takes in any more
_LABEL_BYTES = 20  # of a header's name
_HEADER_LINES = 3  # this many, close together, are the head of an earlier mail
_GREETING_BYTES, _FORM_BYTES, _NOTICE_BYTES = 40, 400, 1500
_NOTICE_SIGNS = 2  # of `_NOTICE_WORDS`, since a customer may well use one
_UNWRAPPED = 100  # bytes; a longer line is a whole paragraph, as in the text of HTML
_SPACE, _QUOTE, _COLON, _BAR, _BRACKET = b" >:|<"
_, _WIDE_SIGN, _WIDE_COLON = "：".encode()


def with_asides(texts: Texts) -> Texts:
    messages = len(texts.bounds) // FIELDS
    found = texts._replace(
        asides=np.empty((messages * _MOST_ASIDES, 2), np.int64),
        first_asides=np.zeros(messages + 1, np.int64),
    )
    _find(found, np.empty((MOST_LINES, 3), np.int64))
    return found._replace(asides=found.asides[: found.first_asides[-1]].copy())


@kernel
def _find(texts: Texts, recent: Longs) -> None:
    for message in range(len(texts.first_asides) - 1):
        first, body = texts.first_asides[message], texts.bounds[message * FIELDS + BODY :]
        room = texts.asides[first : first + _MOST_ASIDES]
        count = _divide(texts.data, body[0], body[1], room, recent)
        texts.first_asides[message + 1] = first + count


@inlined
def _divide(data: Bytes, at: int, end: int, asides: Longs, recent: Longs) -> int:
    """Note the asides of one body, and return their number."""
    count, own, lines = 0, 0, 0  # the sender's bytes, and lines since the last aside
    first, last, opens_paragraph, in_form = at, (at, at), True, False
    while at < end:
        line, at = next_line(data, at)
        start, stop = line
        if start == stop:
            opens_paragraph = True
            continue
        if in_form and _is_labelled(data, line, _TEXT_LABELS):  # all before it is the form's
            count, own, lines, in_form = _add(asides, 0, (first, start), False), 0, 0, False
        in_form = own <= _FORM_BYTES and (in_form or _is_labelled(data, line, _FORM_LABELS))
        aside_end = _aside_end(data, line, at, end, opens_paragraph)
        if aside_end:
            if lines and data[last[1] - 1] == _COLON and _is_quoted(data, line):
                start, own, lines = last[0], own - (last[1] - last[0]), lines - 1  # "Ann writes:"
            signature = signature_start(data, recent, lines, own)
            joins = count > 0 and not lines
            count = _add(asides, count, (start if signature < 0 else signature, aside_end), joins)
            at, lines, opens_paragraph = aside_end, 0, True
        else:
            row = recent[lines % MOST_LINES]
            row[0], row[1], row[2] = start, stop, opens_paragraph
            is_short = own == 0 and stop - start <= _GREETING_BYTES
            if not (is_short and _is_greeting(data, line)):
                own, lines, last = own + stop - start, lines + 1, line
            opens_paragraph = stop - start > _UNWRAPPED or is_sentence(data, line)
    signature = signature_start(data, recent, lines, own)
    if signature >= 0:
        count = _add(asides, count, (signature, end), False)
    return count if own else 0  # as in a bare forward, the quote is the message


@inlined
def _add(asides: Longs, count: int, span: Span, joins: bool) -> int:
    if count < len(asides) and not joins:
        asides[count, 0], count = span[0], count + 1
    asides[count - 1, 1] = span[1]
    return count


@called
def _is_greeting(data: Bytes, line: Span) -> bool:
    return opens_with(data, line, _GREETINGS, True) and not is_sentence(data, line)


@inlined
def _aside_end(data: Bytes, line: Span, after: int, end: int, opens_paragraph: bool) -> int:
    """Where the aside that this line opens ends, or 0 if it opens none."""
    first = data[line[0]]
    if _is_quoted(data, line):
        return after
    if _is_header(data, line) and _heads_a_mail(data, line, after, end):
        return end
    if data[line[1] - 1] in (_COLON, _WIDE_COLON) and _introduces_a_mail(data, line, after, end):
        return end
    if first == data[line[0] + 1] and is_sign(first) and count_phrases(data, line, _DIVIDERS):
        return end
    may_be_notice = is_sign(first) if opens_paragraph else False
    if opens_paragraph or is_capital(first):
        may_be_notice |= phrase_at(data, line[0], _NOTICE_OPENINGS)[0] >= 0
    return _notice_end(data, line, end) if may_be_notice else 0


@inlined
def _is_quoted(data: Bytes, line: Span) -> bool:
    """With > first, or after a bar or two initials. Some programs use a colon or a bar alone."""
    start, stop = line
    marks, first = bytes_equal(data, start, _QUOTE) & 7, data[start]
    if first in (_COLON, _BAR) and data[start + 1] <= _SPACE:
        return bool(stop == start + 1 or data[stop - 1] != first)  # or it is a table's row
    return bool(marks != 0 and start + first_bit(marks) < stop and first != _BRACKET)


@inlined
def _is_header(data: Bytes, line: Span) -> bool:
    wide = bytes_equal(data, line[0], _WIDE_SIGN) & bytes_equal(data, line[0], _WIDE_COLON) >> 1
    colon = first_bit(bytes_equal(data, line[0], _COLON) | wide)
    return 0 < int(colon) < min(line[1] - line[0], _LABEL_BYTES)


@inlined
def _is_labelled(data: Bytes, line: Span, labels: Bytes) -> bool:
    return _is_header(data, line) and opens_with(data, line, labels, False)


@called
def _heads_a_mail(data: Bytes, line: Span, at: int, end: int) -> bool:
    """Outlook and others put an earlier mail under its headers, with no marks."""
    # A label in another language, and then "Ann <ann@example.org>", is as good as a known one.
    headers = int(opens_with(data, line, _ADDRESS_LABELS, True))
    headers += count_phrases(data, line, _ADDRESS_ENDS) > 1
    for _ in range(2 * _HEADER_LINES if headers else 0):
        if at < end:
            line, at = next_line(data, at)
            if _is_labelled(data, line, _FORM_LABELS) or _is_labelled(data, line, _TEXT_LABELS):
                return False
            headers += _is_header(data, line)
    return headers >= _HEADER_LINES


@called
def _introduces_a_mail(data: Bytes, line: Span, at: int, end: int) -> bool:
    """Such as "On 4 May, Ann wrote:", when what follows has no marks."""
    names_writer = data[line[1] - 2] == _QUOTE or count_phrases(data, line, _WROTE) > 0
    is_wrapped = opens_with(data, line, _WROTE, True)
    if not (is_wrapped or (names_writer and count_phrases(data, line, _DIGITS))):
        return False
    for _ in range(2 * _HEADER_LINES):  # a post may name several writers first
        if at < end:
            line, at = next_line(data, at)
            if _is_quoted(data, line):
                return False
    return True


@called
def _notice_end(data: Bytes, line: Span, end: int) -> int:
    """Of a warning, a preamble or a legal notice. It may run straight into the message."""
    if not opens_with(data, line, _NOTICE_OPENINGS, False):
        return 0
    at, notice_end, signs, taken = line[0], 0, 0, 0
    while at < min(end, line[0] + _NOTICE_BYTES):
        each, at = next_line(data, at)
        signs += count_phrases(data, each, _NOTICE_WORDS)
        if at == end or data[at] <= _SPACE or is_capital(data[at]) or is_sentence(data, each):
            if signs == taken and (notice_end or each[0] == each[1] or is_sentence(data, each)):
                break
            notice_end, taken = at if signs else 0, signs
    return notice_end if taken >= _NOTICE_SIGNS else 0
