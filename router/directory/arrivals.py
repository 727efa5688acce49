"""The messages that a directory's files hold and that have not been routed, oldest file first."""

import time
from collections import deque
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import structlog

from router.datasets.inputs import messages_in
from router.directory.finished import read_finished
from router.directory.progress import Mark, Progress, unrouted
from router.directory.scanner import Scanner, Stamp

log = structlog.get_logger()

_OPEN_FILE_PATIENCE = 60.0  # some writers never close their file
_FORGET_SECONDS = 3600.0


class Arrival(NamedTuple):
    path: str
    modified_ns: int
    message: bytes | None  # None ends the file
    mark: Mark


class _Candidate(NamedTuple):
    path: str
    stamp: Stamp
    since: float  # on the monotonic clock, it has had this stamp


class Arrivals:
    def __init__(self, root: Path, scanner: Scanner, progress: Progress, settle: float) -> None:
        self._root = root
        self._scanner = scanner
        self._progress = progress
        self._settle = settle
        self._changed: dict[str, Stamp] = {}
        self._waiting: dict[str, _Candidate] = {}
        self._due: deque[_Candidate] = deque()
        self._reading: Iterator[Arrival] = iter(())
        self._next_forgetting = time.monotonic() + _FORGET_SECONDS
        self.unreadable: set[str] = set()

    @property
    def backlog(self) -> int:
        return len(self._due) + len(self._waiting)

    @property
    def waiting(self) -> list[str]:
        """Files that are still being written, or cannot be read."""
        return list(self._waiting)

    def scan(self) -> None:
        self._changed |= self._scanner.changes()  # kept, in case the state file fails below
        now = time.monotonic()
        for path, stamp in self._changed.items():
            mark = self._progress.mark(path)
            if mark is None or mark.stamp != stamp:
                self._waiting[path] = _Candidate(path, stamp, now)
        self._changed = {}
        if now >= self._next_forgetting and not self._scanner.unlistable:
            self._next_forgetting = now + _FORGET_SECONDS
            if paths := self._scanner.paths():  # an empty directory may be a missing mount
                self._progress.forget_all_but(paths)

    def admit_settled(self, unrecorded: Container[str]) -> None:
        """A file is read from its recorded mark, so it waits while a newer mark is on its way."""
        settled = [
            candidate
            for path, candidate in self._waiting.items()
            if path not in unrecorded and self._quiet_for(candidate) >= self._settle
        ]
        for candidate in sorted(settled, key=lambda c: (c.stamp.modified_ns, c.path)):
            self._due.append(self._waiting.pop(candidate.path))

    def take(self) -> Arrival | None:
        while (arrival := next(self._reading, None)) is None and self._due:
            candidate = self._due[0]
            self._reading = self._read(candidate, self._progress.mark(candidate.path))
            self._due.popleft()
        return arrival

    def older_than(self, time_ns: int) -> dict[str, Mark]:
        """The final marks of the finished files that were last modified before then."""
        marks: dict[str, Mark] = {}
        for candidate in list(self._waiting.values()):
            if candidate.stamp.modified_ns < time_ns:
                del self._waiting[candidate.path]
                marks |= {arrival.path: arrival.mark for arrival in self._read(candidate, None)}
        return marks

    def _read(self, candidate: _Candidate, mark: Mark | None) -> Iterator[Arrival]:
        data = self._contents(candidate)
        if data is not None:
            path, stamp, _ = candidate
            for message, reached in unrouted(lambda: _messages(data, path), stamp, mark):
                yield Arrival(path, stamp.modified_ns, message, reached)

    def _contents(self, candidate: _Candidate) -> bytes | None:
        """None puts the file back to wait, unless it has gone."""
        path, stamp, _ = candidate
        file, patient = self._root / path, self._quiet_for(candidate) < _OPEN_FILE_PATIENCE
        try:
            data = read_finished(file, stamp, even_if_open=not patient)
            if data is None and (current := Stamp.of(file.stat())) != stamp:
                candidate = _Candidate(path, current, time.monotonic())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            self.unreadable.discard(path)
            return None
        except OSError as error:
            if path not in self.unreadable:
                log.error("cannot read a file", file=path, cause=error.strerror)
            self.unreadable.add(path)
            data = None
        else:
            self.unreadable.discard(path)
        if data is None:
            self._waiting.setdefault(path, candidate)
        return data

    def _quiet_for(self, candidate: _Candidate) -> float:
        """By the file's clock or ours, since a file server's may run ahead."""
        by_stamp = time.time() - candidate.stamp.changed_ns / 1e9
        return max(by_stamp, time.monotonic() - candidate.since)


def _messages(data: bytes, path: str) -> Iterator[bytes]:
    try:
        yield from messages_in(data, path)
    except Exception as error:  # whatever is wrong with the file, the sink keeps it whole
        log.warning("cannot split a file into messages", file=path, cause=type(error).__name__)
        yield data
