"""Which destinations a decision leads to. Every name is worked out once, ahead of the messages."""

from collections.abc import Iterable, Sequence
from typing import get_args

import msgspec

from router.config.endpoints import PLACEHOLDER
from router.config.settings import Settings
from router.decision import Band, Decision
from router.message import Message, Refusal
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.route.names import Addressing

BANDS: tuple[Band, ...] = get_args(Band)


class RoutingTable:
    def __init__(self, settings: Settings, topics: Iterable[str], addressing: Addressing) -> None:
        output, moves = settings.output, addressing.moves
        self.addressing = addressing
        self.naming, self.template = addressing.naming, addressing.template
        self._group = self.naming.spell(settings.kafka.group_id, self.naming.max_bytes)
        self.names: dict[str, dict[Band, str]] = {
            topic: {b: self.fill(output.routes.get(topic, self.template), topic, b) for b in BANDS}
            for topic in topics
        }
        self.unrouted = "" if moves else self.fill(output.unrouted)
        self.dead_letter = "" if moves else self.fill(output.dead_letter)
        self.shows_messages = addressing.shows_messages
        self._max_topics = 1 if moves else output.max_topics
        self._sends_decisions = output.value == "decision"
        self._edges = {topic: settings.bands(topic) for topic in self.names}

    @property
    def destinations(self) -> list[str]:
        routed = (name for by_band in self.names.values() for name in by_band.values())
        return sorted({*routed, self.unrouted, self.dead_letter} - {""})

    def fill(self, template: str, topic: str = "", band: Band = "normal") -> str:
        def filled(**values: str) -> str:
            return PLACEHOLDER.sub(lambda found: values[found[1]], template)

        longest = filled(topic="", band="normal", group=self._group)
        room = self.naming.max_bytes - len(longest.encode(errors="replace"))
        spelled = self.naming.spell(topic, room // max(1, template.count("{topic}")))
        return filled(topic=spelled, band=band, group=self._group)

    def route(
        self,
        envelopes: Sequence[Envelope],
        items: Sequence[bytes],
        decisions: Sequence[Decision],
        messages: Sequence[Message | Refusal | None],
    ) -> list[Outgoing]:
        """One record for each destination of each item; the four sequences run in step."""
        outgoing = []
        for envelope, item, decision, message in zip(
            envelopes, items, decisions, messages, strict=True
        ):
            topics = decision.topics
            if not topics:
                # These keep their bytes whatever `output.value` says, so they can be sent again.
                name = self.dead_letter if decision.status == "unreadable" else self.unrouted
                outgoing.append(Outgoing(name, envelope, item, decision, None, "low", message))
                continue
            value = msgspec.json.encode(decision) if self._sends_decisions else item
            best, band = topics[0], decision.band
            name = self.names[best.topic][band]
            outgoing.append(Outgoing(name, envelope, value, decision, best, band, message))
            if len(topics) == 1:
                continue
            reached = {name}
            for other in topics[1 : self._max_topics]:
                band = self._edges[other.topic].of(other.priority)
                if (name := self.names[other.topic][band]) not in reached:
                    reached.add(name)
                    outgoing.append(Outgoing(name, envelope, value, decision, other, band, message))
        return outgoing


def by_priority(outgoing: Iterable[Outgoing]) -> list[Outgoing]:
    """Highest first. Equals keep their order."""
    return sorted(outgoing, key=lambda out: -out.assignment.priority if out.assignment else 0.0)
