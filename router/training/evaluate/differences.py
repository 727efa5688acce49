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

_ASPECTS = "topic", "band", "destination"  # a change goes by the first that differs
_EXAMPLES_KEPT = 3
_NO_ENVELOPE = Envelope(b"", "", 0)


class Sample(NamedTuple):
    content: bytes | str | Message  # already read, where it has no raw form, as a table's row
    truth: Collection[str] | None = None


class Outcome(NamedTuple):
    decision: Decision
    message: Message | Refusal
    destinations: list[str]


class Setup:
    """A model under a configuration."""

    def __init__(self, decider: Decider) -> None:
        self.decider = decider
        self._table = Connectors(decider.settings).routing_table(decider.topics)

    def outcomes(self, samples: Sequence[Sample]) -> list[Outcome]:
        decider, contents = self.decider, [it.content for it in samples]
        rows = [it for it in contents if isinstance(it, Message)]
        decisions, _ = decider.classify(rows)
        if decider.rules:
            decisions = decider.rules.apply([b""] * len(rows), rows, decisions)
        decided = decider.decide([it for it in contents if not isinstance(it, Message)])
        of_rows = map(self._outcome, decisions, rows)
        of_raws = map(self._outcome, decided.decisions, decided.messages)
        return [next(of_rows if isinstance(it, Message) else of_raws) for it in contents]

    def _outcome(self, decision: Decision, message: Message | Refusal) -> Outcome:
        records = self._table.route([_NO_ENVELOPE], [b""], [decision], [message])
        return Outcome(decision, message, sorted(record.destination for record in records))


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

    def add(self, topics: set[str], truth: set[str]) -> float:
        """Returns this message's own F1."""
        own = Score(len(topics & truth), len(topics) + len(truth))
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
            was = {self._names.get(it.topic, it.topic) for it in old.decision.topics}
            now, gain = {it.topic for it in new.decision.topics}, 0.0
            if truth is not None:
                self.labelled += 1
                truth = {self._names.get(it, it) for it in truth}
                gain = self.new_score.add(now, truth) - self.old_score.add(was, truth)
            aspects = zip(_ASPECTS, _described(old, was), _described(new, now), strict=True)
            if differing := next((it for it in aspects if it[1] != it[2]), None):
                change = self.changes.setdefault(differing, Change())
                change.count += 1
                change.better += gain > 0
                change.worse += gain < 0
                if len(change.examples) < _EXAMPLES_KEPT:
                    change.examples.append(new)


def _described(outcome: Outcome, topics: set[str]) -> tuple[str, str, str]:
    """Each of `_ASPECTS`."""
    named = ", ".join(sorted(topics)) or f"({outcome.decision.status})"
    return named, outcome.decision.band, ", ".join(outcome.destinations)
