"""One line of the view, and what the outputs have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from router.config.settings import Settings
from router.message import Message, Refusal
from router.model import store
from router.model.fit import for_model
from router.pipeline.envelope import Envelope
from router.pipeline.read.limits import Undecodable
from router.pipeline.read.reader import Reader
from router.schemas.framed_input import RecordDecoder
from router.schemas.framing import Headers

_MOST_CHARACTERS = 300


@dataclass(slots=True)
class Entry:
    """A message under one of its topics."""

    time: float  # of publishing, in seconds since 1970
    id: str
    topic: str  # empty unless it was routed
    priority: float
    band: str
    decided_by: str  # or the code of the error that made it a dead letter
    rule: str = ""
    is_dead_letter: bool = False
    sender: str = ""
    subject: str = ""
    outcome: str = ""  # what a mailbox did with it
    urgent: bool = False
    model: str = ""


class Wanted(NamedTuple):
    """An empty set lets everything through."""

    topics: frozenset[str] = frozenset()
    bands: frozenset[str] = frozenset()
    captions: bool = True
    backlog: int | None = None  # a `read` with no `most` skips to about so many of the latest

    def allows(self, entry: Entry) -> bool:
        return (not self.topics or entry.topic in self.topics) and (
            not self.bands or entry.band in self.bands
        )


class Follower(Protocol):
    async def read(self, most: int | None) -> list[Entry]:
        """What is new since the last call, oldest first; the first call starts from the start.

        With `most`, it skips to the latest so many. Raises TransientError, having lost nothing.
        """

    async def originals(self, entries: Sequence[Entry]) -> list[Envelope | None]:
        """For entries of the latest `read`: what the output holds of each, if it still does."""

    async def aclose(self) -> None: ...


class Captions:
    """Gives entries their sender and subject."""

    def __init__(self, settings: Settings) -> None:
        self._reader, self._records = Reader(settings.read), RecordDecoder(settings)
        self._holds_decisions = settings.output.value == "decision"

    def holds_decision(self, entry: Entry) -> bool:
        """Whether the output has its decision in place of the message."""
        return self._holds_decisions and bool(entry.topic)

    async def fill(self, entry: Entry, value: bytes, headers: Headers = ()) -> None:
        content = await self._records.content(value, headers)
        if isinstance(content, Undecodable):
            entry.subject = f"({content.refusal.detail})"
        elif not self.holds_decision(entry):
            entry.sender, entry.subject = caption(self._reader.read(content))


def caption(message: Message | Refusal | None) -> tuple[str, str]:
    """The sender, and the subject or else the start of the body."""
    if not isinstance(message, Message):
        return "", ""
    sender = message.sender or message.sender_name or message.feed
    return _short(sender), _short(message.title.strip() or message.body.lstrip())


def known_topics(settings: Settings) -> list[str] | None:
    """None where the model is not at hand, as on an operator's own machine."""
    if settings.model is None or not settings.model.exists():
        return None
    model = store.load(settings.model)
    return sorted(for_model(settings, model).all_topics(model.topics))


def _short(text: str) -> str:
    return " ".join(text[:_MOST_CHARACTERS].split())
