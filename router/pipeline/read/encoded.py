"""Messages as UTF-8 in one array, so that kernels can pass them on without making strings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import kernel
from router.kernels.instructions import BLOCK, bytes_equal, first_bit
from router.kernels.utf8 import append, append_byte
from router.message import Message

FIELDS = range(len(Message.__struct_fields__))
ID, TITLE, BODY, SENDER_NAME, SENDER, LIST_ID, RECIPIENTS, DATE, LINK, FEED = FIELDS
START, STOP = range(2)


class Encoded(NamedTuple):
    data: Bytes  # valid UTF-8 within the spans, with no zero byte; a spare block follows
    spans: Longs  # by message and field, its START and its STOP

    def sizes(self) -> Longs:
        """The bytes in each field, over all the messages."""
        totals: Longs = self.spans.sum(axis=0)
        return totals[:, STOP] - totals[:, START]

    def column(self, field: int) -> list[str]:
        starts, stops = self.spans[:, field].T
        out = np.empty((stops - starts).sum() + len(self.spans) + BLOCK, np.uint8)
        end = _gather(self.data, self.spans, field, out)
        return str(out[:end].data, "utf-8").split("\0")[:-1]

    def only(self, *fields: int) -> "Encoded":
        """With every other field empty."""
        spans = np.zeros_like(self.spans)
        spans[:, fields] = self.spans[:, fields]
        return Encoded(self.data, spans)


def encode_words(messages: Sequence[Message]) -> Encoded:
    """The fields that hold words or addresses. The others are left empty."""
    pieces = [
        f"{it.title}\0{it.body}\0{it.sender_name}\0{it.sender}\0{it.list_id}\0{it.recipients}\0".encode()
        for it in messages
    ]
    data = np.frombuffer(bytearray().join([*pieces, bytes(BLOCK)]), np.uint8)
    spans = np.zeros((len(messages), len(FIELDS), 2), np.int64)
    if _find_fields(data, spans) == len(data) - BLOCK:
        return Encoded(data, spans)
    # A zero byte in a text separates words just as a space does.
    return encode_words(
        [Message(*(it.replace("\0", " ") for it in astuple(own))) for own in messages]
    )


@kernel
def _find_fields(data: Bytes, spans: Longs) -> int:
    """Each ends with a zero byte. Return where the last one does."""
    at = 0
    for message in range(len(spans)):
        for field in range(TITLE, RECIPIENTS + 1):
            spans[message, field, START] = at
            while not bytes_equal(data, at, 0):
                at += BLOCK
            at += first_bit(bytes_equal(data, at, 0))
            spans[message, field, STOP] = at
            at += 1
    return at


@kernel
def _gather(data: Bytes, spans: Longs, field: int, out: Bytes) -> int:
    """One field of every message, each with a zero byte after it."""
    end = 0
    for message in range(len(spans)):
        end = append(out, end, data, (spans[message, field, START], spans[message, field, STOP]))
        end = append_byte(out, end, 0)
    return end
