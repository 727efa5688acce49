"""What a user teaches: a message's right topics, the taking back of one, or a change to a topic."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from router.corrections.topic_changes import TopicChange
from router.errors import RouterError
from router.message import Message, Refusal
from router.unicode import clean

# Scripts that have no spaces are compared by their characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")


class BadCorrection(RouterError):
    """The correction itself is at fault, so trying again cannot help."""


@dataclass(frozen=True, slots=True)
class Correction:
    message: Message
    topics: tuple[str, ...]  # empty when it belongs to no topic
    origin: str = ""  # how it came: `command`, `kafka`, `imap`, `web`
    at: str = ""  # when it was stored, in ISO 8601
    by: str = ""  # who made it, where that is known
    judged: tuple[str, ...] | None = None  # the topics that it says yes or no to; None is all
    # Only in a language model's answer: a digest of each description that it was shown.
    question: tuple[str, ...] = ()
    # Tells it from other corrections, whatever its topics are called later. `Standing` sets it.
    mark: str = field(default="", compare=False)

    @property
    def seconds(self) -> float:
        """When it was stored, since 1970; 0 for a line that a person wrote."""
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(self.at).timestamp()
        return 0.0

    def replaces(self, earlier: "Correction") -> bool:
        """Whether it speaks for every topic that the other does."""
        return self.judged is None or (
            earlier.judged is not None and {*earlier.judged} <= {*self.judged}
        )

    def applied_to(self, topics: Iterable[str]) -> tuple[str, ...]:
        """What a message has after it, that had these topics."""
        left = () if self.judged is None else [it for it in topics if it not in self.judged]
        return (*left, *self.topics)


@dataclass(frozen=True, slots=True)
class Withdrawal:
    id: str
    origin: str = ""
    at: str = ""
    by: str = ""
    of_llm: bool = False  # it takes back all the answers of language models, and has no id


Entry = Correction | Withdrawal | TopicChange


def checked(
    message: Message | Refusal,
    topics: Iterable[str],
    origin: str = "",
    by: str = "",
    judged: Iterable[str] | None = None,
) -> Correction:
    """Refuses what no model could learn from. `judged` need not repeat the `topics`."""
    if isinstance(message, Refusal):
        raise BadCorrection(f"the message {message.id} is unreadable: {message.detail}")
    if not (message.title.strip() or message.body.strip() or message.sender):
        raise BadCorrection(f"the message {message.id} has no text to learn from")
    names = tuple(dict.fromkeys(map(clean, [topics] if isinstance(topics, str) else topics)))
    spoken = None if judged is None else tuple(dict.fromkeys([*names, *map(clean, judged)]))
    if spoken == ():
        raise BadCorrection(f"the answer on {message.id} says yes or no to no topic")
    if "" in (spoken or names):
        raise BadCorrection(f"the message {message.id} is given a topic with no name")
    return Correction(message, names, origin, by=clean(by), judged=spoken)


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
