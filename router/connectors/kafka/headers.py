"""The headers that carry a decision. Other programs are written against these names."""

from collections.abc import Sequence

from router.decision import Decision
from router.pipeline.envelope import Envelope, Outgoing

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
