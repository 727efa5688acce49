"""A batch of messages as one run of UTF-8, in the order that it is read."""

from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.message import Message

# The two fields of tags hold whole addresses, which are features but not words.
SENDER, ORIGIN_TAGS, TITLE, BODY, RECIPIENT_TAGS = range(5)
PADDING = 64  # line feeds after the last field, since the tokenizer reads whole blocks


class Texts(NamedTuple):
    data: Bytes
    bounds: Longs  # field f of message m runs from bounds[m * FIELDS + f] to the next bound


def pack(messages: Sequence[Message]) -> Texts:
    pieces: list[bytes] = []
    for message in messages:
        title, body = message.title, message.body
        sender = origin = recipients = b""
        if message.sender or message.sender_name or message.list_id or message.recipients:
            sender, origin, recipients = _people(message)
        pieces += (
            sender,
            origin,
            title.encode() if title.isascii() else _composed(title),
            body.encode() if body.isascii() else _composed(body),
            recipients,
        )
    bounds = np.zeros(len(pieces) + 1, np.int64)
    (np.fromiter(map(len, pieces), np.int64, len(pieces)) + 1).cumsum(out=bounds[1:])
    pieces.append(b"\n" * PADDING)
    return Texts(np.frombuffer(b"\n".join(pieces), np.uint8), bounds)


def _people(message: Message) -> tuple[bytes, bytes, bytes]:
    address, recipients = message.sender, message.recipients
    origin = f"from:{address} domain:{address.rpartition('@')[2]}" if address else ""
    if message.list_id:
        origin += f" list:{message.list_id}"
    if recipients:
        recipients = "to:" + recipients.replace(" ", " to:")
    sender = f"{message.sender_name} {address}"
    sender_bytes = sender.encode() if sender.isascii() else _composed(sender)
    return sender_bytes, origin.encode(), recipients.encode()


def _composed(text: str) -> bytes:
    """Unicode never changes how a character composes, so every Python gives the same here."""
    # Half-width katakana take their voicing marks only in the compatibility form.
    return normalize("NFKC" if "ﾞ" in text or "ﾟ" in text else "NFC", text).encode()
