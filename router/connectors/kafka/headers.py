"""The headers that carry a decision. Other programs are written against these names."""

from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING

import msgspec

from router.decision import Decision
from router.pipeline.envelope import Envelope, Outgoing

if TYPE_CHECKING:
    from router.connectors.kafka.client.producer import Producer


class Consumed(Envelope, gc=False):
    producer: "Producer | None" = None  # under exactly_once, what the sink must write with


Header = tuple[str, bytes | None]

DEDUPE_KEY, TIMESTAMP, SOURCE = "router.dedupe_key", "router.timestamp", "router.source"
ERROR, SPOOL, RULE = "router.error", "router.spool", "router.rule"
URGENT, FOLLOWS, REPEAT_OF = "router.urgent", "router.follows", "router.repeat_of"

_DECIDED = "id", "topic", "priority", "probability", "band", "decided_by", "words_read", "model"
DECISION = tuple(f"router.{name}" for name in _DECIDED)  # on every record that has a decision
ORIGIN = DEDUPE_KEY, TIMESTAMP, SOURCE  # on every record
_OURS = frozenset({*DECISION, *ORIGIN, ERROR, SPOOL, RULE, URGENT, FOLLOWS, REPEAT_OF})

NO_DECISION = Decision("", "unrouted", [], 0.0, "low", None, None, None, 0, "")


class Pointer(Outgoing):
    """A dead letter for a message in the spool. Its envelope brings ERROR and SPOOL."""


def foreign_headers(envelope: Envelope) -> list[Header]:
    return [header for header in envelope.headers if header[0] not in _OURS]


def other_headers(
    outgoing: Sequence[Outgoing], decisions: Sequence[Decision]
) -> list[list[Header]]:
    """For each record, those that come before DECISION and ORIGIN. Most records have none."""
    none: list[Header] = []
    return [
        _other_headers(out)
        if out.envelope.headers or it.error or it.rule or it.urgent or it.follows or it.repeat_of
        else none
        for out, it in zip(outgoing, decisions, strict=True)
    ]


def _other_headers(out: Outgoing) -> list[Header]:
    if (decision := out.decision) is None or isinstance(out, Pointer):
        return [header for header in out.envelope.headers if header[0] not in ORIGIN]
    optional = (
        (ERROR, decision.error),
        (RULE, decision.rule),
        (URGENT, "true" if decision.urgent else None),
        (FOLLOWS, decision.follows),
        (REPEAT_OF, decision.repeat_of),
    )
    own = [(name, value.encode(errors="backslashreplace")) for name, value in optional if value]
    return [*foreign_headers(out.envelope), *own]


# The header by which a consumer drops repeats.
#
# It is the same each time that one message is published, and differs between any two messages. An
# id cannot serve, because senders choose it. Nor can the source alone: a document has one for all
# its messages, a file's name can be used again, and all mail by LMTP has the same.


def dedupe_keys(outgoing: Sequence[Outgoing]) -> list[str]:
    digests: dict[int, str] = {}  # a document is hashed once, however many messages it holds
    keys = []
    for out in outgoing:
        envelope = out.envelope
        if type(envelope) is Consumed and not (envelope.headers and _was_published(envelope)):
            # The time tells it from a record at the same offset of a topic that was made anew.
            key = f"{envelope.source}@{envelope.timestamp_ms}"
        elif not (key := digests.get(id(envelope), "")):
            key = digests[id(envelope)] = _digest(envelope)
        keys.append(f"{key}#{out.part}" if out.part else key)
    return keys


def _was_published(envelope: Envelope) -> bool:
    """By `ingest`, as a dead letter or by another router, any of which may have repeated it."""
    return any(name == SOURCE for name, _ in envelope.headers)


def _digest(envelope: Envelope) -> str:
    origin = dict(envelope.headers).get(DEDUPE_KEY) or envelope.source.encode(
        errors="surrogatepass"
    )
    digest = sha256(msgspec.msgpack.encode((origin, envelope.key, foreign_headers(envelope))))
    digest.update(envelope.value)
    return digest.hexdigest()[:32]
