"""The line that the router writes for a correction. It is also a line of training data."""

from typing import Any

import msgspec

from router.errors import RouterError
from router.message import Message
from router.storage.corrections.correction import BadCorrection, Correction, Entry, Withdrawal
from router.storage.corrections.topic_changes import Action, TopicChange

FORMAT_VERSION = 2  # a change to a topic, which an older router must not pass over
_CORRECTION_VERSION = 1
VERSION_KEY = "router_correction"
OPENING = f'{{"{VERSION_KEY}":'.encode()


class NewerFormat(RouterError):
    """Passing over such a line could undo what it says, so nothing is learned from its file."""


class _Change(msgspec.Struct, omit_defaults=True):
    action: Action
    name: str
    value: str = ""


class _Line(
    msgspec.Struct,
    kw_only=True,
    omit_defaults=True,
    rename={"version": VERSION_KEY, "sender": "from", "by": "corrected_by"},
):
    version: int
    id: str
    withdraw: bool = False
    topic_change: _Change | None = None
    topics: tuple[str, ...]
    origin: str = ""
    by: str = ""
    corrected_at: str = ""
    date: str = ""
    sender: str = ""
    from_name: str = ""
    list_id: str = ""
    to: str = ""
    title: str
    body: str  # written even when empty, or training would look for the text in other keys


def encode(entry: Entry) -> bytes:
    message, topics, change = Message(""), tuple[str, ...](), None
    if isinstance(entry, Withdrawal):
        message = Message(entry.id)
    elif isinstance(entry, TopicChange):
        change = _Change(entry.action, entry.topic, entry.value)
    else:
        message, topics = entry.message, entry.topics
    line = _Line(
        version=FORMAT_VERSION if change else _CORRECTION_VERSION,
        id=message.id,
        withdraw=isinstance(entry, Withdrawal),
        topic_change=change,
        topics=topics,
        origin=entry.origin,
        by=entry.by,
        corrected_at=entry.at,
        date=message.date,
        sender=message.sender,
        from_name=message.sender_name,
        list_id=message.list_id,
        to=message.recipients,
        title=message.title,
        body=message.body,
    )
    return msgspec.json.encode(line) + b"\n"


def decode(fields: dict[str, Any]) -> Entry:
    """The text was read once already. Reading it again would strip what looks like markup."""
    version = fields[VERSION_KEY]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormat(f"is from a newer skim-router (format {version}); upgrade to use it")
    try:
        # Encoding refuses a lone surrogate, which no message may hold.
        it = msgspec.json.decode(msgspec.json.encode(fields), type=_Line)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "it is not valid text"
        raise BadCorrection(f"is not as the router wrote it: {cause}") from None
    if change := it.topic_change:
        if not change.name or not (change.value or change.action in ("retire", "restore")):
            raise BadCorrection("is not as the router wrote it: a topic needs a name")
        return TopicChange(
            change.action, change.name, change.value, it.by, it.origin, it.corrected_at
        )
    if it.withdraw:
        return Withdrawal(it.id, it.origin, it.corrected_at, it.by)
    message = Message(it.id, it.title, it.body, it.from_name, it.sender, it.list_id, it.to, it.date)
    return Correction(message, it.topics, it.origin, it.corrected_at, it.by)


def is_torn(tail: bytes) -> bool:
    """Whether what follows the last line end is a killed writer's, rather than a person's."""
    tail = tail.rstrip(b"\0")  # a power cut can leave zeros where the data was to go
    if not OPENING.startswith(tail[: len(OPENING)]):
        return False
    try:
        msgspec.json.decode(tail)
    except ValueError:
        return True
    return False
