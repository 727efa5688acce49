"""A message with its right topics, and the taking back of one."""

from collections.abc import Iterable
from dataclasses import dataclass

from router.errors import RouterError
from router.labels import clean
from router.message import Message, Refusal


class BadCorrection(RouterError):
    """The correction itself is at fault, so trying again cannot help."""


@dataclass(frozen=True, slots=True)
class Correction:
    message: Message
    topics: tuple[str, ...]  # empty when it belongs to no topic
    origin: str = ""  # how it came: `command`, `kafka`, `imap`
    at: str = ""  # when it was stored, in ISO 8601


@dataclass(frozen=True, slots=True)
class Withdrawal:
    id: str
    origin: str = ""
    at: str = ""


Entry = Correction | Withdrawal


def checked(message: Message | Refusal, topics: Iterable[str], origin: str = "") -> Correction:
    """Refuses what no model could learn from."""
    if isinstance(message, Refusal):
        raise BadCorrection(f"the message {message.id} is unreadable: {message.detail}")
    if not (message.title.strip() or message.body.strip() or message.sender):
        raise BadCorrection(f"the message {message.id} has no text to learn from")
    names = tuple(dict.fromkeys(map(clean, [topics] if isinstance(topics, str) else topics)))
    if "" in names:
        raise BadCorrection(f"the message {message.id} is given a topic with no name")
    return Correction(message, names, origin)


def wording(message: Message) -> tuple[str, ...]:
    """Two messages that agree in this look the same to a model, whatever their ids."""
    fields = (message.sender, message.list_id, message.recipients, message.title, message.body)
    return tuple(" ".join(field.split()) for field in fields)


def standing(entries: Iterable[Entry]) -> list[Correction]:
    """The latest correction of each message, oldest first. A copy counts as the same message."""
    by_id: dict[str, Correction] = {}
    for entry in entries:
        if isinstance(entry, Withdrawal):
            by_id.pop(entry.id, None)
        else:
            by_id.pop(entry.message.id, None)
            by_id[entry.message.id] = entry
    latest = {wording(it.message): it for it in by_id.values()}
    return [it for it in by_id.values() if latest[wording(it.message)] is it]
