"""Sends a corrected message on to where the daemon should have put it."""

import asyncio
from collections.abc import Sequence

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.decision import Assignment, Decision
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope, Outgoing
from router.review_store.schema import Kept
from router.review_store.store import KeptMessages
from router.web.live import Loaded

_PATIENCE_SECONDS = 30


def resend(messages: Sequence[Kept], store: KeptMessages, loaded: Loaded) -> None:
    """It blocks. Raises a RouterError that says why they were not sent."""
    # A slip of the finger must not create a destination.
    if unknown := {it for kept in messages for it in kept.topics} - set(loaded.decider.topics):
        raise RouterError(f"{min(unknown)} has no destination until a model has learned it")
    settings, connectors = loaded.settings, Connectors(loaded.settings)
    outgoing = [out for kept in messages for out in _outgoing(kept, store, connectors, settings)]
    if not outgoing:
        return
    # Noted first, since a send that fails may have delivered some.
    store.set_sent_elsewhere((it.number for it in messages), to=True)
    try:
        asyncio.run(asyncio.wait_for(connectors.sink.resend(outgoing), _PATIENCE_SECONDS))
    except (TransientError, TimeoutError) as error:
        raise RouterError(str(error) or "the output did not answer") from None
    store.set_sent_elsewhere((it.number for it in messages if it.was_right), to=False)


def _outgoing(
    kept: Kept, store: KeptMessages, connectors: Connectors, settings: Settings
) -> list[Outgoing]:
    original, message = store.original(kept.number), store.message(kept.number)
    if original is None:
        raise RouterError("a message over 1 MiB is kept only as text")
    routing = kept.routing
    # A person is sure of the topic, so an unrouted message takes the highest priority.
    priority = routing.priority if routing.topics else 1.0
    topics = [Assignment(topic, 1.0, priority, 1.0) for topic in kept.topics]
    decision = Decision(
        id=kept.id,
        status="routed" if topics else "unrouted",
        topics=topics,
        priority=priority if topics or routing.urgent else 0.0,
        band=settings.bands(topics[0].topic).of(priority) if topics else "low",
        decided_by="correction",
        rule=None,
        error=None,
        words_read=0,
        model="",  # none decided it
        urgent=routing.urgent,
    )
    if routing.urgent:
        decision.band = "high"
    envelope = Envelope(
        original.value, original.source, original.timestamp_ms, original.key, original.headers
    )
    table = connectors.routing_table(kept.topics)
    return table.route([envelope], [original.value], [decision], [message])
