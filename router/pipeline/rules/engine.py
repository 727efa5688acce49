"""Rules act from top to bottom, and none undoes what an earlier one did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, cast

from msgspec.structs import replace

from router.config.mistakes import dotted
from router.config.patterns import topics_named
from router.config.rules import Conditions, Rule, forced_topics, rule_mistakes
from router.config.settings import Settings
from router.decision import Assignment, Decision
from router.errors import RouterError
from router.message import Message, Refusal
from router.model.contents import StoredModel
from router.pipeline.rules.matching import Arrivals, Matcher, members
from router.pipeline.rules.next_best import NextBest
from router.pipeline.rules.priority import Banding


class _Resolved(NamedTuple):
    """A rule, with its patterns for topics spelled out. An empty set asks nothing."""

    rule: Rule
    when_topics: frozenset[str]
    unless_topics: frozenset[str]
    forbidden: frozenset[str]


@dataclass(slots=True)
class _Draft:
    """A decision, while rules act on it."""

    topics: list[Assignment]
    words_read: int
    given: tuple[str, ...] = ()  # by rules, which no later one may take away
    forbidden: frozenset[str] = frozenset()
    settled: bool = False
    topics_by: Rule | None = None
    priority_by: Rule | None = None

    def has_any(self, topics: frozenset[str]) -> bool:
        return any(it.topic in topics for it in self.topics)


class Rules:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, model: StoredModel) -> None:
        rules = settings.rules
        if mistakes := rule_mistakes(rules, model.topics):
            raise RouterError("\n".join(f"{dotted(it.key)}: {it.complaint}" for it in mistakes))
        self.topics = tuple(forced_topics(rules))
        self._rules = [_resolved(rule, (*model.topics, *self.topics)) for rule in rules]
        self._when = Matcher([rule.when for rule in rules], model.characters)
        self._unless = Matcher([rule.unless for rule in rules], model.characters)
        self._all = (1 << len(rules)) - 1
        self._with_unless = sum(1 << index for index, rule in enumerate(rules) if rule.unless)
        self._banding = Banding(settings)
        self._next_best = NextBest(model, settings) if any(r.forbid for r in rules) else None

    def apply(
        self,
        raws: Sequence[bytes | str],
        messages: Sequence[Message | Refusal],
        decisions: Sequence[Decision],
    ) -> list[Decision]:
        """The three lists run in step. An unreadable message stays a dead letter."""
        # A refusal has no candidate rules, so it is never looked at.
        arrivals = Arrivals(raws, cast(Sequence[Message], messages))
        candidates = [self._all if type(it) is Message else 0 for it in messages]
        matched = self._when.narrow(arrivals, candidates)
        excepted = self._unless.narrow(arrivals, [bits & self._with_unless for bits in matched])
        results = list(decisions)
        for index in compress(range(len(matched)), matched):
            results[index] = self._overrule(
                results[index], arrivals.messages[index], matched[index], excepted[index]
            )
        return results

    def _overrule(
        self, decision: Decision, message: Message, matched: int, excepted: int
    ) -> Decision:
        draft = _Draft(decision.topics, decision.words_read)
        for index in members(matched):
            rule, when_topics, unless_topics, forbidden = self._rules[index]
            if when_topics and not draft.has_any(when_topics):
                continue
            if excepted >> index & 1 and (not unless_topics or draft.has_any(unless_topics)):
                continue
            if not draft.settled:
                if rule.force or rule.add:
                    _give(draft, rule)
                if forbidden:
                    self._forbid(draft, rule, forbidden, message)
            if rule.moves_priority and draft.priority_by is None:
                draft.priority_by = rule
        return self._finished(decision, draft)

    def _forbid(
        self, draft: _Draft, rule: Rule, forbidden: frozenset[str], message: Message
    ) -> None:
        draft.forbidden |= forbidden.difference(draft.given)
        if not draft.has_any(draft.forbidden):
            return
        draft.topics = [it for it in draft.topics if it.topic not in draft.forbidden]
        draft.topics_by = draft.topics_by or rule
        if not draft.topics and self._next_best:
            second = self._next_best.decide(message, draft.forbidden)
            draft.topics = second.topics
            draft.words_read = max(draft.words_read, second.words_read)

    def _finished(self, decision: Decision, draft: _Draft) -> Decision:
        topics, mover = draft.topics, draft.priority_by if draft.topics else None
        named = draft.topics_by or mover
        if named is None:
            return decision
        if mover:
            topics = [replace(it, priority=self._banding.moved(it, mover)) for it in topics]
        return replace(
            decision,
            status="routed" if topics else "unrouted",
            topics=topics,
            priority=topics[0].priority if topics else 0.0,
            band=self._banding.band(topics[0]) if topics else "low",
            decided_by="rule" if draft.topics_by else decision.decided_by,
            rule=named.name,
            words_read=draft.words_read,
        )


def _give(draft: _Draft, rule: Rule) -> None:
    """`force` and `add`. One whose topics are all forbidden does nothing."""
    wanted = [topic for topic in rule.force or rule.add if topic not in draft.forbidden]
    if rule.force and wanted:
        draft.given = tuple(dict.fromkeys((*wanted, *draft.given)))
        draft.topics = _certain(draft.given)
        draft.settled, draft.topics_by = True, rule
    elif wanted:
        draft.given += tuple(wanted)
        present = {it.topic for it in draft.topics}
        if added := _certain(topic for topic in wanted if topic not in present):
            draft.topics = [*draft.topics, *added]
            draft.topics_by = draft.topics_by or rule


def _certain(topics: Iterable[str]) -> list[Assignment]:
    return [Assignment(topic, confidence=1.0, priority=1.0, probability=1.0) for topic in topics]


def _resolved(rule: Rule, known: Sequence[str]) -> _Resolved:
    def asked(conditions: Conditions | None) -> frozenset[str]:
        return topics_named(conditions.topic or () if conditions else (), known)

    return _Resolved(rule, asked(rule.when), asked(rule.unless), topics_named(rule.forbid, known))
