"""A message with its right topics, and the taking back of one."""

import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from router.errors import RouterError
from router.labels import clean
from router.message import Message, Refusal
from router.storage.corrections.topic_changes import TopicChange, TopicChanges

# Scripts that have no spaces are compared by their characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
_MOST_COMPARED = 32  # keeps the time linear when a producer gives every message one id


class BadCorrection(RouterError):
    """The correction itself is at fault, so trying again cannot help."""


@dataclass(frozen=True, slots=True)
class Correction:
    message: Message
    topics: tuple[str, ...]  # empty when it belongs to no topic
    origin: str = ""  # how it came: `command`, `kafka`, `imap`, `web`
    at: str = ""  # when it was stored, in ISO 8601
    by: str = ""  # who made it, where that is known


@dataclass(frozen=True, slots=True)
class Withdrawal:
    id: str
    origin: str = ""
    at: str = ""
    by: str = ""


Entry = Correction | Withdrawal | TopicChange


def checked(
    message: Message | Refusal, topics: Iterable[str], origin: str = "", by: str = ""
) -> Correction:
    """Refuses what no model could learn from."""
    if isinstance(message, Refusal):
        raise BadCorrection(f"the message {message.id} is unreadable: {message.detail}")
    if not (message.title.strip() or message.body.strip() or message.sender):
        raise BadCorrection(f"the message {message.id} has no text to learn from")
    names = tuple(dict.fromkeys(map(clean, [topics] if isinstance(topics, str) else topics)))
    if "" in names:
        raise BadCorrection(f"the message {message.id} is given a topic with no name")
    return Correction(message, names, origin, by=clean(by))


def wording(message: Message) -> tuple[str, ...]:
    """Two messages that agree in this look the same to a model, whatever their ids."""
    fields = (message.sender, message.list_id, message.recipients, message.title, message.body)
    return tuple(" ".join(field.split()) for field in fields)


def is_alike(one: Message, other: Message) -> bool:
    """Whether two messages with one id are versions of one, or two tenants' ticket 1042."""
    ours, theirs = (set(_WORD.findall(f"{it.title} {it.body}".casefold())) for it in (one, other))
    shared = len(ours & theirs)
    has_grown = shared >= 0.9 * min(len(ours), len(theirs))
    return has_grown or shared >= 0.5 * len(ours | theirs)


def standing(entries: Sequence[Entry], *, with_copies: bool = False) -> list[Correction]:
    """The latest correction of each message, oldest first.

    A copy under another id is the same message, and so is a like text under the same id.
    A withdrawal takes back every correction with its id. Topics have their current names.
    `with_copies` keeps each copy's own correction, to show it rather than to learn from it.
    """
    by_id: dict[str, list[tuple[int, Correction]]] = {}
    changed_at: list[int] = []
    for number, entry in enumerate(entries):
        if isinstance(entry, TopicChange):
            changed_at.append(number)
            continue
        if isinstance(entry, Withdrawal):
            by_id.pop(entry.id, None)
            continue
        namesakes = by_id.setdefault(entry.message.id, [])
        namesakes[-_MOST_COMPARED:] = [
            it for it in namesakes[-_MOST_COMPARED:] if not is_alike(it[1].message, entry.message)
        ]
        namesakes.append((number, entry))
    in_order = sorted(chain.from_iterable(by_id.values()))
    latest = {} if with_copies else {wording(it.message): number for number, it in in_order}
    changes = topic_changes(entries)
    return [
        it if topics == it.topics else replace(it, topics=topics)
        for number, it in in_order
        if (with_copies or latest[wording(it.message)] == number)
        and (topics := changes.applied(it.topics, bisect(changed_at, number))) is not None
    ]


def topic_changes(entries: Iterable[Entry]) -> TopicChanges:
    return TopicChanges(it for it in entries if isinstance(it, TopicChange))
