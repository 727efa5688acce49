"""A folder on an IMAP server. It is opened read-only, so nothing in it ever changes."""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import islice, takewhile
from typing import NamedTuple, cast

import msgspec
import structlog
from msgspec.structs import replace
from prometheus_client import Counter

from router.connectors.base import Batch, Health, RecordingSource
from router.connectors.imap.connection import Connection
from router.connectors.imap.folders import INBOX, Folders
from router.connectors.imap.journal import Daily, expired
from router.connectors.imap.mailbox import (
    CHUNK,
    MOVED_IN,
    SPAM,
    Location,
    Mailbox,
    Position,
    Summary,
    is_spam,
)
from router.connectors.imap.settings import ImapInput, Settings, is_dry_run, leaves_moved_in
from router.errors import RouterError, TransientError
from router.message import content_id
from router.pipeline.envelope import Envelope
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.storage.state import Records, State

log = structlog.get_logger()


_BATCH_BYTES = 8 << 20
_DELIVERY_SECONDS = 300  # that a server may take to deliver a mail, or its clock lag ours
_SAVING_SECONDS = 2  # between its two dates, for mail that was never moved
_RENUMBERINGS = Counter(
    "router_imap_renumberings", "Times that the input folder's UIDVALIDITY changed", ["group"]
)
_REPEATS = Counter("router_imap_repeats", "Mail passed over as routed before", ["group"])
_FAILED_FETCHES = Counter(
    "router_imap_failed_fetches", "Times that a mail was listed but not handed over", ["group"]
)

# News that comes just as an IDLE begins can lie unseen in imaplib's buffer. That is likely only
# while mail is flowing, so a look that finds some is soon followed by another.
_SECOND_LOOK_SECONDS = 1.0
_LOOKS_WHEN_ONCE = 1  # after the first, for what was put off or came meanwhile


class Cursor(msgspec.Struct, frozen=True):
    validity: int
    next_uid: int  # all mail below it is done with, except what is put off
    put_off: frozenset[int] = frozenset()  # listed, but the server did not hand it over
    # `input.start`: mail below this UID is passed over if it arrived before this time.
    old_below: int = 0
    start_seconds: float | None = None
    caught_up_at: float = 0.0  # when the folder last held nothing from `next_uid` on


class _Seen(msgspec.Struct, array_like=True):
    """When and where a routed mail was last met."""

    time: int
    validity: int
    uid: int


class Progress:
    def __init__(self, state: State, group: str, folder: str, *, read_only: bool) -> None:
        self._state, self._read_only = state, read_only
        self._key = f"{group}/{folder}"
        self._cursors = Records(state, "imap/cursors", Cursor, msgspec.json)
        self._routed = Records(state, f"imap/routed/{self._key}", _Seen, msgspec.json)  # by digest

    def cursor(self) -> Cursor | None:
        return self._cursors.get(self._key)

    def was_routed(self, digest: str) -> bool:
        """For mail that returns under a new UID: moved back, or renumbered."""
        return digest in self._routed

    def record(self, cursor: Cursor, uids: Mapping[str, int] | None = None) -> None:
        """`uids` are those of the mail that is done with, by its digest."""
        if not self._read_only:
            now = int(time.time())
            seen = {key: _Seen(now, cursor.validity, uid) for key, uid in (uids or {}).items()}
            with self._state.transaction():
                self._cursors.put({self._key: cursor})
                self._routed.put(seen)

    def prune(self, validity: int, present: Collection[int]) -> None:
        """Mail that is still in the folder is kept, or a renumbering would route it again."""
        if self._read_only:
            return
        routed = self._routed.all()
        self._routed.delete(
            key
            for key in expired({key: it.time for key, it in routed.items()})
            if not (routed[key].validity == validity and routed[key].uid in present)
        )


class Taken(NamedTuple):
    envelopes: list[Envelope]
    uids: dict[str, int]  # by digest, with those of the mail that was routed before
    cursor: Cursor  # once these, and all before them, are acknowledged


class Arrivals:
    """The mail in one folder that is still to be routed, a batch at a time. It blocks."""

    def __init__(
        self, settings: Settings, account: ImapInput, connection: Connection, state: State
    ) -> None:
        """Connects. The first time, it records where `input.start` lies."""
        self._connection, self._group = connection, settings.kafka.group_id
        self._retry_seconds = account.poll_seconds
        self.folder = Folders.listed_by(connection).existing(
            account.location.folder, connection.name
        )
        key = f"{connection.name}/{self.folder}"
        self.progress = Progress(state, self._group, key, read_only=is_dry_run(settings))
        # Mail that is moved into any other folder is put there to be filed.
        self._notes_moves = self.folder == INBOX and leaves_moved_in(settings)
        self._prune = Daily(self._forget_old_mail)
        self._mailbox = Mailbox(connection, self.folder)
        self.waiting: deque[int] = deque()
        self._batch_size = CHUNK
        self._due: set[int] = set()  # of the mail that is put off
        self._next_retry = 0.0
        if (cursor := self.progress.cursor()) is None:
            cursor = _first_cursor(self._mailbox.position, settings.input.start)
            self.progress.record(cursor)
        self.cursor = cursor

    def look(self, *, retry: bool = False) -> None:
        """Refill `waiting`. Mail that was put off is retried once a poll, or now with `retry`."""
        self.waiting, began = deque(), time.time()
        mailbox = self._mailbox = Mailbox(self._connection, self.folder)
        validity, next_uid = mailbox.position
        if validity != self.cursor.validity:
            log.warning("the folder was renumbered, and is read again", folder=self.folder)
            _RENUMBERINGS.labels(self._group).inc()
            self.cursor = Cursor(validity, 1, frozenset(), next_uid, self.cursor.start_seconds)
            self._due.clear()
        if retry or time.monotonic() >= self._next_retry:
            self._due = set(self.cursor.put_off)
            self._next_retry = time.monotonic() + self._retry_seconds
        again = mailbox.present(sorted(self._due))
        self.cursor = replace(self.cursor, put_off=self.cursor.put_off - self._due | set(again))
        self._due = set(again)
        # New mail first, or one that breaks the connection at every look would starve it.
        self.waiting = deque(mailbox.uids_from(self.cursor.next_uid) + again)
        # Only when all is recorded, so that what is in the folder is known by its present UID.
        if not self.waiting and self.progress.cursor() == self.cursor:
            self.cursor = replace(self.cursor, caught_up_at=began)
            self.progress.record(self.cursor)
            self._prune()

    def take(self, most: int) -> Taken:
        """The next of `waiting`. After a TransientError, `look` again."""
        new = takewhile(lambda uid: uid not in self._due, self.waiting)
        uids = list(islice(new, min(most, self._batch_size))) or [self.waiting[0]]
        try:
            summaries = self._mailbox.summaries(uids)
            uids = _within_budget(uids, summaries)
            old = {uid for uid in uids if uid in summaries and self._is_old(uid, summaries[uid])}
            wanted = sorted((summaries.keys() & uids) - old)
            mails = self._contents({uid: summaries[uid] for uid in wanted})
        except TransientError:
            # One damaged mail can fail a whole fetch. Starting small again finds it alone.
            self._batch_size = 1
            if len(uids) == 1:
                self._advance(uids, missing=set(uids))
            raise
        self._batch_size = min(2 * self._batch_size, CHUNK)
        digests = {uid: content_id(mail) for uid, mail in sorted(mails.items())}
        fresh = {uid: d for uid, d in digests.items() if not self.progress.was_routed(d)}
        _REPEATS.labels(self._group).inc(len(mails) - len(fresh))
        moved = set(self._moved_in(uids, summaries)) if self._notes_moves else set()
        self._advance(uids, missing=set(uids) - old - mails.keys())
        envelopes = [self._envelope(uid, mails[uid], summaries[uid], uid in moved) for uid in fresh]
        return Taken(envelopes, {digest: uid for uid, digest in digests.items()}, self.cursor)

    def _forget_old_mail(self) -> None:
        self.progress.prune(self.cursor.validity, set(self._mailbox.uids_from(1)))

    def _contents(self, wanted: dict[int, Summary]) -> dict[int, bytes]:
        truly_empty = {uid: b"" for uid, summary in wanted.items() if not summary.size}
        return truly_empty | self._mailbox.contents(list(wanted))

    def _is_old(self, uid: int, summary: Summary) -> bool:
        start = self.cursor.start_seconds
        return (
            start is not None
            and uid < self.cursor.old_below
            and summary.arrived.timestamp() < start
        )

    def _moved_in(self, uids: list[int], summaries: dict[int, Summary]) -> Iterator[int]:
        """The mail that the server had for some time before it reached this folder."""
        since, first = self.cursor.caught_up_at, self.cursor.next_uid
        is_watched = time.time() - since < 2 * self._retry_seconds
        returned = 0
        for index, uid in enumerate(it for it in uids if since and it >= first and it in summaries):
            arrived, saved = summaries[uid].arrived.timestamp(), summaries[uid].saved
            if arrived < since - _DELIVERY_SECONDS:
                yield uid
            elif saved and saved.timestamp() > arrived + _SAVING_SECONDS:
                # In a Maildir, reading a mail can renew that date, so it needs a second sign.
                # One is a UID that came and went, as when mail was filed after a backup.
                has_gap = uid - first - index > returned
                if is_watched or arrived < since or has_gap:
                    returned += 1
                    yield uid

    def _advance(self, uids: list[int], missing: set[int]) -> None:
        if missing:
            log.warning(
                "mail was not handed over; it will be asked for again", uids=sorted(missing)
            )
            _FAILED_FETCHES.labels(self._group).inc(len(missing))
        for _ in uids:
            self.waiting.popleft()
        self._due = self._due.difference(uids) | (missing - self.cursor.put_off)  # one quick retry
        self.cursor = replace(
            self.cursor,
            next_uid=max(self.cursor.next_uid, uids[-1] + 1),
            put_off=self.cursor.put_off.difference(uids) | missing,
        )

    def _envelope(self, uid: int, mail: bytes, summary: Summary, is_moved_in: bool) -> Envelope:
        location = Location(self._connection.name, self.folder, self.cursor.validity, uid)
        arrived_ms = max(0, int(summary.arrived.timestamp() * 1000))
        notes = [MOVED_IN] * is_moved_in + [SPAM] * is_spam(mail, summary.flags)
        return Envelope(mail, location.url, arrived_ms, None, notes, uid)


def _first_cursor(position: Position, start: str | datetime) -> Cursor:
    if isinstance(start, datetime):
        return Cursor(
            position.validity, 1, old_below=position.next_uid, start_seconds=start.timestamp()
        )
    if start == "latest":
        return Cursor(position.validity, position.next_uid, start_seconds=time.time())
    return Cursor(position.validity, 1)


def _within_budget(uids: list[int], summaries: dict[int, Summary]) -> list[int]:
    """At least one, however large."""
    size = 0
    for count, uid in enumerate(uids, 1):
        size += summaries[uid].size if uid in summaries else 0
        if size >= _BATCH_BYTES:
            return uids[:count]
    return uids


class ImapSource(RecordingSource):
    batch_limit = CHUNK

    def __init__(self, settings: Settings, state: State, *, once: bool) -> None:
        super().__init__()
        assert settings.input.imap is not None
        self._settings, self._account = settings, settings.input.imap
        self._state, self._once = state, once
        self._connection = Connection(self._account)
        self._arrivals: Arrivals | None = None
        self._must_look = True
        self._next_look = 0.0
        self._looks_left = _LOOKS_WHEN_ONCE
        for metric in _RENUMBERINGS, _REPEATS, _FAILED_FETCHES:
            metric.labels(settings.kafka.group_id)  # from zero, so that an alert sees the first

    async def start(self) -> None:
        self._arrivals = await asyncio.to_thread(
            Arrivals, self._settings, self._account, self._connection, self._state
        )

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        assert self._arrivals is not None
        try:
            if self._must_look:
                await asyncio.to_thread(self._look, self._arrivals)
            return await super().fetch(timeout)
        except TransientError:
            self._must_look = True
            raise

    async def release(self, batch: Batch) -> None:
        """The batches are kept, since providers ration downloads, unless their UIDs have lapsed."""
        await super().release(batch)
        self._must_look = True

    def health(self) -> Health:
        lag = {}
        if arrivals := self._arrivals:
            waiting = max(len(arrivals.waiting), len(arrivals.cursor.put_off))
            lag[from_modified_utf7(arrivals.folder)] = waiting + self._unsettled_messages
        return Health("disconnected" if self._connection.is_broken else "connected", lag)

    async def close(self) -> None:
        await asyncio.to_thread(self._connection.close)

    async def _next_batch(self, deadline: float) -> Batch | None:
        assert self._arrivals is not None
        if taken := await asyncio.to_thread(self._take, self._arrivals, deadline):
            return Batch(taken.envelopes, taken)
        if not self._once:
            return Batch([])
        if (left := self._arrivals.cursor.put_off) and not self._unsettled:
            raise RouterError(
                f"routed all but {len(left)} that {self._connection.name} does not hand over,"
                f" such as UID {min(left)}; the next run asks again"
            )
        return None

    async def _record(self, receipts: list[Taken]) -> None:
        assert self._arrivals is not None
        for taken in receipts:  # which is safe to repeat
            await asyncio.to_thread(self._arrivals.progress.record, taken.cursor, taken.uids)

    def _take(self, arrivals: Arrivals, deadline: float) -> Taken | None:
        while not arrivals.waiting:
            now = time.monotonic()
            if self._once:
                if not self._looks_left:
                    return None
                self._looks_left -= 1
                self._look(arrivals, retry=True)
            elif now >= deadline:
                return None
            elif now >= self._next_look or self._connection.wait_for_news(
                min(deadline, self._next_look) - now
            ):
                self._look(arrivals)
        return arrivals.take(self.batch_limit)

    def _look(self, arrivals: Arrivals, *, retry: bool = False) -> None:
        arrivals.look(retry=retry)
        self._must_look = False
        if not self._handed_out:
            validity = arrivals.cursor.validity
            self._unsettled = deque(
                it for it in self._unsettled if cast(Taken, it.receipt).cursor.validity == validity
            )
        pause = self._account.poll_seconds
        self._next_look = time.monotonic() + (
            min(pause, _SECOND_LOOK_SECONDS) if arrivals.waiting else pause
        )
