"""Examples, gathered so that a message filed twice is one example with both topics."""

from dataclasses import replace

from router.datasets.dates import seconds
from router.datasets.example import Example
from router.datasets.labels import Topics
from router.read.message import Message


class Examples:
    def __init__(self) -> None:
        self.gathered: list[Example] = []
        self._first: dict[tuple[str, ...], tuple[int, str]] = {}

    def add(self, message: Message, topics: Topics, source: str) -> None:
        """A repeat with the same source and topics stays: the data counts it twice."""
        # Mail programs give a copy a new Message-ID, but keep its sender and date.
        origin = (
            (message.sender, message.date) if message.sender and message.date else (message.id,)
        )
        identity = (*origin, message.title, message.body)
        position, first_source = self._first.setdefault(identity, (len(self.gathered), source))
        if position < len(self.gathered):
            first = self.gathered[position]
            if source != first_source or topics != first.topics:
                merged = tuple(dict.fromkeys(first.topics + topics))
                self.gathered[position] = replace(first, topics=merged)
                return
        self.gathered.append(Example(message, topics, seconds(message.date)))
