"""What the reader of each form hands to the loader."""

from typing import Any, NamedTuple

from router.message import Message


class Record(NamedTuple):
    content: bytes | dict[str, Any] | Message  # raw, JSON fields without the labels, or read
    topics: tuple[str, ...]


class Skipped(NamedTuple):
    reason: str  # as the summary shows it
