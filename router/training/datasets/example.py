"""Labelled messages, however they were stored, and what a user can say about them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from router.config.reading import Reading
from router.config.settings import Settings
from router.message import Message, Refusal
from router.pipeline.read.dates import times
from router.pipeline.read.labels import Topics

NO_TEXT = "messages with no text"


class Record(NamedTuple):
    message: Message | Refusal
    topics: tuple[str, ...]


class Skipped(NamedTuple):
    reason: str  # as the summary shows it


class Note(NamedTuple):
    text: str  # something that the user should know about how a file was read


Content = Record | Skipped | Note  # what is found in a file or a Kafka topic


@dataclass(frozen=True, slots=True)
class Options:
    settings: Settings = field(default_factory=Settings)  # for reading, and for servers' logins
    text_columns: tuple[str, ...] = ()  # names, or numbers from 1; empty to find them
    topic_column: str | None = None
    split: Literal["train", "test", "all"] = "train"  # of data that carries its own split
    newest: int | None = None  # about how many messages to take from a server

    @property
    def reading(self) -> Reading:
        return self.settings.read


@dataclass(frozen=True, slots=True)
class Example:
    message: Message
    topics: tuple[str, ...]  # empty when it belongs to no topic
    time: float | None = None  # seconds since 1970, where the message has a usable date
    judged: tuple[str, ...] | None = None  # the topics that it says yes or no to; None is all

    def speaks_for(self, topic: str) -> bool:
        return self.judged is None or topic in self.judged


@dataclass(slots=True)
class Dataset:
    examples: list[Example] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # files or records, by reason
    notes: dict[str, list[str]] = field(default_factory=dict)  # each with the files it is about

    def usable(
        self, contents: Iterable[Content], where: str, *, needs_text: bool = True
    ) -> Iterator[tuple[Message, Topics]]:
        """The messages that can be learned from. The rest is counted, or noted as from `where`."""
        for it in contents:
            if isinstance(it, Note):
                self.notes.setdefault(it.text, []).append(where)
            elif isinstance(it, Skipped):
                self.passed_over[it.reason] += 1
            elif isinstance(it.message, Refusal):
                self.passed_over[f"unreadable: {it.message.code}"] += 1
            elif needs_text and not (it.message.title.strip() or it.message.body.strip()):
                self.passed_over[NO_TEXT] += 1
            else:
                yield it.message, it.topics


class Collector:
    """Makes one example of the copies of a message that several sources hold."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._topics: list[Topics] = []
        self._first: dict[tuple[str, ...], tuple[int, str]] = {}

    def add(self, message: Message, topics: Topics, source: str) -> None:
        """A copy adds its topics to the first. An exact repeat in one source is kept as well."""
        fresh = len(self._messages)
        first, first_source = self._first.setdefault(_identity(message), (fresh, source))
        if first == fresh or (source, topics) == (first_source, self._topics[first]):
            self._messages.append(message)
            self._topics.append(topics)
        else:
            self._topics[first] = tuple(dict.fromkeys(self._topics[first] + topics))

    def examples(self) -> list[Example]:
        dates = [message.date for message in self._messages]
        return list(map(Example, self._messages, self._topics, times(dates)))


def _identity(message: Message) -> tuple[str, ...]:
    """Mail programs may give a copy a new Message-ID, but they keep its sender and date."""
    origin = (message.sender, message.date) if message.sender and message.date else (message.id,)
    return (*origin, message.title, message.body.strip())
