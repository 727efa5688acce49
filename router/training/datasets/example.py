"""Labelled messages, however they were stored, and what a user can say about them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from router.config.settings import Settings
from router.errors import RouterError
from router.message import Message, Refusal
from router.pipeline.read.dates import times
from router.pipeline.read.labels import Topics, in_one_spelling
from router.terminal import counted, printable

_NO_TEXT = "messages with no text"
_MOST_SHOWN = 12  # of reasons, and of notes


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
    text_columns: Sequence[str] = ()  # names, or numbers from 1; empty to find them
    topic_column: str | None = None
    split: Literal["train", "test", "all"] = "train"  # of data that carries its own split
    newest: int | None = None  # about how many messages to take from a server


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
    _first: dict[tuple[str, ...], tuple[int, str]] = field(default_factory=dict)  # copy, source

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
                self.passed_over[_NO_TEXT] += 1
            else:
                yield it.message, it.topics

    def add(self, message: Message, topics: Topics, source: str) -> None:
        """A copy adds its topics to the first. An exact repeat in one source is kept as well."""
        # Mail programs may give a copy a new Message-ID, but they keep its sender and date.
        origin = (message.sender, message.date) if message.sender and message.date else [message.id]
        identity, fresh = (*origin, message.title, message.body.strip()), len(self.examples)
        at, first_source = self._first.setdefault(identity, (fresh, source))
        if at == fresh or (source, topics) == (first_source, self.examples[at].topics):
            self.examples.append(Example(message, topics))
        else:
            first = self.examples[at]
            self.examples[at] = Example(first.message, tuple(dict.fromkeys(first.topics + topics)))

    def dated(self) -> Self:
        """When all are added, since one date may tell how the others are written."""
        found = zip(self.examples, times([it.message.date for it in self.examples]), strict=True)
        return replace(self, examples=[Example(it.message, it.topics, time) for it, time in found])

    def summary(self, *, labelled: bool = True) -> str:
        examples = self.examples
        topics = {topic for example in examples for topic in example.topics}
        line = f"{counted(len(examples), 'example')} in {counted(len(topics), 'topic')}"
        if not labelled:
            line = counted(len(examples), "unlabelled message")
        if several := sum(len(example.topics) > 1 for example in examples):
            line += f", {several:,} with several"
        if labelled and (without := sum(not example.topics for example in examples)):
            line += f", {without:,} with none"
        if undated := sum(bool(it.message.date) and it.time is None for it in examples):
            line += f", {undated:,} with an unclear date"
        return line + self._reasons()

    def remarks(self) -> Iterator[str]:
        """Which columns were read, and any doubt about them. Files that are alike share a line."""
        for note, names in list(self.notes.items())[:_MOST_SHOWN]:
            first, *others = dict.fromkeys(names)
            more = f" and {counted(len(others), 'other file')}" if others else ""
            yield f"{first}{more}: {note}"
        if (rest := len(self.notes) - _MOST_SHOWN) > 0:
            yield f"and {counted(rest, 'more note')} on other files"
        topics = [(it,) for it in dict.fromkeys(it for each in self.examples for it in each.topics)]
        pairs = zip(topics, in_one_spelling(topics), strict=True)
        twins = [f"{it!r} and {own!r}" for (own,), usual in pairs for it in usual if it != own]
        if twins:
            yield f"these look alike, but are separate topics: {', '.join(twins[:_MOST_SHOWN])}"

    def refusal(self, complaint: str) -> RouterError:
        """For when there are no examples."""
        lacks_text = any(reason.startswith((_NO_TEXT, "unreadable")) for reason in self.passed_over)
        advice = "; --text-column names where a record keeps its text" * lacks_text
        return RouterError(complaint + self._reasons() + advice)

    def _reasons(self) -> str:
        """The commonest first."""
        ranked = sorted((+self.passed_over).items(), key=lambda pair: (-pair[1], pair[0]))
        if rest := ranked[_MOST_SHOWN:]:
            ranked[_MOST_SHOWN:] = [("others", sum(count for _, count in rest))]
        listed = ", ".join(f"{printable(reason)} ({count:,})" for reason, count in ranked)
        return f"; passed over: {listed}" if listed else ""
