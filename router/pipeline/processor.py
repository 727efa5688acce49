"""The work between source and sink: split, read, classify and route. It does no I/O."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from router.decision import Decision
from router.message import Refusal
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.route.table import RoutingTable

if TYPE_CHECKING:
    from router.pipeline.decider import Decider
    from router.pipeline.recent.recall import Recall

Split = Callable[[list[bytes]], dict[int, list[bytes]]]  # the messages of documents, by index


class BatchResult(NamedTuple):
    outgoing: list[Outgoing]
    decisions: list[Decision]
    unknown_words: int = 0
    rule_hits: Sequence[str] = ()  # a rule's name for each message that met it


class BatchProcessor(Protocol):
    @property
    def destinations(self) -> Collection[str]: ...

    def process(self, envelopes: Sequence[Envelope]) -> BatchResult: ...

    def refuse(self, envelope: Envelope, refusal: Refusal) -> BatchResult:
        """Set aside an envelope that `process` cannot survive."""


class TopicProcessor:
    def __init__(
        self, split: Split, decider: "Decider", table: RoutingTable, recall: "Recall | None" = None
    ) -> None:
        self._recall = recall
        self._split = split
        self.decider = decider
        self._table = table

    @property
    def destinations(self) -> Collection[str]:
        return self._table.destinations

    def process(self, envelopes: Sequence[Envelope]) -> BatchResult:
        origins, items = envelopes, [envelope.value for envelope in envelopes]
        if divided := self._split(items):
            parts = [divided.get(index, [item]) for index, item in enumerate(items)]
            origins = [it for it, own in zip(envelopes, parts, strict=True) for _ in own]
            items = [item for own in parts for item in own]
        decisions, messages, unknown = self.decider.decide_without_rules(items)
        rules, overrule = self.decider.rules, None
        if rules:
            matches = rules.match(items, messages, origins)
            decisions = rules.overrule_all(matches, decisions)
            overrule = partial(rules.overrule, matches)
        if self._recall:  # a reply meets the rules again, with its thread's topics
            self._recall.apply(origins, items, messages, decisions, overrule)
        outgoing = self._table.route(origins, items, decisions, messages)
        if divided:
            numbers = (number for own in parts for number in range(len(own)))
            part_of = dict(zip(map(id, decisions), numbers, strict=True))
            for out in outgoing:
                out.part = part_of[id(out.decision)]
        return BatchResult(outgoing, decisions, unknown, rules.hits(matches) if rules else [])

    def refuse(self, envelope: Envelope, refusal: Refusal) -> BatchResult:
        decision = self.decider.unreadable(refusal)
        outgoing = self._table.route([envelope], [envelope.value], [decision], [refusal])
        return BatchResult(outgoing, [decision])


class Forwarder:
    """For `router ingest`: everything goes to one destination, unread."""

    def __init__(self, destination: str) -> None:
        self.destinations = [destination]

    def process(self, envelopes: Sequence[Envelope]) -> BatchResult:
        (name,) = self.destinations
        return BatchResult([Outgoing(name, each, each.value, None, None) for each in envelopes], [])

    def refuse(self, envelope: Envelope, refusal: Refusal) -> BatchResult:
        return self.process([envelope])
