"""An automatic reply gets the lowest priority, however clearly it repeats its topic's words."""

import re
from collections.abc import Sequence

from router.decision import Assignment, Decision

_SUBJECT = re.compile(
    r"\W*(?:auto(?:matic|mated)?[- ]?(?:reply|response)\b|auto:|out of (?:the )?office\b"
    r"|automatische antwort|abwesen|réponse automatique|respuesta automática|risposta automatica"
    r"|automatisch antwoord|resposta automática|автоматический ответ|自动回复|自動応答)",
    re.IGNORECASE,
)
_HEADER = re.compile(  # the first is RFC 3834's
    rb"\n(?:auto-submitted *:\s*+auto-replied|precedence *:\s*+auto_reply|x-autore(?:ply|spond) *:)"
)
_HEAD_BYTES = 1 << 16
_END_OF_HEAD = re.compile(rb"\n\r?\n")


def is_automatic_reply(raw: bytes | str, title: str) -> bool:
    if _SUBJECT.match(title):
        return True
    head = raw[:_HEAD_BYTES].encode(errors="replace") if isinstance(raw, str) else raw
    if head.startswith(b"{") or not (end := _END_OF_HEAD.search(head, 0, _HEAD_BYTES)):
        return False
    return bool(_HEADER.search(b"\n" + head[: end.end()].lower()))


def lower(decision: Decision) -> None:
    decision.priority, decision.band = 0.0, "low"
    decision.topics = [
        Assignment(it.topic, it.confidence, 0.0, it.probability) for it in decision.topics
    ]


def lower_automatic_replies(
    raws: Sequence[bytes | str], titles: Sequence[str], decisions: Sequence[Decision]
) -> None:
    """Only those that are high are looked at, which saves most of the cost."""
    for raw, title, decision in zip(raws, titles, decisions, strict=True):
        if decision.band == "high" and is_automatic_reply(raw, title):
            lower(decision)
