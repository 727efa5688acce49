"""Examples, gathered so that a message filed twice is one example with both topics."""

from router.message import Message
from router.pipeline.read.dates import times
from router.training.datasets.example import Example
from router.training.datasets.labels import Topics


class Collector:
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
