"""Rules act from top to bottom, and none undoes what an earlier one did."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import NamedTuple, cast

from msgspec.structs import replace

from router.config.patterns import matching, topics_named
from router.config.rules import Conditions, Rule, rule_mistakes
from router.config.settings import Settings
from router.decision import DECIMALS, Assignment, Band, Decision
from router.message import Message, Refusal
from router.model.fit import refuse
from router.pipeline.classify.batch import run
from router.pipeline.classify.classifier import OUT_OF_REACH, Classifier
from router.pipeline.classify.texts import pack
from router.pipeline.envelope import Envelope
from router.pipeline.read.batches import Batch
from router.pipeline.rules.matching import Arrivals, Matcher, members

_STEP = 10**-DECIMALS


class Banding:
    """Each topic's band edges."""

    def __init__(self, settings: Settings) -> None:
        self._edges = cache(settings.bands)

    def band(self, assignment: Assignment) -> Band:
        return self._edges(assignment.topic).of(assignment.priority)

    def moved(self, assignment: Assignment, rule: Rule) -> float:
        if rule.priority is None:
            step = (rule.raise_priority or 0) - (rule.lower_priority or 0)
            return round(min(1.0, max(0.0, assignment.priority + step)), DECIMALS)
        edges = self._edges(assignment.topic)
        spans = {
            "high": (edges.high, 1.0),
            "normal": (edges.low, edges.high - _STEP),
            "low": (0.0, min(edges.low, edges.high) - _STEP),
        }
        if rule.priority not in spans:
            return round(float(rule.priority), DECIMALS)
        # The scale from 0 to 1 is mapped onto the band, so its messages keep their order.
        edge, top = spans[rule.priority]
        bottom: float = round(edge + _STEP * 0.499, DECIMALS)  # up, if the edge has more decimals
        return max(bottom, round(bottom + assignment.priority * (top - bottom), DECIMALS))


def _next_best(classifier: Classifier, message: Message, forbidden: Collection[str]) -> Decision:
    """By the usual thresholds, so a message that fits no other topic gets none."""
    compiled = classifier.compiled
    columns = [at for at, topic in enumerate(classifier.model.topics) if topic in forbidden]
    accept, bias = compiled.machines.accept.copy(), compiled.weights.bias.copy()
    accept[columns], bias[columns] = OUT_OF_REACH, -OUT_OF_REACH
    compiled = compiled._replace(
        machines=compiled.machines._replace(accept=accept),
        weights=compiled.weights._replace(bias=bias),
    )
    found = run(compiled, pack([message]), classifier.scratch())
    return classifier.decisions([message.id], found)[0]


class _Asked(NamedTuple):
    """The conditions on the decision. An empty one is always met."""

    topics: frozenset[str]
    bands: Sequence[Band]
    probability_below: float | None


class _Resolved(NamedTuple):
    """A rule, with its patterns for topics spelled out."""

    rule: Rule
    when: _Asked | None
    unless: _Asked | None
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
    urgent_by: Rule | None = None


class Matches(NamedTuple):
    """The rules that each message of a batch meets, as bits."""

    messages: Sequence[Message]
    when: list[int]  # leaving aside the conditions on the decision
    unless: list[int]  # likewise
    acted: list[int]  # with those conditions too, as of the last call to `overrule`


class Rules:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, classifier: Classifier) -> None:
        rules, model = settings.rules, classifier.model
        refuse(rule_mistakes(rules, settings.with_parents(model.topics)))
        known = settings.all_topics(model.topics)
        parents = settings.hierarchy.families(model.topics)
        self._rules = [_resolved(rule, known, parents, settings) for rule in rules]
        self._when = Matcher([rule.when for rule in rules], model.characters)
        self._unless = Matcher([rule.unless for rule in rules], model.characters)
        self._all = (1 << len(rules)) - 1
        self._with_unless = sum(1 << index for index, rule in enumerate(rules) if rule.unless)
        self._banding = Banding(settings)
        self._high_is_urgent = settings.output.high_is_urgent
        self._classifier = classifier

    def apply(
        self,
        raws: Sequence[bytes | str],
        messages: Sequence[Message | Refusal],
        decisions: Sequence[Decision],
    ) -> list[Decision]:
        """The three lists run in step. An unreadable message stays a dead letter."""
        return self.overrule_all(self.match(raws, messages), decisions)

    def match(
        self,
        raws: Sequence[bytes | str],
        messages: Sequence[Message | Refusal],
        envelopes: Sequence[Envelope] = (),
    ) -> Matches:
        # A refusal has no candidate rules, so it is never looked at.
        batch = messages if isinstance(messages, Batch) else Batch(list(messages))
        arrivals = Arrivals(raws, batch, envelopes)
        candidates = batch.each(
            lambda filled: [self._all] * len(filled.spans),
            lambda read: [self._all if type(it) is Message else 0 for it in read],
        )
        matched = self._when.narrow(arrivals, candidates)
        excepted = self._unless.narrow(arrivals, [bits & self._with_unless for bits in matched])
        return Matches(cast(Sequence[Message], batch), matched, excepted, [0] * len(matched))

    def overrule_all(self, matches: Matches, decisions: Sequence[Decision]) -> list[Decision]:
        results = list(decisions)
        for index in compress(range(len(results)), matches.when):
            results[index] = self.overrule(matches, index, results[index])
        return results

    def overrule(self, matches: Matches, index: int, decision: Decision) -> Decision:
        """The decision of one message of the batch, after the rules."""
        draft, acted = _Draft(decision.topics, decision.words_read), matches.when[index]
        excepted = matches.unless[index]
        for number in members(acted):
            rule, when, unless, forbidden = self._rules[number]
            if (when and not self._meets(draft, when)) or (
                excepted >> number & 1 and (not unless or self._meets(draft, unless))
            ):
                acted ^= 1 << number
                continue
            if not draft.settled:
                if rule.force or rule.add:
                    _give(draft, rule)
                if forbidden:
                    self._forbid(draft, rule, forbidden, matches.messages[index])
            is_urgent = rule.urgent
            if rule.moves_priority and draft.priority_by is None:
                draft.priority_by = rule
                is_urgent |= self._high_is_urgent and rule.priority == "high"
            if is_urgent and draft.urgent_by is None:
                draft.urgent_by = rule
        matches.acted[index] = acted
        return self._finished(decision, draft) if acted else decision

    def hits(self, matches: Matches) -> list[str]:
        """A rule's name for each message that met its conditions."""
        return [
            name
            for bits, times in Counter(filter(None, matches.acted)).items()
            for name in [self._rules[number].rule.name for number in members(bits)] * times
        ]

    def _meets(self, draft: _Draft, asked: _Asked) -> bool:
        topics, bands, below = asked
        best = draft.topics[0] if draft.topics else None
        return (
            (not topics or any(it.topic in topics for it in draft.topics))
            and (not bands or (self._banding.band(best) if best else "low") in bands)
            and (below is None or best is None or best.probability < below)
        )

    def _forbid(
        self, draft: _Draft, rule: Rule, forbidden: frozenset[str], message: Message
    ) -> None:
        draft.forbidden |= forbidden.difference(draft.given)
        allowed = [it for it in draft.topics if it.topic not in draft.forbidden]
        if len(allowed) == len(draft.topics):
            return
        draft.topics, draft.topics_by = allowed, draft.topics_by or rule
        if not draft.topics:
            second = _next_best(self._classifier, message, draft.forbidden)
            # Forced choice ignores what was changed, and `min_probability: 0` takes any score.
            draft.topics = [it for it in second.topics if it.topic not in draft.forbidden]
            draft.words_read = max(draft.words_read, second.words_read)

    def _finished(self, decision: Decision, draft: _Draft) -> Decision:
        topics, mover = draft.topics, draft.priority_by if draft.topics else None
        named, urgent = draft.topics_by or draft.urgent_by or mover, draft.urgent_by is not None
        if named is None:
            return decision
        if urgent:
            topics = [replace(it, priority=1.0) for it in topics]
        elif mover:
            topics = [replace(it, priority=self._banding.moved(it, mover)) for it in topics]
        return replace(
            decision,
            status="routed" if topics else "unrouted",
            topics=topics,
            priority=topics[0].priority if topics else float(urgent),
            band=self._banding.band(topics[0]) if topics else "high" if urgent else "low",
            decided_by="rule" if draft.topics_by else decision.decided_by,
            rule=named.name,
            words_read=draft.words_read,
            urgent=urgent,
        )


def _give(draft: _Draft, rule: Rule) -> None:
    """`force` and `add`. One whose topics are all forbidden does nothing."""
    wanted = [topic for topic in rule.force or rule.add if topic not in draft.forbidden]
    if rule.force and wanted:
        draft.given = tuple(dict.fromkeys((*wanted, *draft.given)))
        draft.topics = list(map(_certain, draft.given))
        draft.settled, draft.topics_by = True, rule
    elif wanted:
        draft.given += tuple(wanted)
        present = {it.topic for it in draft.topics}
        if added := [_certain(topic) for topic in wanted if topic not in present]:
            draft.topics = [*draft.topics, *added]
            draft.topics_by = draft.topics_by or rule


def _certain(topic: str) -> Assignment:
    return Assignment(topic, confidence=1.0, priority=1.0, probability=1.0)


def _resolved(
    rule: Rule, known: Sequence[str], parents: Collection[str], settings: Settings
) -> _Resolved:
    def named(patterns: Sequence[str]) -> frozenset[str]:
        covered = (it for it in parents if matching(patterns, *settings.hierarchy.spellings(it)))
        return topics_named(patterns, known).union(covered)

    def asked(it: Conditions | None) -> _Asked | None:
        if it is None or not (it.topic or it.band or it.probability_below):
            return None
        return _Asked(named(it.topic or ()), it.band or (), it.probability_below)

    return _Resolved(rule, asked(rule.when), asked(rule.unless), named(rule.forbid))
