"""The headers that carry a decision. Other programs are written against these names."""

from msgspec.json import encode as as_json  # numbers are spelled as `router classify` does

from router.decision import Assignment
from router.stream.protocols import Envelope, Outgoing

Header = tuple[str, bytes | None]
Field = str | bytes | None

SOURCE, TIMESTAMP = "router.source", "router.timestamp"
ERROR, SPOOL, RULE = "router.error", "router.spool", "router.rule"

_ORIGIN = frozenset({SOURCE, TIMESTAMP})
_DECISION = "id", "topic", "priority", "probability", "band", "decided_by", "words_read", "model"
_OURS = _ORIGIN | {ERROR, SPOOL, RULE} | {f"router.{name}" for name in _DECISION}
_NO_TOPIC = Assignment("", 0.0, 0.0, 0.0)


class Pointer(Outgoing):
    """A dead letter for a message in the spool. Its envelope brings ERROR and SPOOL."""


def record_fields(out: Outgoing) -> tuple[Field, ...]:
    """The key, the value, and each header's name and value: those that came in, then ours."""
    envelope, decision, assignment = out.envelope, out.decision, out.assignment or _NO_TOPIC
    timestamp, source = as_json(envelope.timestamp_ms), envelope.source
    if not source.isascii():  # a file's name may not even be Unicode
        source = source.encode(errors="backslashreplace").decode()
    if decision is None:
        return envelope.key, out.value, *_others(out), TIMESTAMP, timestamp, SOURCE, source
    fields = (
        envelope.key, out.value,
        "router.id", decision.id,
        "router.topic", assignment.topic,
        "router.priority", as_json(assignment.priority),
        "router.probability", as_json(assignment.probability),
        "router.band", out.band,
        "router.decided_by", decision.decided_by or "",
        "router.words_read", as_json(decision.words_read),
        "router.model", decision.model,
        TIMESTAMP, timestamp,
        SOURCE, source,
    )  # fmt: skip
    if envelope.headers or decision.error or decision.rule:
        return *fields[:2], *_others(out), *fields[2:]
    return fields


def foreign_headers(envelope: Envelope) -> list[Header]:
    return [header for header in envelope.headers if header[0] not in _OURS]


def _others(out: Outgoing) -> list[Field]:
    if out.decision is None or isinstance(out, Pointer):
        headers = [header for header in out.envelope.headers if header[0] not in _ORIGIN]
    else:
        headers = foreign_headers(out.envelope)
        if out.decision.error:
            headers.append((ERROR, out.decision.error.encode()))
        if out.decision.rule:
            headers.append((RULE, out.decision.rule.encode()))
    return [field for header in headers for field in header]
