"""A folder on an IMAP server. It is opened read-only, so nothing in it ever changes."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from router.connectors.base import Batch, Health
from router.connectors.imap import metrics
from router.connectors.imap.arrivals import Arrivals, Taken
from router.connectors.imap.connection import Connection
from router.connectors.imap.settings import Settings
from router.errors import RouterError, TransientError
from router.pipeline.read.containers.mail_folders import from_modified_utf7
from router.storage.state import State

# News that comes just as an IDLE begins can lie unseen in imaplib's buffer. That is likely only
# while mail is flowing, so a look that finds some is soon followed by another.
_SECOND_LOOK_SECONDS = 1.0
_LOOKS_WHEN_ONCE = 1  # after the first, for what was put off or came meanwhile


class ImapSource:
    def __init__(self, settings: Settings, state: State, *, once: bool) -> None:
        assert settings.input.imap is not None
        self._settings, self._account = settings, settings.input.imap
        self._state, self._once = state, once
        self._connection = Connection(self._account)
        self._arrivals: Arrivals | None = None
        self._unsettled: deque[Taken] = deque()
        self._handed_out = 0  # of the unsettled batches
        self._unrecorded: deque[Taken] = deque()
        self._must_look = True
        self._next_look = 0.0
        self._looks_left = _LOOKS_WHEN_ONCE
        metrics.declare_source(settings.kafka.group_id)

    async def start(self) -> None:
        self._arrivals = await asyncio.to_thread(
            Arrivals, self._settings, self._account, self._connection, self._state
        )

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        assert self._arrivals is not None
        try:
            await asyncio.to_thread(self._fill, self._arrivals, time.monotonic() + timeout)
        except TransientError:
            self._must_look = True
            raise
        if self._has_batch:
            taken = self._unsettled[self._handed_out]
            self._handed_out += 1
            return Batch(taken.envelopes, taken)
        if not self._once:
            return Batch([])
        if (left := self._arrivals.cursor.put_off) and not self._unsettled:
            raise RouterError(
                f"routed all but {len(left)} that {self._connection.name} does not hand over,"
                f" such as UID {min(left)}; the next run asks again"
            )
        return None

    async def acknowledge(self, batch: Batch) -> None:
        if batch.receipt is not None and self._arrivals is not None:
            self._unrecorded.append(self._unsettled.popleft())
            self._handed_out -= 1
            # Failing here would publish the batch again at every retry. The next fetch fails.
            with suppress(TransientError):
                await asyncio.to_thread(self._record, self._arrivals)

    async def release(self, batch: Batch) -> None:
        """The batches are kept, since providers ration downloads, unless their UIDs have lapsed."""
        self._handed_out = 0
        self._must_look = True

    def health(self) -> Health:
        lag = {}
        if arrivals := self._arrivals:
            unsettled = sum(len(taken.envelopes) for taken in list(self._unsettled))
            waiting = max(len(arrivals.waiting), len(arrivals.cursor.put_off))
            lag[from_modified_utf7(arrivals.folder)] = waiting + unsettled
        return Health("disconnected" if self._connection.is_broken else "connected", lag)

    async def close(self) -> None:
        await asyncio.to_thread(self._connection.close)

    @property
    def _has_batch(self) -> bool:
        return self._handed_out < len(self._unsettled)

    def _fill(self, arrivals: Arrivals, deadline: float) -> None:
        self._record(arrivals)
        if self._must_look:
            self._look(arrivals)
        while not self._has_batch:
            now = time.monotonic()
            if arrivals.waiting:
                self._unsettled.append(arrivals.take())
            elif self._once:
                if not self._looks_left:
                    return
                self._looks_left -= 1
                self._look(arrivals, retry=True)
            elif now >= deadline:
                return
            elif now >= self._next_look or self._connection.wait_for_news(
                min(deadline, self._next_look) - now
            ):
                self._look(arrivals)

    def _look(self, arrivals: Arrivals, *, retry: bool = False) -> None:
        arrivals.look(retry=retry)
        self._must_look = False
        if not self._handed_out:
            validity = arrivals.cursor.validity
            self._unsettled = deque(t for t in self._unsettled if t.cursor.validity == validity)
        pause = self._account.poll_seconds
        self._next_look = time.monotonic() + (
            min(pause, _SECOND_LOOK_SECONDS) if arrivals.waiting else pause
        )

    def _record(self, arrivals: Arrivals) -> None:
        while self._unrecorded:
            arrivals.progress.record(self._unrecorded[0].cursor, self._unrecorded[0].uids)
            self._unrecorded.popleft()
