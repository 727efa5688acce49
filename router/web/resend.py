"""Sends corrected messages on to where the daemon should have put them, once."""

import asyncio
import threading
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from router.connectors.registry import Connectors
from router.decision import Assignment, Decision
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope, Outgoing
from router.review_store.schema import NO_TOPIC, Delivery, Kept, Original
from router.review_store.store import KeptMessages
from router.web.live import Live

_PATIENCE_SECONDS = 30


class Resender:
    def __init__(self, store: KeptMessages, live: Live, conceal: Callable[[str], str]) -> None:
        self._store, self._live, self._conceal = store, live, conceal
        self._lock = threading.Lock()  # or two reviewers could both find a message unsent
        self._connectors = connectors = Connectors(live.current().settings)
        has_output = bool(connectors.source_keys or connectors.sink_keys)
        self.is_offered = has_output and connectors.sink.offers_resending

    def send(self, numbers: Iterable[int]) -> list[Kept]:
        """It blocks. Returns those that were due, each with its new delivery or its failure.

        They go one at a time, so that a message that cannot be sent holds up no other.
        Once the output proves to be down, the rest are not made to wait for it.
        """
        tried, outage = [], ""
        with self._lock:
            self._connectors = Connectors(self._live.current().settings)
            for kept in filter(self._is_due, self._store.several(numbers)):
                delivery = replace(kept.delivery, failure=outage)
                try:
                    if not outage:
                        delivery = self._send(kept)
                except (RouterError, TransientError, TimeoutError) as error:
                    cause = self._conceal(str(error)) or "the output did not answer"
                    outage = "" if isinstance(error, RouterError) else cause
                    now = self._store.get(kept.number) or kept  # the output may show it after all
                    delivery = replace(now.delivery, failure=cause if self._is_due(now) else "")
                self._store.set_delivery(kept.number, delivery)
                tried.append(kept._replace(delivery=delivery))
        return tried

    @property
    def _moves(self) -> bool:
        return self._connectors.sink.addressing.moves

    def _is_due(self, kept: Kept) -> bool:
        """A mail must also leave a folder that is no longer among its topics."""
        must_leave = self._moves and set(kept.delivered) != set(kept.topics or [NO_TOPIC])
        return kept.review is not None and bool(kept.undelivered or must_leave)

    def _send(self, kept: Kept) -> Delivery:
        # A mistyped name must not create a destination.
        if unknown := set(kept.undelivered) - {NO_TOPIC, *self._live.current().decider.topics}:
            raise RouterError(f"{min(unknown)} has no destination until a model has learned it")
        original = self._store.original(kept.number)
        if original is None or not (original.value or self._moves):
            raise RouterError("it is over 1 MiB, so only its text is kept")
        if self._moves:
            # The first is the mail's own folder, and the others get copies.
            topics = tuple(sorted(kept.topics, key=kept.undelivered.__contains__)) or (NO_TOPIC,)
            delivery, reached = Delivery(topics, is_moved=True), {}
        else:
            topics = kept.undelivered
            delivery = Delivery(kept.delivery.topics + topics)
            # Topics may share a destination.
            reached = self._records(kept, original, kept.delivered)
        records = self._records(kept, original, topics)
        if missing := [out for name, out in records.items() if name not in reached]:
            asyncio.run(asyncio.wait_for(self._connectors.sink.resend(missing), _PATIENCE_SECONDS))
        return delivery

    def _records(
        self, kept: Kept, original: Original, topics: Iterable[str]
    ) -> dict[str, Outgoing]:
        """By destination. Each topic is routed alone, as `max_topics` does not bind a reviewer."""
        envelope = Envelope(
            original.value, original.source, original.timestamp_ms, original.key, original.headers
        )
        message, records = self._store.message(kept.number), dict[str, Outgoing]()
        for topic in topics:
            table = self._connectors.routing_table(filter(None, [topic]))
            decision = self._decision(kept, topic)
            for out in table.route([envelope], [original.value], [decision], [message]):
                records.setdefault(out.destination, out)
        return records

    def _decision(self, kept: Kept, topic: str) -> Decision:
        routing = kept.routing
        # A person is sure of the topic, so an unrouted message takes the highest priority.
        priority = routing.priority if routing.topics else 1.0
        band = self._live.current().settings.bands(topic).of(priority) if topic else "low"
        return Decision(
            id=kept.id,
            status="routed" if topic else "unrouted",
            topics=[Assignment(topic, 1.0, priority, 1.0)] if topic else [],
            priority=priority if topic or routing.urgent else 0.0,
            band="high" if routing.urgent else band,
            decided_by="correction",
            rule=None,
            error=None,
            words_read=0,
            model="",  # none decided it
            urgent=routing.urgent,
        )
