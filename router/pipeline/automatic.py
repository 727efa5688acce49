"""An automatic reply gets the lowest priority, however clearly it repeats its topic's words."""

import re

from msgspec.structs import replace

from router.decision import Decision

_SUBJECT = re.compile(
    r"(?:\[[^\]]{1,40}\] ?)*\W*+"  # a gateway's or a queue's tag
    r"(?:auto(?:matic|mated)?[- ]?(?:reply|response)\b|auto:|out of (?:the )?office\b"
    r"|automatische antwort|abwesen|réponse automatique|respuesta automática|risposta automatica"
    r"|automatisch antwoord|resposta automática|автоматический ответ|自动回复|自動応答)",
    re.IGNORECASE,
)
_HEADER_OR_END = re.compile(  # the first header is RFC 3834's
    rb"\n(?=[\r\nAaPpXx])(?:\r?\n|((?i:auto-submitted *:\s*+auto-replied"
    rb"|precedence *:\s*+auto_reply|x-autore(?:ply|spond) *:)))"
)
# As a key, a pair, a name and a value, or a line in a block of headers.
_HEADER_IN_JSON = re.compile(rb"(?i:auto[-_]?submitted\W{1,20}(?:value\W{1,20})?)auto-replied")
_HEAD_BYTES = 1 << 16
_END_OF_HEAD = re.compile(rb"\n\r?\n")


def lower_if_automatic(decision: Decision, raw: bytes | str, title: str) -> None:
    """Callers ask only about those that are high, which saves most of the cost."""
    if _SUBJECT.match(title) or _has_header(raw):
        decision.priority, decision.band = 0.0, "low"
        decision.topics = [replace(it, priority=0.0) for it in decision.topics]


def _has_header(raw: bytes | str) -> bool:
    head = raw[:_HEAD_BYTES].encode(errors="replace") if isinstance(raw, str) else raw
    if head.startswith(b"{"):  # the word alone is quick to find, but a person may write it too
        return b"auto-replied" in head and _HEADER_IN_JSON.search(head) is not None
    found = _HEADER_OR_END.search(b"\n" + head[:_HEAD_BYTES])
    return bool(found and found[1] and _END_OF_HEAD.search(head, 0, _HEAD_BYTES))
