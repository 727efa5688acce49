"""A watched directory. Its files are only ever read."""

import asyncio
import fcntl
import hashlib
import os
import re
import signal
import sys
import time
import zlib
from collections import ChainMap, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, cast

import structlog

from router.connectors.base import BATCH_BYTES, Batch, Health, RecordingSource
from router.connectors.directory.connector import Settings
from router.connectors.directory.layout import Access, FileEnvelope
from router.errors import RouterError, TransientError
from router.model.history import own_files
from router.pipeline.envelope import Envelope
from router.pipeline.read.containers.mailboxes import mail_in
from router.pipeline.read.split import Comment, messages_in, raw_messages
from router.storage.state import Records, State

log = structlog.get_logger()

_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".lock", "~")
_CLOCK_TICK = 2.0  # the coarsest that file systems have: a change within it may leave no trace
_SWEEP_SECONDS = 2.0
_SWEEP_SHARE = 0.01  # of one core

_STARTED = ""  # a key that no file has, which records that the first start is over
_MAILDIR_PLACE = re.compile(r"(^|/)(?:new|cur)/(\d+\.[^/:]+)(?::2,[^/]*)?\Z")

STREAMED_BYTES = 16 << 20  # a larger file is not held in memory
_OPEN_FILE_PATIENCE = 60.0  # some writers never close their file
_FORGET_SECONDS = 3600.0
SETTLE_SECONDS = 2.0  # a file is read when it has not changed for so long
_SCAN_SECONDS = 0.25
_SCAN_SHARE = 0.05  # of one core


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # unlike the other time, no program can set this one back

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(slots=True)
class _Listing:
    stamp: Stamp
    first_seen: float  # with this stamp
    trusted: bool = False
    files: dict[str, tuple[int, Stamp]] = field(default_factory=dict)  # with the inode
    folders: list[str] = field(default_factory=list)


class Scanner:
    """A scan lists only the folders that changed. Now and then a sweep looks at every file,
    because writing to a file does not change its folder."""

    def __init__(self, root: Path, ignored: set[Path]) -> None:
        self._root = os.fspath(root)
        self._ignored = {os.path.relpath(path, root) for path in ignored}
        self._listings: dict[str, _Listing] = {}
        self._next_sweep = 0.0
        self.unlistable: set[str] = set()

    def changes(self) -> dict[str, Stamp]:
        """By path from the root. Raises OSError if the root itself cannot be listed."""
        sweep, spent = time.monotonic() >= self._next_sweep, time.thread_time()
        changed: dict[str, Stamp] = {}
        listings, unlistable, waiting = {}, set(), [""]
        while waiting:
            folder = waiting.pop()
            try:
                listings[folder] = self._listing(folder, sweep, changed)
                waiting += listings[folder].folders
            except OSError as error:
                if not folder:
                    raise
                if isinstance(error, FileNotFoundError | NotADirectoryError):
                    continue
                if folder not in self.unlistable:
                    log.error("cannot list a folder", folder=folder, cause=error.strerror)
                unlistable.add(folder)
        self._listings, self.unlistable = listings, unlistable
        if sweep:
            rest = max(_SWEEP_SECONDS, (time.thread_time() - spent) / _SWEEP_SHARE)
            self._next_sweep = time.monotonic() + rest
        return changed

    def paths(self) -> list[str]:
        return [path for listing in self._listings.values() for path in listing.files]

    def _listing(self, folder: str, sweep: bool, changed: dict[str, Stamp]) -> _Listing:
        location, now = f"{self._root}/{folder}", time.monotonic()
        stamp = Stamp.of(os.stat(location))  # noqa: PTH116 - a Path costs more than the call
        old = self._listings.get(folder) or _Listing(stamp, now)
        if old.trusted and old.stamp == stamp and not sweep:
            return old
        new = _Listing(stamp, old.first_seen if old.stamp == stamp else now)
        new.trusted = now - new.first_seen > _CLOCK_TICK
        for entry in _entries(location):
            path = folder + entry.name
            known = old.files.get(path)
            if path in self._ignored:
                continue
            if known and not sweep and known[0] == entry.inode():
                new.files[path] = known
            elif entry.is_dir(follow_symlinks=False):
                new.folders.append(f"{path}/")
            elif current := _stamp_of_file(entry):
                new.files[path] = entry.inode(), current
                if not known or known[1] != current:
                    changed[path] = current
        return new


def _entries(location: str) -> list[os.DirEntry[str]]:
    with os.scandir(location) as listing:
        shown = (it for it in listing if not it.name.startswith("."))
        entries = {it.name: it for it in shown if not it.name.lower().endswith(_UNFINISHED)}
    if all(name in entries and entries[name].is_dir() for name in ("cur", "new", "tmp")):
        # A Maildir: tmp holds deliveries in progress, and the loose files are the server's own.
        return [entry for name, entry in entries.items() if name != "tmp" and entry.is_dir()]
    return list(entries.values())


def _stamp_of_file(entry: os.DirEntry[str]) -> Stamp | None:
    try:
        return Stamp.of(entry.stat()) if entry.is_file() else None
    except PermissionError:
        return Stamp(0, 0, 0)  # reading it will fail too, and say why
    except OSError:  # it has gone, or is a loop of links
        return None


class Mark(NamedTuple):
    """How many of a file's messages are routed, counted from its start."""

    messages: int
    digest: bytes  # of those messages
    stamp: Stamp | None  # of the file, once they are all that it holds


class Progress:
    def __init__(self, state: State, root: Path, group: str) -> None:
        self._marks = Records(state, f"directory {group} {root.resolve()}", Mark)
        self._missed: set[str] = set()

    @property
    def is_first_start(self) -> bool:
        return _STARTED not in self._marks

    def begin(self, passed_over: Mapping[str, Mark]) -> None:
        self.record({**passed_over, _STARTED: Mark(0, b"", None)})

    def mark(self, path: str) -> Mark | None:
        return self._marks.get(_key(path))

    def record(self, marks: Mapping[str, Mark]) -> None:
        self._marks.put({_key(path): mark for path, mark in marks.items()})

    def forget_all_but(self, paths: Iterable[str]) -> None:
        """A file must be missing twice running: one that is being moved can escape a scan."""
        missing = self._marks.sizes().keys() - {_STARTED, *map(_key, paths)}
        self._marks.delete(missing & self._missed)
        self._missed = missing


def unrouted(
    messages: Callable[[], Iterable[bytes]], stamp: Stamp, mark: Mark | None
) -> Iterator[tuple[bytes | None, Mark]]:
    """Each message past the mark, with the mark it leads to; then None, with the final mark.

    A file that still begins with the marked messages has only grown. Any other is read afresh.
    Comment lines are not routed, but they count, because stored marks have counted them.
    """
    digest, count = hashlib.blake2b(digest_size=16), 0
    routed = mark.messages if mark else 0
    for count, message in enumerate(messages(), 1):
        digest.update(_fingerprint(message))
        if count > routed:
            if not isinstance(message, Comment):
                yield message, Mark(count, digest.digest(), None)
        elif mark and count == routed and digest.digest() != mark.digest:
            break
    else:
        if count >= routed:
            yield None, Mark(count, digest.digest(), stamp)
            return
    yield from unrouted(messages, stamp, None)


def _fingerprint(message: bytes) -> bytes:
    """A lone mail keeps its mbox framing, and loses it once another is appended."""
    bare = mail_in(message) if message.startswith(b"From ") else message
    return hashlib.sha256(bare.rstrip(b"\r\n")).digest()


def _key(path: str) -> str:
    """A Maildir message is still the same when a reader moves it to cur or changes its flags."""
    return _MAILDIR_PLACE.sub(r"\1new/\2", path)


class StillWrittenError(Exception):
    """The file no longer has the expected stamp, or a program has it open for writing."""


def finished_messages(path: Path, expected: Stamp, *, even_if_open: bool) -> Iterator[bytes]:
    # Without O_NONBLOCK, a pipe put in the file's place would hold the daemon for ever.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:

        def check() -> None:
            if Stamp.of(os.fstat(file.fileno())) != expected:
                raise StillWrittenError

        check()
        if not even_if_open and _has_writer(file.fileno()):
            raise StillWrittenError
        if expected.size > STREAMED_BYTES:
            for message in raw_messages(path, comments=True):
                check()
                yield message
            check()
            return
        data = file.readall()
        check()
    try:
        yield from messages_in(data, path.name, comments=True)
    except Exception as error:  # whatever is wrong with the file, the sink keeps it whole
        cause = str(error) if isinstance(error, RouterError) else type(error).__name__
        log.warning("cannot split a file into messages", file=path.name, cause=cause)
        yield data


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing."""
    if sys.platform == "linux":
        try:
            # Should a writer come during the lease, the default signal would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return not _leases_always_refused(descriptor)
        except OSError:  # another user's file, or a file system without leases
            pass
    return False


def _leases_always_refused(descriptor: int) -> bool:
    """NFS and SMB give the same refusal for any file that the server has not delegated."""
    device = os.fstat(descriptor).st_dev
    try:
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return False
    return any(
        mount.split()[2] == f"{os.major(device)}:{os.minor(device)}"
        and mount.partition(" - ")[2].startswith(("nfs", "cifs", "smb"))
        for mount in mounts
    )


class Arrival(NamedTuple):
    path: str
    envelope: Envelope | None  # None ends the file
    mark: Mark


class _Candidate(NamedTuple):
    path: str
    stamp: Stamp
    since: float  # on the monotonic clock, it has had this stamp


class Arrivals:
    """The files that are new or changed: first `waiting`, then `due`, then read. It blocks."""

    def __init__(self, root: Path, settings: Settings, state: State, settle: float) -> None:
        self._root, self._settle = root, settle
        self._scanner = Scanner(root, _own_files(settings))
        self.progress = Progress(state, root, settings.kafka.group_id)
        self._changed: dict[str, Stamp] = {}
        self.waiting: dict[str, _Candidate] = {}  # still being written, or unreadable
        self.due: deque[_Candidate] = deque()
        self._reading: Iterator[Arrival] = iter(())
        self._next_forgetting = time.monotonic() + _FORGET_SECONDS
        self._unreadable: set[str] = set()

    @property
    def faulty(self) -> set[str]:
        return self._unreadable | self._scanner.unlistable

    def scan(self) -> None:
        self._changed |= self._scanner.changes()  # kept, in case the state file fails below
        now = time.monotonic()
        for path, stamp in self._changed.items():
            mark = self.progress.mark(path)
            if mark is None or mark.stamp != stamp:
                self.waiting[path] = _Candidate(path, stamp, now)
        self._changed = {}
        if now >= self._next_forgetting and not self._scanner.unlistable:
            self._next_forgetting = now + _FORGET_SECONDS
            if paths := self._scanner.paths():  # an empty directory may be a missing mount
                self.progress.forget_all_but(paths)

    def admit_settled(self, unrecorded: Container[str]) -> None:
        """A file is read from its recorded mark, so it waits while a newer mark is on its way."""
        free = (it for it in self.waiting.values() if it.path not in unrecorded)
        settled = [it for it in free if self._quiet_for(it) >= self._settle]
        for candidate in sorted(settled, key=lambda c: (c.stamp.modified_ns, c.path)):
            self.due.append(self.waiting.pop(candidate.path))

    def take(self) -> Arrival | None:
        while (arrival := next(self._reading, None)) is None and self.due:
            candidate = self.due[0]
            self._reading = self._read(candidate, self.progress.mark(candidate.path))
            self.due.popleft()
        return arrival

    def older_than(self, start: datetime) -> dict[str, Mark]:
        """The final marks of the finished files that were last modified before then."""
        marks: dict[str, Mark] = {}
        for candidate in list(self.waiting.values()):
            if candidate.stamp.modified_ns < start.timestamp() * 1e9:
                del self.waiting[candidate.path]
                marks |= {arrival.path: arrival.mark for arrival in self._read(candidate, None)}
        return marks

    def _read(self, candidate: _Candidate, mark: Mark | None) -> Iterator[Arrival]:
        """A file that cannot be read to its end goes back to wait, unless it has gone."""
        path, stamp, _ = candidate
        overdue = self._quiet_for(candidate) >= _OPEN_FILE_PATIENCE
        messages = partial(finished_messages, self._root / path, stamp, even_if_open=overdue)
        try:
            access = Access.of(self._root / path)
            for message, reached in unrouted(messages, stamp, mark):
                item = None if message is None else _envelope(message, candidate, reached, access)
                yield Arrival(path, item, reached)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            pass
        except StillWrittenError:
            self._wait_again(candidate)
        except (OSError, RouterError, MemoryError) as error:
            if path not in self._unreadable:
                cause = getattr(error, "strerror", None) or type(error).__name__
                log.error("cannot read a file", file=path, cause=cause)
            self._unreadable.add(path)
            self._wait_again(candidate)
            return
        self._unreadable.discard(path)

    def _wait_again(self, candidate: _Candidate) -> None:
        with suppress(OSError):  # the next attempt meets the same error, and deals with it
            if (stamp := Stamp.of((self._root / candidate.path).stat())) != candidate.stamp:
                candidate = _Candidate(candidate.path, stamp, time.monotonic())
        self.waiting[candidate.path] = candidate

    def _quiet_for(self, candidate: _Candidate) -> float:
        """By the file's clock or ours, since a file server's may run ahead."""
        by_stamp = time.time() - candidate.stamp.changed_ns / 1e9
        return max(by_stamp, time.monotonic() - candidate.since)


class DirectorySource(RecordingSource):
    def __init__(
        self, settings: Settings, state: State, *, once: bool, settle: float = SETTLE_SECONDS
    ) -> None:
        super().__init__()
        assert settings.input.directory is not None
        self._root = settings.input.directory
        self._arrivals = Arrivals(self._root, settings, state, settle)
        start = settings.input.start
        self._start = datetime.now(UTC) if start == "latest" else start
        self._once, self._settle = once, settle
        self._give_up_at: float | None = None
        self._next_scan = self._last_look = 0.0
        self._reachable = True
        self._taken: list[Arrival] = []

    async def start(self) -> None:
        await asyncio.to_thread(self._begin)

    async def _next_batch(self, deadline: float) -> Batch | None:
        while not (batch := await asyncio.to_thread(self._read_batch)):
            if self._once and self._is_drained():
                return None
            if (left := deadline - time.monotonic()) <= 0:
                return Batch([])
            await asyncio.sleep(min(left, _SCAN_SECONDS))
        return batch

    async def _record(self, receipts: list[dict[str, Mark]]) -> None:
        await asyncio.to_thread(self._arrivals.progress.record, ChainMap(*reversed(receipts)))

    def health(self) -> Health:
        arrivals = self._arrivals
        lag = {"directory": len(arrivals.waiting) + len(arrivals.due) + self._unsettled_messages}
        if not self._reachable:
            return Health("disconnected", lag)
        return Health("blocked" if arrivals.faulty else "connected", lag)

    def _begin(self) -> None:
        self._scan()
        if (progress := self._arrivals.progress).is_first_start:
            start = self._start
            progress.begin(self._arrivals.older_than(start) if isinstance(start, datetime) else {})

    def _scan(self) -> None:
        spent = time.thread_time()
        try:
            self._arrivals.scan()
        except OSError as error:
            self._reachable = False
            raise TransientError(f"cannot list {self._root}: {error.strerror}") from error
        self._reachable = True
        rest = max(_SCAN_SECONDS, (time.thread_time() - spent) / _SCAN_SHARE)
        self._next_scan = time.monotonic() + min(rest, 5.0)

    def _read_batch(self) -> Batch | None:
        self._fill()
        if not self._taken:
            if not self._once and time.monotonic() >= self._next_scan:
                self._scan()
            self._last_look = time.monotonic()
            unrecorded = (cast(dict[str, Mark], batch.receipt) for batch in self._unsettled)
            self._arrivals.admit_settled(ChainMap(*unrecorded))
            self._fill()
        taken, self._taken = self._taken, []
        envelopes = [it.envelope for it in taken if it.envelope]
        return Batch(envelopes, {a.path: a.mark for a in taken}) if taken else None

    def _fill(self) -> None:
        size = count = 0
        while count < self.batch_limit and size < BATCH_BYTES:
            if (arrival := self._arrivals.take()) is None:
                break
            self._taken.append(arrival)
            size += len(arrival.envelope.value) if arrival.envelope else 0
            count += arrival.envelope is not None or arrival.mark.messages == 0

    def _is_drained(self) -> bool:
        """Files that were there at the start get the time to settle, and no more."""
        if self._give_up_at is None:
            self._give_up_at = time.monotonic() + self._settle + 2 * _SCAN_SECONDS + 1
        waiting, faulty = self._arrivals.waiting, self._arrivals.faulty
        if not (waiting or faulty):
            return True
        if self._unsettled or self._last_look < self._give_up_at:
            return False
        if faulty:
            first = self._root / min(faulty)
            raise RouterError(f"routed all but {len(faulty)} that cannot be read, such as {first}")
        log.warning("left files that are still being written", files=len(waiting))
        return True


def _envelope(message: bytes, file: _Candidate, mark: Mark, access: Access) -> Envelope:
    name = file.path.encode(errors="backslashreplace").decode()
    source = name if mark.messages == 1 else f"{name}#{mark.messages}"
    # Files spread over a Kafka topic's partitions, and each keeps its own order.
    lane = zlib.crc32(name.encode())
    modified_ms = max(0, file.stamp.modified_ns // 1_000_000)
    return FileEnvelope(message, source, modified_ms, partition=lane, access=access)


def _own_files(settings: Settings) -> set[Path]:
    """What the router keeps in the directory is not mail."""
    files = set(own_files(settings.model)) if settings.model else set()
    if state := settings.state:
        files |= {Path(f"{state}{suffix}") for suffix in ("", "-wal", "-journal", "-crash")}
    return files
