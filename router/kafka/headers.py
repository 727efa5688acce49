"""The headers that carry a decision. Other programs are written against these names."""

from msgspec.json import encode as as_json

from router.stream.protocols import Outgoing

Header = tuple[str, bytes | None]

SOURCE, TIMESTAMP = "router.source", "router.timestamp"
ERROR, SPOOL = "router.error", "router.spool"

_ORIGIN = frozenset({SOURCE, TIMESTAMP})
_DECISION = "id", "topic", "priority", "band", "probability", "decided_by", "words_read", "model"
_ALL = _ORIGIN | {ERROR, SPOOL} | {f"router.{name}" for name in _DECISION}


def headers_for(out: Outgoing) -> list[Header]:
    """Those that came in, then ours. Numbers are spelled as in the decision's JSON."""
    envelope, decision, assignment = out.envelope, out.decision, out.assignment
    headers: list[Header] = []
    if envelope.headers:
        replaced = _ALL if decision else _ORIGIN
        headers = [header for header in envelope.headers if header[0] not in replaced]
    if decision:
        headers += (
            ("router.id", decision.id.encode()),
            ("router.topic", assignment.topic.encode() if assignment else b""),
            ("router.priority", as_json(assignment.priority if assignment else 0.0)),
            ("router.band", out.band.encode()),
            ("router.probability", as_json(assignment.probability if assignment else 0.0)),
            ("router.decided_by", (decision.decided_by or "").encode()),
            ("router.words_read", as_json(decision.words_read)),
            ("router.model", decision.model.encode()),
        )
        if decision.error:
            headers.append((ERROR, decision.error.encode()))
    headers += (
        (TIMESTAMP, as_json(envelope.timestamp_ms)),
        (SOURCE, envelope.source.encode("utf-8", "backslashreplace")),  # a file's name may be any
    )
    return headers
