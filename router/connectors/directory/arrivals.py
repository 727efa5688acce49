"""The messages that a directory's files hold and that have not been routed, oldest file first."""

import time
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import structlog

from router.connectors.directory.finished import UnfinishedError, finished_messages
from router.connectors.directory.progress import Mark, Progress, unrouted
from router.connectors.directory.scanner import Scanner, Stamp
from router.errors import RouterError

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
        """A file that cannot be read to its end goes back to wait, unless it has gone."""
        path, stamp, _ = candidate
        overdue = self._quiet_for(candidate) >= _OPEN_FILE_PATIENCE
        messages = partial(finished_messages, self._root / path, stamp, even_if_open=overdue)
        try:
            for message, reached in unrouted(messages, stamp, mark):
                yield Arrival(path, stamp.modified_ns, message, reached)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            pass
        except UnfinishedError:
            self._wait_again(candidate)
        except (OSError, RouterError, MemoryError) as error:
            if path not in self.unreadable:
                cause = getattr(error, "strerror", None) or type(error).__name__
                log.error("cannot read a file", file=path, cause=cause)
            self.unreadable.add(path)
            self._wait_again(candidate)
            return
        self.unreadable.discard(path)

    def _wait_again(self, candidate: _Candidate) -> None:
        with suppress(OSError):  # the next attempt meets the same error, and deals with it
            if (stamp := Stamp.of((self._root / candidate.path).stat())) != candidate.stamp:
                candidate = _Candidate(candidate.path, stamp, time.monotonic())
        self._waiting[candidate.path] = candidate

    def _quiet_for(self, candidate: _Candidate) -> float:
        """By the file's clock or ours, since a file server's may run ahead."""
        by_stamp = time.time() - candidate.stamp.changed_ns / 1e9
        return max(by_stamp, time.monotonic() - candidate.since)
