"""The line that the router writes for a correction. It is also a line of training data."""

import msgspec

from router.corrections.correction import Correction, Entry, Withdrawal
from router.read.message import Message

FORMAT_VERSION = 1
VERSION_KEY = "router_correction"
_OPENING = f'{{"{VERSION_KEY}":'.encode()


class Line(msgspec.Struct, omit_defaults=True, rename={"version": VERSION_KEY, "sender": "from"}):
    version: int
    id: str
    topics: tuple[str, ...] | None = None  # None takes the message's correction back
    origin: str = ""
    corrected_at: str = ""
    date: str = ""
    sender: str = ""
    from_name: str = ""
    list_id: str = ""
    to: str = ""
    title: str = ""
    body: str = ""


def encode(entry: Entry) -> bytes:
    if isinstance(entry, Withdrawal):
        line = Line(FORMAT_VERSION, entry.id, None, entry.origin, entry.at)
    else:
        it = entry.message
        line = Line(
            *(FORMAT_VERSION, it.id, entry.topics, entry.origin, entry.at, it.date),
            *(it.sender, it.sender_name, it.list_id, it.recipients, it.title, it.body),
        )
    return msgspec.json.encode(line) + b"\n"


def entry_of(it: Line) -> Entry:
    """The text was read once already. Reading it again would strip what looks like markup."""
    if it.topics is None:
        return Withdrawal(it.id, it.origin, it.corrected_at)
    message = Message(it.id, it.title, it.body, it.from_name, it.sender, it.list_id, it.to, it.date)
    return Correction(message, it.topics, it.origin, it.corrected_at)


def is_torn(tail: bytes) -> bool:
    """Whether what follows the last line end is a killed writer's, rather than a person's."""
    tail = tail.rstrip(b"\0")  # a power cut can leave zeros where the data was to go
    if not _OPENING.startswith(tail[: len(_OPENING)]):
        return False
    try:
        msgspec.json.decode(tail)
    except ValueError:
        return True
    return False
