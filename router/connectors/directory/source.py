"""A watched directory. Its files are only ever read."""

import asyncio
import time
import zlib
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import cast

import structlog

from router.connectors.base import Batch, Health
from router.connectors.directory.arrivals import Arrival, Arrivals
from router.connectors.directory.progress import Mark, Progress
from router.connectors.directory.scanner import Scanner
from router.connectors.directory.settings import Settings
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope
from router.storage.state import State

log = structlog.get_logger()

SETTLE_SECONDS = 2.0  # a file is read when it has not changed for so long
_BATCH_MESSAGES, _BATCH_BYTES = 1000, 8 << 20
_SCAN_SECONDS = 0.25
_SCAN_SHARE = 0.05  # of one core


class DirectorySource:
    def __init__(
        self, settings: Settings, state: State, *, once: bool, settle: float = SETTLE_SECONDS
    ) -> None:
        assert settings.input.directory is not None
        self._root = settings.input.directory
        self._scanner = Scanner(self._root, _own_files(settings))
        self._progress = Progress(state, self._root, settings.kafka.group_id)
        self._arrivals = Arrivals(self._root, self._scanner, self._progress, settle)
        start = settings.input.start
        self._start_ns = time.time_ns() if start == "latest" else None
        if isinstance(start, datetime):
            self._start_ns = int(start.timestamp() * 1e9)
        self._once, self._settle = once, settle
        self._give_up_at: float | None = None
        self._next_scan = self._last_look = 0.0
        self._reachable = True
        self._taken: list[Arrival] = []
        self._unsettled: deque[Batch] = deque()
        self._unrecorded: dict[str, Mark] = {}
        self._handed_out = 0  # of the unsettled batches

    async def start(self) -> None:
        await asyncio.to_thread(self._begin)

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        deadline = time.monotonic() + timeout
        while self._handed_out == len(self._unsettled):
            if batch := await asyncio.to_thread(self._next_batch):
                self._unsettled.append(batch)
            elif self._once and self._is_drained():
                return None
            elif (left := deadline - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _SCAN_SECONDS))
            else:
                return Batch([])
        self._handed_out += 1
        return self._unsettled[self._handed_out - 1]

    async def acknowledge(self, batch: Batch) -> None:
        if batch.receipt is not None:
            self._unrecorded |= _marks(self._unsettled.popleft())
            self._handed_out -= 1
            # Failing here would publish the batch again at every retry. The next fetch fails.
            with suppress(TransientError):
                await asyncio.to_thread(self._record)

    async def release(self, batch: Batch) -> None:
        self._handed_out = 0

    def health(self) -> Health:
        unsettled = sum(len(batch.envelopes) for batch in self._unsettled)
        lag = {"directory": self._arrivals.backlog + unsettled}
        if not self._reachable:
            return Health("disconnected", lag)
        blocked = self._arrivals.unreadable or self._scanner.unlistable
        return Health("blocked" if blocked else "connected", lag)

    async def close(self) -> None:
        """Nothing stays open between batches."""

    def _begin(self) -> None:
        self._scan()
        if self._progress.is_first_start:
            old = {} if self._start_ns is None else self._arrivals.older_than(self._start_ns)
            self._progress.begin(old)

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

    def _record(self) -> None:
        if self._unrecorded:
            self._progress.record(self._unrecorded)
            self._unrecorded = {}

    def _next_batch(self) -> Batch | None:
        self._record()
        self._fill()
        if not self._taken:
            if not self._once and time.monotonic() >= self._next_scan:
                self._scan()
            self._last_look = time.monotonic()
            self._arrivals.admit_settled({p for batch in self._unsettled for p in _marks(batch)})
            self._fill()
        taken, self._taken = self._taken, []
        envelopes = [_envelope(a, a.message) for a in taken if a.message is not None]
        return Batch(envelopes, {a.path: a.mark for a in taken}) if taken else None

    def _fill(self) -> None:
        size = count = 0
        while count < _BATCH_MESSAGES and size < _BATCH_BYTES:
            if (arrival := self._arrivals.take()) is None:
                break
            self._taken.append(arrival)
            size += len(arrival.message or b"")
            count += arrival.message is not None or arrival.mark.messages == 0

    def _is_drained(self) -> bool:
        """Files that were there at the start get the time to settle, and no more."""
        if self._give_up_at is None:
            self._give_up_at = time.monotonic() + self._settle + 2 * _SCAN_SECONDS + 1
        waiting = self._arrivals.waiting
        if not (waiting or self._scanner.unlistable):
            return True
        if self._unsettled or self._last_look < self._give_up_at:
            return False
        if unreadable := sorted(self._arrivals.unreadable | self._scanner.unlistable):
            raise RouterError(
                f"routed all but {len(unreadable)} that cannot be read, such as"
                f" {self._root / unreadable[0]}"
            )
        log.warning("left files that are still being written", files=len(waiting))
        return True


def _marks(batch: Batch) -> dict[str, Mark]:
    return cast(dict[str, Mark], batch.receipt)


def _envelope(arrival: Arrival, message: bytes) -> Envelope:
    number = arrival.mark.messages
    name = arrival.path.encode(errors="backslashreplace").decode()
    source = name if number == 1 else f"{name}#{number}"
    # Files spread over a Kafka topic's partitions, and each keeps its own order.
    lane = zlib.crc32(name.encode())
    return Envelope(message, source, max(0, arrival.modified_ns // 1_000_000), partition=lane)


def _own_files(settings: Settings) -> set[Path]:
    """What the router keeps in the directory is not mail."""
    files = {settings.model} if settings.model else set()
    if state := settings.state:
        files |= {Path(f"{state}{suffix}") for suffix in ("", "-wal", "-journal", "-crash")}
    return files
