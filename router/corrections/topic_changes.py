"""Topics that the user has renamed, merged, retired or described.

Every update starts again from the training data, which keeps the old names. So a change is
stored among the corrections, and is applied each time.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from router.model.history import Action, Change

LATEST = 1 << 60  # as `after`, for a name that is written now


@dataclass(frozen=True, slots=True)
class TopicChange:
    """A rollback makes `set_aside`: it retires a topic, but only in what was taught before it."""

    action: Action
    topic: str
    value: str = ""  # the new name, the topic that it is merged into, or the description
    by: str = ""
    origin: str = ""
    at: str = ""

    @property
    def removes_name(self) -> bool:
        return self.action in ("rename", "merge", "retire", "set_aside")

    @property
    def plain(self) -> Change:
        return self.action, self.topic, self.value

    def __str__(self) -> str:
        return " ".join(filter(None, self.plain)).replace("set_aside", "set aside", 1)


class TopicChanges:
    """`restore` takes back the latest change to its topic."""

    def __init__(self, changes: Iterable[TopicChange] = ()) -> None:
        self.all = list(changes)
        self._in_force: dict[int, TopicChange] = {}  # by position among all the changes
        # Each applies to the names that were written when the count of changes was in its range.
        self._steps: dict[int, tuple[TopicChange, range]] = {}
        for index, change in enumerate(self.all):
            if change.action != "restore":
                self._in_force[index] = change
                last = index if change.action == "set_aside" else LATEST
                self._steps[index] = change, range(last + 1)
            elif (made := self.latest(change.topic)) is not None:
                undone = self._in_force.pop(made)
                del self._steps[made]
                if undone.action == "rename":  # or answers with the new name would bring it back
                    back = TopicChange("rename", undone.value, undone.topic)
                    self._steps[index] = back, range(made + 1, LATEST + 1)

    @property
    def in_force(self) -> list[TopicChange]:
        return list(self._in_force.values())

    @property
    def plain(self) -> list[Change]:
        return [it.plain for it in self._in_force.values()]

    def leading_to(self, wanted: Sequence[Change]) -> list[TopicChange]:
        """The further changes after which exactly `wanted` are in force."""
        unwanted, missing = self.plain, list(wanted)
        while unwanted and missing and unwanted[0] == missing[0]:
            del unwanted[0], missing[0]
        undoing = [TopicChange("restore", topic) for _, topic, _ in reversed(unwanted)]
        return undoing + [TopicChange(*it) for it in missing]

    def former_names(self) -> dict[str, str]:
        former: dict[str, str] = {}
        for action, old, new in self.plain:
            if action == "rename":
                former = {name: new if now == old else now for name, now in former.items()}
                former[old] = new
        return former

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
        for index, (change, written) in self._steps.items():
            applies = index >= start and after in written and change.removes_name
            if applies and change.topic.casefold() == topic.casefold():
                if not change.value:
                    return None
                topic = change.value
        return topic

    def applied(self, topics: Sequence[str], after: int = 0) -> tuple[str, ...] | None:
        """None for a message that had only retired topics, which teaches nothing."""
        if not self._steps:
            return tuple(topics)
        names = tuple(dict.fromkeys(filter(None, (self.current(it, after) for it in topics))))
        return names if names or not topics else None

    def descriptions(self, original: Mapping[str, str]) -> dict[str, str]:
        described = dict(original)
        for change in self._in_force.values():
            if change.action == "describe":
                described[change.topic] = change.value
            elif (text := described.pop(change.topic, "")) and change.value:
                both = filter(None, (described.get(change.value), text))
                described[change.value] = "; ".join(both)
        return described

    def latest(self, topic: str) -> int | None:
        """The position of the change that `restore` would take back."""
        found = (n for n, it in self._in_force.items() if it.topic == topic)
        return max(found, default=None)
