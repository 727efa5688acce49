"""What the reader of each form hands to the loader."""

from typing import NamedTuple

from router.message import Message, Refusal


class Record(NamedTuple):
    content: bytes | Message | Refusal  # raw, or already read
    topics: tuple[str, ...]


class Skipped(NamedTuple):
    reason: str  # as the summary shows it


class Note(NamedTuple):
    text: str  # something that the user should know about how a file was read
