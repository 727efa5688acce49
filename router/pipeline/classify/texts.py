"""A batch of messages as one run of UTF-8, in the order that it is read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Flags, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK, bytes_below, bytes_equal, first_bit
from router.kernels.utf8 import Span, append, append_byte, code_point
from router.message import Message
from router.model.contents import FIELDS
from router.pipeline.read import encoded
from router.pipeline.read.encoded import START, STOP, Encoded, encode_words
from router.unicode import normalized

# The two fields of tags hold whole addresses, which are features but not words.
SENDER, ORIGIN_TAGS, TITLE, BODY, RECIPIENT_TAGS = range(FIELDS)
ASIDES, ENDED = FIELDS, FIELDS + 1  # the body's asides are read last, like one more field
PADDING = 64  # line feeds after the last field, since the tokenizer reads whole blocks

# Text of these characters alone is composed already. Asking Python costs more than classifying.
COMPOSED_RANGES = (
    (0x0000, 0x02FF),  # Latin
    (0x0388, 0x0482),  # Greek and Cyrillic
    (0x05D0, 0x05F4),  # Hebrew
    (0x061B, 0x064A),  # Arabic
    (0x1E00, 0x1EFF),  # Vietnamese
    (0x2002, 0x20CF),  # punctuation and currencies
    (0x2100, 0x2125),  # such as ™
    (0x2500, 0x27BF),  # boxes, bullets and symbols
    (0x3000, 0x3029),  # Chinese and Japanese punctuation
    (0x3041, 0x3096),  # hiragana
    (0x30A0, 0x30FF),  # katakana
    (0x3400, 0x9FFF),  # Chinese characters
    (0xAC00, 0xD7A3),  # Hangul syllables
    (0xFE00, 0xFE0F),  # variation selectors
    (0xFF01, 0xFF64),  # full-width forms
    (0x1F000, 0x1FAFF),  # emoji
)
_IS_COMPOSED = np.zeros(COMPOSED_RANGES[-1][1] + 1, bool)
for _first, _last in COMPOSED_RANGES:
    _IS_COMPOSED[_first : _last + 1] = True
_OPTIONAL_HYPHEN = 0x1F  # Word puts it inside words, and it comes along with pasted text
_LINE_FEED, _SPACE, _AT = b"\n @"
_FROM, _DOMAIN, _LIST, _TO = (
    np.array(list(label), np.uint8) for label in (b"from:", b" domain:", b" list:", b"to:")
)
_MOST_ADDED = 32  # to a message, by labels and line feeds
_GROWTH = np.ones(len(encoded.FIELDS), np.int64)  # the most bytes that each byte of a field makes
_GROWTH[[encoded.SENDER, encoded.RECIPIENTS]] = 3, 4


class Texts(NamedTuple):
    data: Bytes
    bounds: Longs  # field f of message m runs from bounds[m * FIELDS + f] to the next bound
    asides: Longs  # rows of a start and a stop; none until `with_asides` has looked
    first_asides: Longs  # message m has the rows from first_asides[m] to the next


def pack(messages: Sequence[Message]) -> Texts:
    return pack_encoded(encode_words(messages))


def pack_encoded(messages: Encoded) -> Texts:
    count = len(messages.spans)
    room = int(messages.sizes() @ _GROWTH) + _MOST_ADDED * count + PADDING
    bounds, no_asides = np.zeros(count * FIELDS + 1, np.int64), np.zeros(count + 1, np.int64)
    texts = Texts(np.empty(room, np.uint8), bounds, np.empty((0, 2), np.int64), no_asides)
    doubtful = np.zeros(count, bool)
    end = _lay_out(messages, _IS_COMPOSED, texts, doubtful)
    texts = texts._replace(data=texts.data[:end])
    return _recomposed(texts, doubtful.nonzero()[0].tolist()) if doubtful.any() else texts


@kernel
def _lay_out(messages: Encoded, is_composed: Flags, texts: Texts, doubtful: Flags) -> int:
    """Each field ends with a line feed. Also note which messages may not be composed."""
    end = 0
    for message in range(len(doubtful)):
        start = end
        for field in range(FIELDS):
            end = _field(messages.data, messages.spans[message], field, texts.data, end)
            texts.bounds[message * FIELDS + field + 1] = end = append_byte(
                texts.data, end, _LINE_FEED
            )
        doubtful[message] = not _is_composed(texts.data, start, end, is_composed)
    texts.data[end : end + PADDING] = _LINE_FEED
    return end + PADDING


@inlined
def _field(data: Bytes, spans: Longs, field: int, out: Bytes, end: int) -> int:
    if field == TITLE:
        return append(out, end, data, _span(spans, encoded.TITLE))
    if field == BODY:
        return append(out, end, data, _span(spans, encoded.BODY))
    name, sender = _span(spans, encoded.SENDER_NAME), _span(spans, encoded.SENDER)
    list_id, (start, stop) = _span(spans, encoded.LIST_ID), _span(spans, encoded.RECIPIENTS)
    has_sender, has_list = sender[STOP] > sender[START], list_id[STOP] > list_id[START]
    if field == SENDER and (name[STOP] > name[START] or has_sender or has_list or stop > start):
        end = append_byte(out, append(out, end, data, name), _SPACE)
        end = append(out, end, data, sender)
    if field == ORIGIN_TAGS and has_sender:
        domain = sender[STOP]
        while domain > sender[START] and data[domain - 1] != _AT:
            domain -= 1
        end = append(out, _label(out, end, _FROM), data, sender)
        end = append(out, _label(out, end, _DOMAIN), data, (domain, sender[STOP]))
    if field == ORIGIN_TAGS and has_list:
        end = append(out, _label(out, end, _LIST), data, list_id)
    if field == RECIPIENT_TAGS and stop > start:
        end = _label(out, end, _TO)
        for at in range(start, stop):
            end = append_byte(out, end, data[at])
            end = _label(out, end, _TO) if data[at] == _SPACE else end
    return end


@inlined
def _span(spans: Longs, field: int) -> Span:
    return spans[field, START], spans[field, STOP]


@inlined
def _label(out: Bytes, end: int, label: Bytes) -> int:
    for byte in label:
        end = append_byte(out, end, byte)
    return end


@inlined
def _is_composed(data: Bytes, at: int, end: int, is_composed: Flags) -> bool:
    while at < end:
        special = bytes_below(data, at, 0) | bytes_equal(data, at, _OPTIONAL_HYPHEN)
        if not special:
            at += BLOCK
            continue
        at += first_bit(special)
        if at < end:
            if data[at] == _OPTIONAL_HYPHEN:
                return False
            point, at = code_point(data, at)
            if point >= len(is_composed) or not is_composed[point]:
                return False
    return True


def _recomposed(texts: Texts, messages: list[int]) -> Texts:
    data, bounds, sizes = texts.data.data, texts.bounds.tolist(), np.diff(texts.bounds, prepend=0)
    pieces: list[bytes | memoryview] = []
    at = 0
    for index in (it * FIELDS + field for it in messages for field in (SENDER, TITLE, BODY)):
        own = _composed(str(data[bounds[index] : bounds[index + 1]], "utf-8")).encode()
        pieces += data[at : bounds[index]], own
        at, sizes[index + 1] = bounds[index + 1], len(own)
    joined = np.frombuffer(bytearray().join([*pieces, data[at:]]), np.uint8)
    return texts._replace(data=joined, bounds=sizes.cumsum())


def _composed(text: str) -> str:
    """Unicode never changes how a character composes, so every Python gives the same here."""
    # Half-width katakana take these marks only in the compatibility form.
    has_voicing_marks = "ﾞ" in text or "ﾟ" in text
    return normalized(
        "NFKC" if has_voicing_marks else "NFC", text.replace(chr(_OPTIONAL_HYPHEN), "")
    )
