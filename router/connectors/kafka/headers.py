"""The headers that carry a decision. Other programs are written against these names."""

from collections.abc import Iterable, Sequence

from router.decision import Assignment
from router.pipeline.envelope import Envelope, Outgoing

Header = tuple[str, bytes | None]
Field = str | bytes | None
# The key, the value, the names and values of other headers, then values for the last of WRITTEN.
Row = tuple[Field | float | Sequence[Field], ...]

SOURCE, TIMESTAMP = "router.source", "router.timestamp"
ERROR, SPOOL, RULE = "router.error", "router.spool", "router.rule"

_DECISION = "id", "topic", "priority", "probability", "band", "decided_by", "words_read", "model"
WRITTEN = (*(f"router.{name}" for name in _DECISION), TIMESTAMP, SOURCE)
_ORIGIN = frozenset({SOURCE, TIMESTAMP})
_OURS = frozenset({*WRITTEN, ERROR, SPOOL, RULE})
_NO_TOPIC = Assignment("", 0.0, 0.0, 0.0)


class Pointer(Outgoing):
    """A dead letter for a message in the spool. Its envelope brings ERROR and SPOOL."""


def record_rows(outgoing: Iterable[Outgoing], room: int) -> list[Row]:
    """As far as the first whose value is past `room` bytes."""
    rows: list[Row] = []
    for out in outgoing:
        envelope, decision, assignment = out.envelope, out.decision, out.assignment or _NO_TOPIC
        source = envelope.source
        if not source.isascii():  # a file's name may not even be Unicode
            source = source.encode(errors="backslashreplace").decode()
        if decision is None:
            rows.append((envelope.key, out.value, _others(out), envelope.timestamp_ms, source))
        else:
            others = _others(out) if envelope.headers or decision.error or decision.rule else ()
            rows.append((
                envelope.key, out.value, others,
                decision.id, assignment.topic, assignment.priority, assignment.probability,
                out.band, decision.decided_by or "", decision.words_read, decision.model,
                envelope.timestamp_ms, source,
            ))  # fmt: skip
        room -= len(out.value)
        if room < 0:
            break
    return rows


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
