"""How good a model's decisions are, and how those of two models or configurations differ."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from router.connectors.registry import Connectors
from router.decision import Decision
from router.kernels.arrays import Doubles, Flags
from router.message import Message, Refusal
from router.model.contents import MACHINES, Quality, StoredModel, TopicQuality
from router.pipeline.classify.words import word_counts
from router.pipeline.decider import Decider
from router.pipeline.envelope import Envelope
from router.pipeline.route.table import RoutingTable
from router.terminal import counted
from router.training.datasets.example import Example

_CALIBRATION_BINS = 10
_STANDARD_ERRORS = 1.96
_ASPECTS = "topic", "band", "destination"  # a change goes by the first that differs
_EXAMPLES_KEPT = 3


def strongest_words(model: StoredModel, count: int = 8) -> list[list[str]]:
    """By the SVM's weight, which one odd message cannot make large as it can a word's evidence."""
    spellings, found = model.vocabulary.words(), []
    for topic in range(len(model.topics)):
        weights = model.weights.svm_column(topic)
        if model.manifest.descriptions:  # a word that counts for little is given a large weight
            weights = weights * model.weighting.terms
        best = np.argpartition(-weights, min(count, len(weights) - 1))[:count]
        ranked = best[np.argsort(-weights[best])]
        found.append([spellings[row] for row in ranked if weights[row] > 0])
    return found


def measure(decisions: Sequence[Decision], truth: Sequence[Collection[str]], words: int) -> Quality:
    """`words` is how many the messages hold in all. Macro-F1 is over the topics in `truth`."""
    pairs = list(zip(decisions, truth, strict=True))
    given = [(it, it.topic in right) for decision, right in pairs for it in decision.topics]
    wanted = Counter(topic for right in truth for topic in right)
    assigned = Counter(it.topic for it, _ in given)
    hits = Counter(it.topic for it, right in given if right)
    topics = {
        topic: _topic_quality(hits[topic], assigned[topic], wanted[topic])
        for topic in sorted(wanted | assigned)
    }
    overall = _topic_quality(hits.total(), assigned.total(), wanted.total())
    correct = np.array([right for _, right in given], bool)
    by_priority = np.argsort([-it.priority for it, _ in given], kind="stable")
    upper_half = by_priority[: (len(given) + 1) // 2]
    first_right = sum(d.topics[0].topic in right if d.topics else not right for d, right in pairs)
    early = sum(d.decided_by in MACHINES and d.status == "routed" for d in decisions)
    return Quality(
        messages=len(decisions),
        micro_f1=overall.f1,
        macro_f1=_ratio(sum(topics[topic].f1 for topic in wanted), len(wanted)),
        precision=overall.precision,
        recall=overall.recall,
        accuracy=_ratio(first_right, len(decisions)),
        coverage=_ratio(sum(bool(d.topics) for d in decisions), len(decisions)),
        early_share=_ratio(early, len(decisions)),
        words_share=_ratio(sum(d.words_read for d in decisions), words),
        calibration_error=calibration_error(np.array([it.probability for it, _ in given]), correct),
        upper_half_precision=_ratio(correct[upper_half].sum(), len(upper_half)),
        topics=topics,
    )


def calibration_error(probabilities: Doubles, correct: Flags) -> float:
    """The mean gap between probability and outcome, over bins of equal width."""
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return _ratio(np.abs(np.bincount(bins, probabilities - correct)).sum(), len(correct))


def likely_range(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share that was measured on `count` messages."""
    weight = _STANDARD_ERRORS**2 / max(count, 1)
    middle = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)


def with_range(share: float, count: int) -> str:
    """Such as "1.000 (0.68 to 1.00, from 8 messages)"."""
    low, high = likely_range(share, count)
    return f"{share:.3f} ({low:.2f} to {high:.2f}, from {counted(count, 'message')})"


def _topic_quality(hits: int, assigned: int, wanted: int) -> TopicQuality:
    f1 = _ratio(2 * hits, assigned + wanted)
    return TopicQuality(wanted, _ratio(hits, assigned), _ratio(hits, wanted), f1)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def evaluate(decider: Decider, examples: Sequence[Example]) -> Quality:
    messages = [example.message for example in examples]
    decisions, _ = decider.classifier.classify(messages)
    words = int(word_counts(messages, decider.classifier.model.characters).sum())
    return measure(decisions, [example.topics for example in examples], words)


class Sample(NamedTuple):
    content: bytes | str | Message  # already read, where it has no raw form, as a table's row
    truth: Collection[str] | None = None


class Outcome(NamedTuple):
    decision: Decision
    message: Message | Refusal
    destinations: list[str]


def _outcome(decider: Decider, table: RoutingTable, content: bytes | str | Message) -> Outcome:
    if isinstance(content, Message):
        message: Message | Refusal = content
        decisions, _ = decider.classify([content])
        if decider.rules:
            decisions = decider.rules.apply([b""], [content], decisions)
    else:
        decisions, (message,), _ = decider.decide([content])
    records = table.route([Envelope(b"", "", 0)], [b""], decisions, [message])
    return Outcome(decisions[0], message, sorted(record.destination for record in records))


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
    """Gathered a message at a time, so that a large mailbox is never held whole."""

    def __init__(self, old: Decider, new: Decider, merged: Mapping[str, str] | None = None) -> None:
        """`merged` gives the new model's name for an old topic, where that is no plain rename."""
        model = new.classifier.model
        former = {k: it for k, it in model.manifest.former_names.items() if k not in model.topics}
        self._names = former | dict(merged or {})
        self._sides = [(it, Connectors(it.settings).routing_table(it.topics)) for it in (old, new)]
        self.messages = self.labelled = 0
        self.changes: dict[tuple[str, str, str], Change] = {}  # by what changes, from and to
        self.by_rule: Counter[str | None] = Counter()
        self.old_score, self.new_score = Score(), Score()

    def add(self, samples: Iterable[Sample]) -> None:
        for content, truth in samples:
            old, new = (_outcome(decider, table, content) for decider, table in self._sides)
            self.messages += 1
            self.by_rule[new.decision.rule] += 1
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
