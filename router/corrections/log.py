"""The corrections file: JSON Lines, only ever added to, by any number of processes."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from router.corrections.correction import (
    Action,
    BadCorrection,
    Correction,
    Entry,
    TopicChange,
    Withdrawal,
)
from router.errors import RouterError
from router.message import Message
from router.storage.atomic import append_lines, make_folder

# The line that the router writes for a correction. It is also a line of training data.

FORMAT_VERSION = 2  # a change to a topic, which an older router must not pass over
_CORRECTION_VERSION = 1
VERSION_KEY = "router_correction"
OPENING = f'{{"{VERSION_KEY}":'.encode()


class NewerFormat(RouterError):
    """Passing over such a line could undo what it says, so nothing is learned from its file."""


class _Change(msgspec.Struct, omit_defaults=True):
    action: Action
    name: str
    value: str = ""


class _Line(
    msgspec.Struct,
    kw_only=True,
    omit_defaults=True,
    rename={"version": VERSION_KEY, "sender": "from", "by": "corrected_by"},
):
    version: int
    id: str
    withdraw: bool = False
    topic_change: _Change | None = None
    topics: tuple[str, ...]
    origin: str = ""
    by: str = ""
    corrected_at: str = ""
    date: str = ""
    sender: str = ""
    from_name: str = ""
    list_id: str = ""
    to: str = ""
    title: str
    body: str  # written even when empty, or training would look for the text in other keys


def encode(entry: Entry) -> bytes:
    message, topics, change = Message(""), tuple[str, ...](), None
    if isinstance(entry, Withdrawal):
        message = Message(entry.id)
    elif isinstance(entry, TopicChange):
        change = _Change(entry.action, entry.topic, entry.value)
    else:
        message, topics = entry.message, entry.topics
    line = _Line(
        version=FORMAT_VERSION if change else _CORRECTION_VERSION,
        id=message.id,
        withdraw=isinstance(entry, Withdrawal),
        topic_change=change,
        topics=topics,
        origin=entry.origin,
        by=entry.by,
        corrected_at=entry.at,
        date=message.date,
        sender=message.sender,
        from_name=message.sender_name,
        list_id=message.list_id,
        to=message.recipients,
        title=message.title,
        body=message.body,
    )
    return msgspec.json.encode(line) + b"\n"


def decode(fields: dict[str, Any]) -> Entry:
    """The text was read once already. Reading it again would strip what looks like markup."""
    version = fields[VERSION_KEY]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormat(f"is from a newer skim-router (format {version}); upgrade to use it")
    try:
        # Encoding refuses a lone surrogate, which no message may hold.
        it = msgspec.json.decode(msgspec.json.encode(fields), type=_Line)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "it is not valid text"
        raise BadCorrection(f"is not as the router wrote it: {cause}") from None
    if change := it.topic_change:
        if not change.name or not (change.value or change.action in ("retire", "restore")):
            raise BadCorrection("is not as the router wrote it: a topic needs a name")
        return TopicChange(
            change.action, change.name, change.value, it.by, it.origin, it.corrected_at
        )
    if it.withdraw:
        return Withdrawal(it.id, it.origin, it.corrected_at, it.by)
    message = Message(it.id, it.title, it.body, it.from_name, it.sender, it.list_id, it.to, it.date)
    return Correction(message, it.topics, it.origin, it.corrected_at, it.by)


def is_torn(tail: bytes) -> bool:
    """Whether what follows the last line end is a killed writer's, rather than a person's."""
    tail = tail.rstrip(b"\0")  # a power cut can leave zeros where the data was to go
    if not OPENING.startswith(tail[: len(OPENING)]):
        return False
    try:
        msgspec.json.decode(tail)
    except ValueError:
        return True
    return False


_START_BYTES = 1 << 16


class CorrectionLog:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def append(self, entries: Sequence[Entry]) -> None:
        """On disk when this returns. A `RouterError` means that the file is at fault."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        written = b"".join(encode(replace(entry, at=now)) for entry in entries)
        with self._naming_faults("write"):
            make_folder(self.path.parent)
            with self.path.open("a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._refuse_other_encodings(file)
                _end_last_line(file)
                append_lines(self.path, written)

    def read_bytes(self) -> bytes:
        """A file that does not exist holds no corrections yet."""
        with self._naming_faults("read"), suppress(FileNotFoundError), self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read()
        return b""

    def _refuse_other_encodings(self, file: BinaryIO) -> None:
        """Our lines would be unreadable among UTF-16, or after lines that end in a bare CR."""
        first_line = os.pread(file.fileno(), _START_BYTES, 0).partition(b"\n")[0]
        if b"\0" in first_line.rstrip(b"\0") or b"\r" in first_line.rstrip(b"\r"):
            raise RouterError(
                f"cannot add to the corrections {self.path}: save it as UTF-8, with line feeds"
            )

    @contextmanager
    def _naming_faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror
            raise RouterError(f"cannot {action} the corrections {self.path}: {cause}") from error


def _end_last_line(file: BinaryIO) -> None:
    """An editor may leave the last line open, and `append_lines` would cut it off as torn."""
    size = file.seek(0, os.SEEK_END)
    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
        file.seek(0)
        if not is_torn(file.read().rpartition(b"\n")[2]):
            file.write(b"\n")
