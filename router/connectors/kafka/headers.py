"""The headers that carry a decision. Other programs are written against these names."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

import msgspec

from router.connectors.kafka.client.encoding import Header, Packed, Row, pack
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

_ROWS_AT_ONCE = 128  # they stay in the processor's cache
_USUAL_BYTES = 512  # more than most records' keys and headers take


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


def packed(outgoing: Sequence[Outgoing]) -> Packed:
    """The records with their headers."""
    room = sum([len(out.value or b"") for out in outgoing])
    room += _USUAL_BYTES * (len(outgoing) + _ROWS_AT_ONCE)
    return pack(_rows(outgoing), (*_DECISION, *ORIGIN), room)


def _rows(outgoing: Sequence[Outgoing]) -> Iterator[list[Row]]:
    digests: dict[int, str] = {}  # a document is hashed once, however many messages it holds
    rows: list[Row] = []
    for out in outgoing:
        envelope, it, assignment = out.envelope, out.decision, out.assignment
        source, time_ms = envelope.source, f"{envelope.timestamp_ms}"
        if type(envelope) is Consumed and not (envelope.headers and _was_published(envelope)):
            # The time tells it from a record at the same offset of a topic that was made anew.
            dedupe_key = f"{source}@{time_ms}"
        elif not (dedupe_key := digests.get(id(envelope), "")):
            dedupe_key = digests[id(envelope)] = _digest(envelope)
        if out.part:
            dedupe_key += f"#{out.part}"
        if it is None:
            rows.append((envelope.key, out.value, _other_headers(out), dedupe_key, time_ms, source))
        else:
            is_marked = it.error or it.rule or it.urgent or it.follows or it.repeat_of
            rows.append((
                envelope.key, out.value,
                _other_headers(out) if is_marked or envelope.headers else (),
                it.id,
                assignment.topic if assignment else "",
                assignment.priority if assignment else it.priority,
                assignment.probability if assignment else 0.0,
                out.band, it.decided_by or "", it.words_read, it.model,
                dedupe_key, time_ms, source,
            ))  # fmt: skip
        if len(rows) == _ROWS_AT_ONCE:
            yield rows
            rows = []
    yield rows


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


def _was_published(envelope: Envelope) -> bool:
    """By `ingest`, as a dead letter or by another router, any of which may have repeated it."""
    return any(name == SOURCE for name, _ in envelope.headers)


def _digest(envelope: Envelope) -> str:
    """The same whenever one message is published, and different between any two messages.

    An id cannot serve, because senders choose it. Nor can the source alone: a document has one for
    all its messages, a file's name can be used again, and all mail by LMTP has the same.
    """
    source = envelope.source.encode(errors="surrogatepass")
    origin = dict(envelope.headers).get(DEDUPE_KEY) or source
    digest = sha256(msgspec.msgpack.encode((origin, envelope.key, foreign_headers(envelope))))
    digest.update(envelope.value)
    return digest.hexdigest()[:32]
