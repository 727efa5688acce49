"""What two configurations or models do differently with the same messages."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from router.connectors.registry import Connectors
from router.decision import Decision
from router.message import Message, Refusal
from router.pipeline.decider import Decider
from router.pipeline.envelope import Envelope

_EXAMPLES_KEPT = 3
_NO_ENVELOPE = Envelope(b"", "", 0)


class Sample(NamedTuple):
    content: bytes | str | Message  # already read, where it has no raw form, as a table's row
    truth: Collection[str] | None = None


class Route(NamedTuple):
    """Where a message ends up."""

    status: str
    topics: tuple[str, ...]
    band: str
    destinations: tuple[str, ...]


class Outcome(NamedTuple):
    route: Route
    decision: Decision
    message: Message | Refusal


class Setup:
    """A model under a configuration."""

    def __init__(self, decider: Decider) -> None:
        self.decider = decider
        self._table = Connectors(decider.settings).routing_table(decider.topics)

    def outcomes(self, samples: Sequence[Sample]) -> list[Outcome]:
        decider = self.decider
        raws = [b"" if isinstance(it, Message) else it for it, _ in samples]
        messages = [it if isinstance(it, Message) else decider.reader.read(it) for it, _ in samples]
        readable = [message for message in messages if isinstance(message, Message)]
        classified = iter(decider.classify(readable)[0])
        decisions = [
            next(classified) if isinstance(message, Message) else decider.decide([raw]).decisions[0]
            for raw, message in zip(raws, messages, strict=True)
        ]
        if decider.rules:
            decisions = decider.rules.apply(raws, messages, decisions)
        return list(map(self._outcome, decisions, messages))

    def _outcome(self, decision: Decision, message: Message | Refusal) -> Outcome:
        records = self._table.route([_NO_ENVELOPE], [b""], [decision], [message])
        topics = tuple(sorted(it.topic for it in decision.topics))
        destinations = tuple(sorted(record.destination for record in records))
        return Outcome(
            Route(decision.status, topics, decision.band, destinations), decision, message
        )


@dataclass(slots=True)
class Change:
    """The messages that go from one place to another."""

    count: int = 0
    better: int = 0
    worse: int = 0
    examples: list[Outcome] = field(default_factory=list)


@dataclass(slots=True)
class Score:
    """Assignments, counted against the labels."""

    hits: int = 0
    given_and_wanted: int = 0

    @property
    def f1(self) -> float:
        return 2 * self.hits / self.given_and_wanted if self.given_and_wanted else 1.0

    def add(self, topics: Collection[str], truth: Collection[str]) -> float:
        """Returns this message's own F1."""
        own = Score(len(set(topics) & set(truth)), len(topics) + len(truth))
        self.hits += own.hits
        self.given_and_wanted += own.given_and_wanted
        return own.f1


class Differences:
    """Gathered a batch at a time, so that a large mailbox is never held whole."""

    def __init__(self, old: Setup, new: Setup, merged: Mapping[str, str] | None = None) -> None:
        """`merged` gives the new model's name for an old topic, where that is no plain rename."""
        model = new.decider.classifier.model
        former = {k: it for k, it in model.manifest.former_names.items() if k not in model.topics}
        self._names = former | dict(merged or {})
        self._old, self._new = old, new
        self.messages = self.labelled = 0
        self.changes: dict[tuple[str, str, str], Change] = {}  # by what changes, from and to
        self.by_rule: Counter[str] = Counter()
        self.old_score, self.new_score = Score(), Score()

    def add(self, samples: Sequence[Sample]) -> None:
        olds, news = self._old.outcomes(samples), self._new.outcomes(samples)
        self.messages += len(samples)
        self.by_rule.update(it.decision.rule for it in news if it.decision.rule)
        for (_, truth), old, new in zip(samples, olds, news, strict=True):
            # A topic that only has a new name has neither gained nor lost a message.
            was = tuple(sorted({self._names.get(it, it) for it in old.route.topics}))
            before, gain = old.route._replace(topics=was), 0.0
            if truth is not None:
                self.labelled += 1
                truth = {self._names.get(it, it) for it in truth}
                gain = self.new_score.add(new.route.topics, truth)
                gain -= self.old_score.add(was, truth)
            if before != new.route:
                change = self.changes.setdefault(_described(before, new.route), Change())
                change.count += 1
                change.better += gain > 0
                change.worse += gain < 0
                if len(change.examples) < _EXAMPLES_KEPT:
                    change.examples.append(new)


def _described(old: Route, new: Route) -> tuple[str, str, str]:
    """The weightiest thing that differs."""
    if (old.status, old.topics) != (new.status, new.topics):
        return "topic", _topics(old), _topics(new)
    if old.band != new.band:
        return "band", old.band, new.band
    return "destination", ", ".join(old.destinations), ", ".join(new.destinations)


def _topics(route: Route) -> str:
    return ", ".join(route.topics) or f"({route.status})"
