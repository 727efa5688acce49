"""The headers that carry a decision. Other programs are written against these names."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import chain

import msgspec

from router.connectors.kafka.client.encoding import Header, Row
from router.connectors.kafka.client.producer import Producer
from router.pipeline.envelope import Envelope, Outgoing
from router.schemas.decoders import SCHEMA_HEADER

DEDUPE_KEY, TIMESTAMP, SOURCE = "router.dedupe_key", "router.timestamp", "router.source"
ERROR, SPOOL, RULE = "router.error", "router.spool", "router.rule"
URGENT, FOLLOWS, REPEAT_OF = "router.urgent", "router.follows", "router.repeat_of"

ID, TOPIC, PRIORITY, BAND = "router.id", "router.topic", "router.priority", "router.band"
PROBABILITY, DECIDED_BY = "router.probability", "router.decided_by"
WORDS_READ, MODEL = "router.words_read", "router.model"

ORIGIN = DEDUPE_KEY, TIMESTAMP, SOURCE  # on every record
_DECISION = ID, TOPIC, PRIORITY, PROBABILITY, BAND, DECIDED_BY, WORDS_READ, MODEL
_OURS = frozenset({*_DECISION, *ORIGIN, ERROR, SPOOL, RULE, URGENT, FOLLOWS, REPEAT_OF})

_number = msgspec.json.Encoder().encode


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


def to_rows(outgoing: Sequence[Outgoing]) -> list[Row]:
    """The records with their headers."""
    rows: list[Row] = []
    for out, dedupe_key in zip(outgoing, dedupe_keys(outgoing), strict=True):
        envelope, it, assignment = out.envelope, out.decision, out.assignment
        row: list[str | bytes | None] = [envelope.key, out.value]
        if envelope.headers or (
            it and (it.error or it.rule or it.urgent or it.follows or it.repeat_of)
        ):
            row += chain(*_other_headers(out))
        if it:
            row += (
                ID, it.id,
                TOPIC, assignment.topic if assignment else "",
                PRIORITY, _number((assignment or it).priority),
                PROBABILITY, _number(assignment.probability if assignment else 0.0),
                BAND, out.band,
                DECIDED_BY, it.decided_by or "",
                WORDS_READ, _number(it.words_read),
                MODEL, it.model,
            )  # fmt: skip
        time_ms = _number(envelope.timestamp_ms)
        row += DEDUPE_KEY, dedupe_key, TIMESTAMP, time_ms, SOURCE, envelope.source
        rows.append(row)
    return rows


def _other_headers(out: Outgoing) -> list[Header]:
    """Those that come before the decision and ORIGIN. Most records have none."""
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
    source = envelope.source.encode(errors="surrogatepass")
    origin = dict(envelope.headers).get(DEDUPE_KEY) or source
    digest = sha256(msgspec.msgpack.encode((origin, envelope.key, foreign_headers(envelope))))
    digest.update(envelope.value)
    return digest.hexdigest()[:32]
