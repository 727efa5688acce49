"""A batch of messages as one run of UTF-8, in the order that it is read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from router.kernels.arrays import Bytes, Flags, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK, bytes_below, first_bit
from router.message import Message
from router.model.contents import FIELDS
from router.unicode import normalized

# The two fields of tags hold whole addresses, which are features but not words.
SENDER, ORIGIN_TAGS, TITLE, BODY, RECIPIENT_TAGS = range(5)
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
_LINE_FEED = ord("\n")


class Texts(NamedTuple):
    data: Bytes
    bounds: Longs  # field f of message m runs from bounds[m * FIELDS + f] to the next bound


def pack(messages: Sequence[Message]) -> Texts:
    packed = list(map(_fields, messages))
    texts, is_sound, doubtful = _joined(packed)
    if not is_sound:  # a zero byte in a text, which separates words just as a space does
        return pack([Message(*(it.replace("\0", " ") for it in astuple(own))) for own in messages])
    for index in doubtful:
        fields = packed[index].decode().split("\0")
        for field in SENDER, TITLE, BODY:
            fields[field] = _composed(fields[field])
        packed[index] = "\0".join(fields).encode()
    return _joined(packed)[0] if doubtful else texts


def _fields(it: Message) -> bytes:
    """With a zero byte after each."""
    sender = origin = recipients = ""
    if it.sender:
        origin = f"from:{it.sender} domain:{it.sender.rpartition('@')[2]}"
    if it.list_id:
        origin += f" list:{it.list_id}"
    if it.recipients:
        recipients = "to:" + it.recipients.replace(" ", " to:")
    if it.sender_name or origin or recipients:
        sender = f"{it.sender_name} {it.sender}"
    return f"{sender}\0{origin}\0{it.title}\0{it.body}\0{recipients}\0".encode()


def _joined(packed: list[bytes]) -> tuple[Texts, bool, list[int]]:
    """Also whether the fields came out right, and which messages may not be composed."""
    data = np.frombuffer(bytearray().join([*packed, b"\n" * PADDING]), np.uint8)
    bounds, doubtful = np.zeros(len(packed) * FIELDS + 1, np.int64), np.zeros(len(packed), bool)
    end = _find_fields(data, _IS_COMPOSED, bounds, doubtful)
    return Texts(data, bounds), end == len(data) - PADDING, doubtful.nonzero()[0].tolist()


@kernel
def _find_fields(data: Bytes, is_composed: Flags, bounds: Longs, doubtful: Flags) -> int:
    """Note where each field starts, and end it with a line feed. Return where the last ends."""
    at = field = 0
    while field < len(bounds) - 1:
        ordinary = first_bit(bytes_below(data, at, 1))  # ASCII, and not zero
        if ordinary >= BLOCK:
            at += BLOCK
        elif data[at + ordinary] == 0:
            data[at + ordinary] = _LINE_FEED
            at, field = at + ordinary + 1, field + 1
            bounds[field] = at
        else:
            point, at = code_point(data, at + ordinary)
            if point >= len(is_composed) or not is_composed[point]:
                doubtful[field // FIELDS] = True
    return at


@inlined
def code_point(data: Bytes, at: int) -> tuple[int, int]:
    """Of the character at `at`, which is not ASCII, and where the next starts. UTF-8 is valid."""
    point = int(data[at])
    size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0x7F >> size
    for following in range(at + 1, at + size):
        point = point << 6 | data[following] & 0x3F
    return point, at + size


def _composed(text: str) -> str:
    """Unicode never changes how a character composes, so every Python gives the same here."""
    return normalized("NFKC" if has_voicing_marks(text) else "NFC", text)


def has_voicing_marks(text: str) -> bool:
    """Half-width katakana take these marks only in the compatibility form."""
    return "ﾞ" in text or "ﾟ" in text
