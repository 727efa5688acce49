"""Topics that the user has renamed, merged, retired or described.

Every update starts again from the training data, which keeps the old names. So a change is
stored among the corrections, and is applied each time.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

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
