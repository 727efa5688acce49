"""A folder for messages that no topic will take, and the dead letters that point into it.

NAME.message holds a message's bytes, and NAME.json its key and headers. NAME is a hash of both,
so a message that comes again is stored once.
"""

import hashlib
import json
import re
from pathlib import Path

import msgspec

from router.connectors.kafka.headers import ERROR, ORIGIN, SPOOL, Header, Pointer, foreign_headers
from router.connectors.kafka.settings import Settings
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope, Outgoing
from router.storage.atomic import write_files

_VERSION = 1
_NAME = re.compile(r"[0-9a-f]{32}\.message")
_SMALL_BYTES = 1024


class _Versioned(msgspec.Struct):
    version: int


class _Details(_Versioned):
    key: bytes | None
    headers: list[Header]


class Spool:
    def __init__(self, settings: Settings) -> None:
        beside_state = (settings.state or Path("router")).with_suffix(".spool")
        self.folder = settings.output.spool or beside_state

    def keep(self, out: Outgoing, reason: str, dead_letter_topic: str) -> Outgoing:
        """Save the message durably, and return the dead letter that stands for it."""
        envelope, value = out.envelope, out.value
        if out.assignment and value == msgspec.json.encode(out.decision):
            value = envelope.value  # a replay needs the message, and not what was said of it
        details = msgspec.json.encode(_Details(_VERSION, envelope.key, list(envelope.headers)))
        path = self.folder / _name(details, value)
        try:
            write_files({path.with_suffix(".json"): details, path: value})
        except OSError as error:
            raise TransientError(
                f"cannot write in the spool {self.folder}: {error.strerror}"
            ) from None
        note = {"version": _VERSION, "spool": str(path), "bytes": len(value), "error": reason}
        return _dead_letter(out, dead_letter_topic, path, reason, json.dumps(note).encode())

    def restore(self, pointer: Envelope, name: str) -> Envelope | None:
        """None if this spool does not hold the message, or holds it damaged."""
        if not _NAME.fullmatch(name):
            return None
        path = self.folder / name
        try:
            value, stored = path.read_bytes(), path.with_suffix(".json").read_bytes()
            if msgspec.json.decode(stored, type=_Versioned).version > _VERSION:
                raise RouterError(f"{path} was written by a newer router; upgrade to replay it")
        except (OSError, msgspec.DecodeError):
            return None
        if _name(stored, value) != name:
            return None
        details = msgspec.json.decode(stored, type=_Details)
        origin = [header for header in pointer.headers if header[0] in ORIGIN]
        headers = [*details.headers, *origin]
        return msgspec.structs.replace(pointer, value=value, key=details.key, headers=headers)


def _name(details: bytes, value: bytes) -> str:
    digest = hashlib.sha256(details)
    digest.update(value)
    return f"{digest.hexdigest()[:32]}.message"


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
