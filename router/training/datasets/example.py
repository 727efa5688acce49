"""Labelled messages, however they were stored."""

from collections import Counter
from dataclasses import dataclass, field

from router.message import Message


@dataclass(frozen=True, slots=True)
class Example:
    message: Message
    topics: tuple[str, ...]  # empty when it belongs to no topic
    time: float | None = None  # seconds since 1970, where the message has a usable date


@dataclass(slots=True)
class Dataset:
    examples: list[Example] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # files or records, by reason
    notes: dict[str, list[str]] = field(default_factory=dict)  # each with the files it is about
