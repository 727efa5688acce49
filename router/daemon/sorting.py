"""The work between source and sink: split, read, classify and route. It does no I/O."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from router.decision import Decision
from router.read.message import Message, Refusal
from router.route.table import RoutingTable
from router.stream.protocols import Envelope, Outgoing

if TYPE_CHECKING:
    from router.decider import Decider

Split = Callable[[list[bytes]], dict[int, list[bytes]]]  # the items of feeds, by their place


class Sorted(NamedTuple):
    outgoing: list[Outgoing]
    decisions: list[Decision]
    unknown_words: int = 0


class Sorter(Protocol):
    @property
    def destinations(self) -> Collection[str]: ...

    def sort(self, envelopes: Sequence[Envelope]) -> Sorted: ...

    def refuse(self, envelope: Envelope, refusal: Refusal) -> Sorted:
        """Set aside an envelope that `sort` cannot survive."""


class TopicSorter:
    def __init__(self, split: Split, decider: "Decider", table: RoutingTable) -> None:
        self._split = split
        self.decider = decider
        self._table = table

    @property
    def destinations(self) -> Collection[str]:
        return self._table.destinations

    def sort(self, envelopes: Sequence[Envelope]) -> Sorted:
        origins, items = envelopes, [envelope.value for envelope in envelopes]
        if divided := self._split(items):
            parts = [divided.get(place, [item]) for place, item in enumerate(items)]
            origins = [it for it, own in zip(envelopes, parts, strict=True) for _ in own]
            items = [item for own in parts for item in own]
        messages: Sequence[Message | Refusal | None] = [None] * len(items)
        if self._table.shows_messages:
            decisions, messages, unknown = self.decider.decide(items)
        else:
            decisions, unknown = self.decider.decide_briefly(items)
        return Sorted(self._table.route(origins, items, decisions, messages), decisions, unknown)

    def refuse(self, envelope: Envelope, refusal: Refusal) -> Sorted:
        model = self.decider.model_id
        decision = Decision(
            refusal.id, "unreadable", [], 0.0, "low", None, None, refusal.code, 0, model
        )
        outgoing = self._table.route([envelope], [envelope.value], [decision], [refusal])
        return Sorted(outgoing, [decision])


class Forwarder:
    """For `router ingest`: everything goes to one destination, unread."""

    def __init__(self, destination: str) -> None:
        self.destinations = [destination]

    def sort(self, envelopes: Sequence[Envelope]) -> Sorted:
        (name,) = self.destinations
        return Sorted([Outgoing(name, each, each.value, None, None) for each in envelopes], [])

    def refuse(self, envelope: Envelope, refusal: Refusal) -> Sorted:
        return self.sort([envelope])
