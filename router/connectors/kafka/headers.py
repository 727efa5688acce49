"""The headers that carry a decision. Other programs are written against these names."""

from collections.abc import Sequence
from hashlib import sha256

import msgspec

from router.connectors.kafka.client.encoding import (
    Columns,
    Header,
    binary_column,
    join_columns,
    number_column,
    text_column,
)
from router.connectors.kafka.client.producer import Producer
from router.decision import Assignment, Decision
from router.pipeline.envelope import Envelope, Outgoing
from router.schemas.decoders import SCHEMA_HEADER

DEDUPE_KEY, TIMESTAMP, SOURCE = "router.dedupe_key", "router.timestamp", "router.source"
ERROR, SPOOL, RULE = "router.error", "router.spool", "router.rule"
URGENT, FOLLOWS, REPEAT_OF = "router.urgent", "router.follows", "router.repeat_of"

_DECIDED = "id", "topic", "priority", "probability", "band", "decided_by", "words_read", "model"
DECISION = tuple(f"router.{name}" for name in _DECIDED)  # on every record that has a decision
ORIGIN = DEDUPE_KEY, TIMESTAMP, SOURCE  # on every record
_OURS = frozenset({*DECISION, *ORIGIN, ERROR, SPOOL, RULE, URGENT, FOLLOWS, REPEAT_OF})

_NO_DECISION = Decision("", "unrouted", [], 0.0, "low", None, None, None, 0, "")

_COMMON_NAMES = text_column((*DECISION, *ORIGIN))


class Consumed(Envelope, gc=False):
    producer: Producer | None = None  # under exactly_once, what the sink must write with


class Pointer(Outgoing):
    """A dead letter for a message in the spool. Its envelope brings ERROR and SPOOL."""


def foreign_headers(envelope: Envelope) -> list[Header]:
    return [header for header in envelope.headers if header[0] not in _OURS]


def with_first_origin(envelope: Envelope) -> Envelope:
    """For a record that a router published: the source and time that it noted then."""
    headers = dict(envelope.headers)
    source, timestamp = headers.get(SOURCE) or b"", headers.get(TIMESTAMP) or b""
    is_time = timestamp.isdigit() and len(timestamp) < 19
    return msgspec.structs.replace(
        envelope,
        source=source.decode(errors="replace") or envelope.source,
        timestamp_ms=int(timestamp) if is_time else envelope.timestamp_ms,
    )


def to_columns(outgoing: Sequence[Outgoing]) -> Columns:
    """The records with their headers, ready to be encoded. There must be at least one."""
    envelopes = [out.envelope for out in outgoing]
    decisions = [out.decision or _NO_DECISION for out in outgoing]
    assignments = [out.assignment or _no_topic(out) for out in outgoing]
    columns = [
        binary_column([it.key for it in envelopes]),
        binary_column([out.value for out in outgoing]),
        text_column([it.id for it in decisions]),
        text_column([it.topic for it in assignments]),
        number_column([it.priority for it in assignments]),
        number_column([it.probability for it in assignments]),
        text_column([out.band for out in outgoing]),
        text_column([it.decided_by or "" for it in decisions]),
        number_column([it.words_read for it in decisions]),
        text_column([it.model for it in decisions]),
        text_column(dedupe_keys(outgoing)),
        number_column([it.timestamp_ms for it in envelopes]),
        text_column([it.source for it in envelopes]),
    ]
    others = [
        _other_headers(out)
        if out.envelope.headers or it.error or it.rule or it.urgent or it.follows or it.repeat_of
        else ()
        for out, it in zip(outgoing, decisions, strict=True)
    ]
    skipped = bytes([len(DECISION) if it is _NO_DECISION else 0 for it in decisions])
    return join_columns(_COMMON_NAMES, columns, others, skipped)


def _no_topic(out: Outgoing) -> Assignment:
    """An urgent message has a priority even so."""
    return Assignment("", 0.0, out.decision.priority if out.decision else 0.0, 0.0)


def _other_headers(out: Outgoing) -> list[Header]:
    """Those that come before DECISION and ORIGIN. Most records have none."""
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
    kept = foreign_headers(out.envelope)
    if out.value != out.envelope.value:  # JSON of our making, which follows no registry's schema
        kept = [header for header in kept if header[0] != SCHEMA_HEADER]
    return [*kept, *own]


def dedupe_keys(outgoing: Sequence[Outgoing]) -> list[str]:
    """Each is the same whenever one message is published, and differs between any two messages.

    An id cannot serve, because senders choose it. Nor can the source alone: a document has one for
    all its messages, a file's name can be used again, and all mail by LMTP has the same.
    """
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
