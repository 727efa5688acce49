"""The last so many messages. It does no I/O: a store keeps the segments that it hands out."""

import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Protocol
from zlib import crc32

import msgspec
import numpy as np

from router.config.settings import Settings
from router.decision import Assignment
from router.errors import RouterError
from router.kernels.arrays import Hashes
from router.message import Message
from router.pipeline.recent.copies import WIDTH, CopyIndex

VERSION = 1
_SEGMENT_BYTES = 400_000  # well under a broker's usual limit for a record
_SEGMENT_ENTRIES = _SEGMENT_BYTES // (16 * WIDTH)
_HOUR_MS = 3_600_000


class Remembered(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """One remembered message. The order of the fields is part of the stored format."""

    id: str
    digest: int  # of its bytes, to know it when it comes again
    topics: Sequence[Assignment] = ()  # of its thread, if threads are followed
    tenant: str = ""
    title_digest: int = 0  # with tenants, to tell whose message a correction is about
    thread: str = ""  # empty if nothing tied it to other messages when it came
    leader: str = ""  # the id of the message that was first given the topics, if not this one
    message_id: str = ""  # if that is not its id
    repeat_of: str = ""

    @property
    def prefix(self) -> str:
        """For its names, which keeps each tenant's apart."""
        return self.tenant and self.tenant + "\n"

    @property
    def thread_name(self) -> str:
        """A mail thread is named after its first mail."""
        return self.thread or self.message_id or self.id


class Corrected(Protocol):
    """What threads need to know of a correction."""

    @property
    def message(self) -> Message: ...
    @property
    def topics(self) -> tuple[str, ...]: ...


def title_digest(title: str) -> int:
    return crc32(" ".join(title.split()).encode())


class _Versioned(msgspec.Struct):
    version: int


class _Segment(_Versioned):
    entries: list[Remembered]
    sketches: bytes  # a row for each entry, little-endian; empty unless repeats are looked for


class Memory:
    """A ring of entries. Only one thread at a time may use it."""

    def __init__(self, settings: Settings) -> None:
        self.capacity = settings.memory.messages
        self._follows_threads = settings.threads.follow
        self._entries: list[Remembered | None] = [None] * self.capacity
        self._added = 0
        self.by_digest: dict[int, Remembered] = {}
        self.by_id: dict[str, Remembered] = {}  # these three by names with their prefixes
        self.by_thread: dict[str, Remembered] = {}  # the latest of each
        self.arrivals: dict[str, int] = {}  # in what order the names in `by_id` first came
        self._arrival = count()
        self.corrected: dict[str, Corrected] = {}  # the latest correction in each thread
        self._prefixes: set[str] = set()
        self._copies: CopyIndex | None = None
        if settings.repeats.action:
            within_ms = round(settings.repeats.within_hours * _HOUR_MS)
            self._copies = CopyIndex(self.capacity, within_ms)
        self._segments: deque[tuple[int, str]] = deque()  # each name, after where it ends
        self._names: set[str] = set()
        self._new_names = map(
            f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}-{{:012}}".format, count()
        )
        # What the store has yet to do, by segment's name: write these bytes, or with None delete.
        self.unsaved: dict[str, bytes | None] = {}

    def link(self, entry: Remembered) -> None:
        """Lets replies find it at once. It must then be remembered, or it would stay for ever."""
        if prefix := entry.prefix:
            self._prefixes.add(prefix)
        self.by_id[prefix + entry.id] = entry
        self.arrivals.setdefault(prefix + entry.id, next(self._arrival))
        if entry.message_id:
            self.by_id[prefix + entry.message_id] = entry
        if entry.thread:
            self.by_thread[prefix + entry.thread] = entry

    def use_corrections(self, standing: Iterable[Corrected]) -> None:
        """Oldest first. They replace those given before."""
        self.corrected = {}
        for it in standing:
            if not self._prefixes:  # a reply can name a message that is not remembered
                self.corrected[it.message.id] = it
            for prefix in ("", *self._prefixes):
                entry = self.by_id.get(prefix + it.message.id)
                if entry and (not prefix or entry.title_digest == title_digest(it.message.title)):
                    self.corrected[prefix + entry.thread_name] = it

    def remember(self, entries: list[Remembered], sketches: Hashes | None) -> list[int]:
        """Sets `repeat_of` in those that are near-copies, and returns their indices."""
        repeats = []
        for start, end, row in self._runs(len(entries)):
            self._put(row, entries[start:end])
            if self._copies is None or sketches is None:
                continue
            found = self._copies.add(row, sketches[start:end], search=True)
            sketches[start:end] = self._copies.sketches[row : row + end - start]
            for index in np.flatnonzero(found >= 0).tolist():
                own, earlier = entries[start + index], self._entries[found[index]]
                if earlier and not own.repeat_of:
                    own.repeat_of = earlier.repeat_of or earlier.id
                    repeats.append(start + index)
        return repeats

    def seal(self, entries: list[Remembered], sketches: Hashes | None) -> None:
        """Makes segments for the store of what was last remembered."""
        rows = np.empty((0, WIDTH), np.uint64) if sketches is None else sketches
        for at in range(max(len(entries) - self.capacity, 0), len(entries), _SEGMENT_ENTRIES):
            own = slice(at, at + _SEGMENT_ENTRIES)
            for data in _encoded(entries[own], rows[own]):
                self.unsaved[name := next(self._new_names)] = data
                self._note_segment(name)

    def restore(self, name: str, data: bytes | None) -> bool:
        """Takes in a stored segment, or None for one that is deleted. False if it is damaged."""
        if data is None:
            self.unsaved.pop(name, None)
        elif name not in self._names:
            if (decoded := _decoded(data)) is None:
                return False
            entries, sketches = decoded
            for entry in entries if self._follows_threads else ():
                self.link(entry)
            for start, end, row in self._runs(len(entries)):
                self._put(row, entries[start:end])
                if self._copies:
                    self._copies.add(row, sketches[start:end], search=False)
            self._note_segment(name)
        return True

    def _runs(self, entries: int) -> Iterator[tuple[int, int, int]]:
        """Stretches of a list, each with its first row. One never wraps round or fills the ring."""
        start = 0
        while start < entries:
            row = self._added % self.capacity
            end = start + min(entries - start, self.capacity - row, self.capacity // 8)
            yield start, end, row
            self._added, start = self._added + end - start, end

    def _put(self, row: int, entries: list[Remembered]) -> None:
        rows = slice(row, row + len(entries))
        by_digest, leaving = self.by_digest, list(filter(None, self._entries[rows]))
        for old in leaving:
            if by_digest.get(old.digest) is old:
                del by_digest[old.digest]
        if self._follows_threads:
            self._unlink(leaving)
        by_digest.update(zip([it.digest for it in entries], entries, strict=True))
        self._entries[rows] = entries

    def _unlink(self, entries: list[Remembered]) -> None:
        by_id, by_thread = self.by_id, self.by_thread
        for old in entries:
            prefix = old.prefix
            if by_id.get(name := prefix + old.id) is old:
                del by_id[name]
            if name not in by_id:
                self.arrivals.pop(name, None)
            if old.message_id and by_id.get(name := prefix + old.message_id) is old:
                del by_id[name]
                self.arrivals.pop(name, None)
            if old.thread and by_thread.get(name := prefix + old.thread) is old:
                del by_thread[name]

    def _note_segment(self, name: str) -> None:
        self._segments.append((self._added, name))
        self._names.add(name)
        while self._segments[0][0] <= self._added - self.capacity:
            _, forgotten = self._segments.popleft()
            self._names.remove(forgotten)
            self.unsaved[forgotten] = None


def _encoded(entries: list[Remembered], sketches: Hashes) -> list[bytes]:
    """One segment, or more if that would be too large."""
    data = msgspec.msgpack.encode(_Segment(VERSION, entries, sketches.astype("<u8").tobytes()))
    if len(data) <= _SEGMENT_BYTES or not (half := len(entries) // 2):
        return [data]
    return _encoded(entries[:half], sketches[:half]) + _encoded(entries[half:], sketches[half:])


def _decoded(data: bytes) -> tuple[list[Remembered], Hashes] | None:
    try:
        if (version := msgspec.msgpack.decode(data, type=_Versioned).version) > VERSION:
            raise RouterError(
                f"the memory of recent messages has format {version}, and this release reads up to"
                f" {VERSION}: upgrade skim-router"
            )
        segment = msgspec.msgpack.decode(data, type=_Segment)
        shape = len(segment.entries), WIDTH
        if not segment.sketches:
            return segment.entries, np.zeros(shape, np.uint64)
        return segment.entries, np.frombuffer(segment.sketches, "<u8").reshape(shape)
    except (ValueError, msgspec.DecodeError):
        return None
