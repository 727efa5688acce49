"""Follows the corrections file, for threads and for metrics. It keeps no message text."""

import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from router.labels import clean
from router.pipeline.recent.corrected import Corrected, title_digest

_ORIGINS = "command", "kafka", "imap", "web"
_CHECKED_BYTES = 256


class _TopicChange(msgspec.Struct):
    name: str


class _Line(msgspec.Struct):
    id: str | int = ""
    topics: tuple[str, ...] | str | None = None
    withdraw: bool = False
    origin: str = ""
    title: str = ""
    topic_change: _TopicChange | None = None


_decode = msgspec.json.Decoder(_Line).decode


class CorrectionsFollower:
    """Passes over a line that it cannot use, since the learner reports those."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version: tuple[int, ...] = ()
        self._start_over()

    @property
    def standing(self) -> list[Corrected]:
        """The latest of each message, oldest first."""
        return [it for _, it in sorted(it for own in self._by_id.values() for it in own.values())]

    def waiting(self, topics: Collection[str]) -> int:
        """How many name a topic that is not among these, and that nobody has dealt with."""
        known = {it.casefold() for it in (*topics, *self._changed_topics)}
        return sum(any(name.casefold() not in known for name in it.topics) for it in self.standing)

    def refresh(self) -> bool:
        """Whether the file has changed. One that is missing or unreadable has not."""
        with suppress(OSError):
            status = self.path.stat()
            if (version := (status.st_ino, status.st_size, status.st_mtime_ns)) != self._version:
                with self.path.open("rb") as file:
                    self._read_on(file, version)
                self._version = version
                return True
        return False

    def _start_over(self) -> None:
        self._by_id: dict[str, dict[int, tuple[int, Corrected]]] = {}  # then by title
        self._changed_topics: set[str] = set()
        self.by_origin = Counter(dict.fromkeys((*_ORIGINS, "other"), 0))
        self._position, self._last_bytes = 0, b""

    def _read_on(self, file: BinaryIO, version: tuple[int, ...]) -> None:
        """The router only adds lines, but a person may edit the file."""
        last = self._last_bytes
        has_grown = version[:1] == self._version[:1] and version[1] > self._version[1]
        if not has_grown or os.pread(file.fileno(), len(last), self._position - len(last)) != last:
            self._start_over()
        file.seek(self._position)
        for line in file:
            try:
                self._note(_decode(line.removeprefix(b"\xef\xbb\xbf")))
            except (ValueError, RecursionError, msgspec.DecodeError):
                if not line.endswith(b"\n"):
                    break  # it is still being written
            self._position, self._last_bytes = self._position + len(line), line[-_CHECKED_BYTES:]

    def _note(self, line: _Line) -> None:
        name = str(line.id)
        if line.topic_change:
            self._changed_topics.add(line.topic_change.name)
        elif line.withdraw:
            self._by_id.pop(name, None)
        elif line.topics is not None:
            topics = [line.topics] if isinstance(line.topics, str) else line.topics
            corrected = Corrected(name, tuple(map(clean, topics)), title_digest(line.title))
            self._by_id.setdefault(name, {})[corrected.title_digest] = self._position, corrected
            self.by_origin[line.origin if line.origin in _ORIGINS else "other"] += 1
