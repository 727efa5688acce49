"""Spools what no topic will take, and makes the dead letters that point to it."""

import json
from pathlib import Path

import msgspec

from router.connectors.kafka.headers import ERROR, ORIGIN, SPOOL, Pointer, foreign_headers
from router.connectors.kafka.settings import Settings
from router.pipeline.envelope import Envelope, Outgoing
from router.storage import spool

_SMALL_BYTES = 1024


class Spool:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.spool_folder
        self._files = spool.Spool(self.folder)

    def keep(self, out: Outgoing, reason: str, dead_letter_topic: str) -> Outgoing:
        """Save the message durably, and return the dead letter that stands for it."""
        envelope, value = out.envelope, out.value
        if out.assignment and value == msgspec.json.encode(out.decision):
            value = envelope.value  # a replay needs the message, and not what was said of it
        path = self._files.keep(value, envelope.key, envelope.headers)
        note = {"version": spool.VERSION, "spool": str(path), "bytes": len(value), "error": reason}
        return _dead_letter(out, dead_letter_topic, path, reason, json.dumps(note).encode())

    def restore(self, pointer: Envelope, name: str) -> Envelope | None:
        """None if this spool does not hold the message, or holds it damaged."""
        if (kept := self._files.restore(name)) is None:
            return None
        headers = [*kept.headers, *(header for header in pointer.headers if header[0] in ORIGIN)]
        return msgspec.structs.replace(pointer, value=kept.value, key=kept.key, headers=headers)


def _dead_letter(out: Outgoing, topic: str, path: Path, reason: str, note: bytes) -> Outgoing:
    """It keeps what is small of the original's key, headers and id."""
    envelope, decision, name = out.envelope, out.decision, path.name.encode()
    headers = foreign_headers(envelope)
    if sum(len(key) + len(value or b"") + 2 for key, value in headers) > _SMALL_BYTES:
        headers = []
    key = envelope.key if envelope.key and len(envelope.key) <= _SMALL_BYTES else name
    headers += (ERROR, reason.encode()), (SPOOL, name)
    trimmed = msgspec.structs.replace(envelope, key=key, headers=headers)
    if decision:
        decision = msgspec.structs.replace(decision, id=decision.id[:_SMALL_BYTES])
    return Pointer(topic, trimmed, note, decision, out.assignment, out.band, part=out.part)
