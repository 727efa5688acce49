"""What a user teaches: a message's right topics, the taking back of one, or a change to a topic."""

import re
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from router.errors import RouterError
from router.labels import clean
from router.message import Message, Refusal

# Topics that the user has renamed, merged, retired or described.
#
# Every update starts again from the training data, which keeps the old names. So a change is
# stored among the corrections, and is applied each time.

Action = Literal["rename", "merge", "retire", "describe", "restore"]


@dataclass(frozen=True, slots=True)
class TopicChange:
    action: Action
    topic: str
    value: str = ""  # the new name, the topic that it is merged into, or the description
    by: str = ""
    origin: str = ""
    at: str = ""

    @property
    def removes_name(self) -> bool:
        return self.action in ("rename", "merge", "retire")


class TopicChanges:
    """`restore` takes back the latest change to its topic."""

    def __init__(self, changes: Iterable[TopicChange] = ()) -> None:
        self._in_force: dict[int, TopicChange] = {}  # by position among all the changes
        self.taken_back: list[TopicChange] = []
        for index, change in enumerate(changes):
            if change.action != "restore":
                self._in_force[index] = change
            elif (undone := self._latest(change.topic)) is not None:
                self.taken_back.append(self._in_force.pop(undone))

    @property
    def in_force(self) -> list[TopicChange]:
        return list(self._in_force.values())

    def can_restore(self, topic: str) -> bool:
        return self._latest(topic) is not None

    def current(self, topic: str, after: int = 0) -> str | None:
        """What a topic is called now, or None if it is retired.

        `after` is the number of changes that had been made when the name was written. An old name
        goes on standing for its successor, unless another topic had been given it by then.
        Letter case does not count, as it does not in a correction.
        """
        start = 0
        for index, change in self._in_force.items():
            given = change.topic if change.action == "describe" else change.value
            if index < after and given.casefold() == topic.casefold():
                start = index + 1
        for index, change in self._in_force.items():
            if (
                index >= start
                and change.removes_name
                and change.topic.casefold() == topic.casefold()
            ):
                if change.action == "retire":
                    return None
                topic = change.value
        return topic

    def applied(self, topics: Sequence[str], after: int = 0) -> tuple[str, ...] | None:
        """None for a message that had only retired topics, which teaches nothing."""
        if not self._in_force:
            return tuple(topics)
        names = tuple(dict.fromkeys(filter(None, (self.current(it, after) for it in topics))))
        return names if names or not topics else None

    def descriptions(self, original: Mapping[str, str]) -> dict[str, str]:
        described = dict(original)
        for change in self._in_force.values():
            if change.action == "describe":
                described[change.topic] = change.value
            elif (text := described.pop(change.topic, "")) and change.action != "retire":
                both = filter(None, (described.get(change.value), text))
                described[change.value] = "; ".join(both)
        return described

    def _latest(self, topic: str) -> int | None:
        found = (n for n, it in self._in_force.items() if it.topic == topic)
        return max(found, default=None)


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
