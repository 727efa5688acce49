"""A folder on an IMAP server. It is opened read-only, so nothing in it ever changes."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import islice, takewhile
from typing import NamedTuple, cast

import msgspec
import structlog
from msgspec.structs import replace
from prometheus_client import Counter

from router.connectors.base import Batch, Health, RecordingSource, one_batch
from router.connectors.imap.connection import Connection
from router.connectors.imap.connector import MOVED_IN, SPAM, Settings
from router.connectors.imap.folders import INBOX, Folders
from router.connectors.imap.journal import MOST_MAILS, Daily, cutoff
from router.connectors.imap.mailbox import CHUNK, Location, Mailbox, Summary
from router.errors import RouterError, TransientError
from router.message import content_id
from router.pipeline.envelope import Envelope
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.storage.state import Records, State

log = structlog.get_logger()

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


class Cursor(msgspec.Struct, frozen=True):
    validity: int
    next_uid: int  # all mail below it is done with, except what is put off
    put_off: frozenset[int] = frozenset()  # listed, but the server did not hand it over
    # `input.start`: mail below this UID is passed over if it arrived before this time.
    old_below: int = 0
    start_seconds: float | None = None
    caught_up_at: float = 0.0  # when the folder last held nothing from `next_uid` on


class _Seen(NamedTuple):
    """When and where a routed mail was last met."""

    time: int
    validity: int
    uid: int


class Taken(NamedTuple):
    """A batch's receipt."""

    uids: dict[str, int]  # by digest, with those of the mail that was routed before
    cursor: Cursor  # once these, and all before them, are acknowledged


class ImapSource(RecordingSource):
    """Every method that is not async blocks, except `health`."""

    batch_limit = CHUNK

    def __init__(self, settings: Settings, state: State, *, once: bool) -> None:
        super().__init__()
        assert settings.input.imap is not None
        self._settings, self._account, self._state = settings, settings.input.imap, state
        self._group, self._once = settings.kafka.group_id, once
        self._connection = Connection(self._account)
        self._folder = ""  # until it is open
        self._waiting: deque[int] = deque()
        self._cursor = Cursor(0, 1)
        self._cursors = Records(state, "imap/cursors", Cursor, msgspec.json)
        self._pruning = Daily()
        self._batch_size = CHUNK
        self._due: set[int] = set()  # of the mail that is put off
        self._must_look, self._next_look, self._next_retry = True, 0.0, 0.0
        self._has_looked_again = False  # under --once, for what was put off or came meanwhile
        for metric in _RENUMBERINGS, _REPEATS, _FAILED_FETCHES:
            metric.labels(settings.kafka.group_id)  # from zero, so that an alert sees the first

    async def start(self) -> None:
        await asyncio.to_thread(self._open)

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        try:
            if self._must_look:
                await asyncio.to_thread(self._look)
            return await super().fetch(timeout)
        except TransientError:
            self._must_look = True
            raise

    async def release(self, batch: Batch) -> None:
        """The batches are kept, since providers ration downloads, unless their UIDs have lapsed."""
        await super().release(batch)
        self._must_look = True

    def health(self) -> Health:
        count = max(len(self._waiting), len(self._cursor.put_off)) + self._unsettled_messages
        lag = {from_modified_utf7(self._folder): count} if self._folder else {}
        return Health("disconnected" if self._connection.is_broken else "connected", lag)

    async def close(self) -> None:
        await asyncio.to_thread(self._connection.close)

    async def _next_batch(self, deadline: float) -> Batch | None:
        return await asyncio.to_thread(self._wait_for_batch, deadline)

    async def _record(self, receipts: list[Taken]) -> None:
        for taken in receipts:  # which is safe to repeat
            await asyncio.to_thread(self._save, taken)

    def _wait_for_batch(self, deadline: float) -> Batch | None:
        while not self._waiting:
            now, until = time.monotonic(), min(deadline, self._next_look)
            if self._once and not self._has_looked_again:
                self._has_looked_again = True
                self._look(retry=True)
            elif self._once:
                if (left := self._cursor.put_off) and not self._unsettled:
                    raise RouterError(
                        f"routed all but {len(left)} that {self._connection.name} does not hand"
                        f" over, such as UID {min(left)}; the next run asks again"
                    )
                return None
            elif now >= deadline:
                return Batch([])
            elif now >= self._next_look or self._connection.wait_for_news(until - now):
                self._look()
        return self._read_batch()

    def _open(self) -> None:
        """The first time, it records where `input.start` lies."""
        connection, path = self._connection, self._account.location.folder
        self._folder = Folders.listed_by(connection).existing(path, connection.name)
        self._key = f"{self._group}/{connection.name}/{self._folder}"
        # By digest, for mail that returns under a new UID: moved back, or renumbered.
        self._routed = Records(self._state, f"imap/routed/{self._key}", _Seen, msgspec.json)
        self._mailbox = Mailbox(connection, self._folder)
        if (cursor := self._cursors.get(self._key)) is None:
            (validity, next_uid), start = self._mailbox.position, self._settings.input.start
            if isinstance(start, datetime):
                cursor = Cursor(validity, 1, old_below=next_uid, start_seconds=start.timestamp())
            elif start == "latest":
                cursor = Cursor(validity, next_uid, start_seconds=time.time())
            else:
                cursor = Cursor(validity, 1)
            self._save(Taken({}, cursor))
        self._cursor = cursor

    def _save(self, taken: Taken) -> None:
        if not self._settings.is_dry_run:
            now, validity = int(time.time()), taken.cursor.validity
            with self._state.transaction():
                self._cursors.put({self._key: taken.cursor})
                self._routed.put({key: _Seen(now, validity, it) for key, it in taken.uids.items()})

    def _look(self, *, retry: bool = False) -> None:
        """Refill `_waiting`. Mail that was put off is retried once a poll, or now with `retry`."""
        self._waiting, began, poll_seconds = deque(), time.time(), self._account.poll_seconds
        mailbox = self._mailbox = Mailbox(self._connection, self._folder)
        validity, next_uid = mailbox.position
        if validity != self._cursor.validity:
            log.warning("the folder was renumbered, and is read again", folder=self._folder)
            _RENUMBERINGS.labels(self._group).inc()
            self._cursor = Cursor(validity, 1, frozenset(), next_uid, self._cursor.start_seconds)
            self._due.clear()
        if retry or time.monotonic() >= self._next_retry:
            self._due = set(self._cursor.put_off)
            self._next_retry = time.monotonic() + poll_seconds
        again = mailbox.present(sorted(self._due))
        self._cursor = replace(self._cursor, put_off=self._cursor.put_off - self._due | set(again))
        self._due = set(again)
        # New mail first, or one that breaks the connection at every look would starve it.
        self._waiting = deque(mailbox.uids_from(self._cursor.next_uid) + again)
        # Prune only when all is recorded, so that the folder's mail is known by its current UIDs.
        if not self._waiting and self._cursors.get(self._key) == self._cursor:
            self._cursor = replace(self._cursor, caught_up_at=began)
            self._save(Taken({}, self._cursor))
            self._pruning.run(self._forget_old_mail)
        self._must_look = False
        if not self._handed_out:
            self._unsettled = deque(
                it for it in self._unsettled if cast(Taken, it.receipt).cursor.validity == validity
            )
        soon = min(poll_seconds, _SECOND_LOOK_SECONDS)
        self._next_look = time.monotonic() + (soon if self._waiting else poll_seconds)

    def _read_batch(self) -> Batch:
        """The next of `_waiting`. After a TransientError, `_look` again."""
        new = takewhile(lambda uid: uid not in self._due, self._waiting)
        uids = list(islice(new, min(self.batch_limit, self._batch_size))) or [self._waiting[0]]
        try:
            summaries = self._mailbox.summaries(uids)
            uids = one_batch(uids, lambda uid: summaries[uid].size if uid in summaries else 0)
            old = {uid for uid in uids if uid in summaries and self._is_old(uid, summaries[uid])}
            wanted = sorted((summaries.keys() & uids) - old)
            truly_empty = {uid: b"" for uid in wanted if not summaries[uid].size}
            mails = truly_empty | self._mailbox.contents(wanted)
        except TransientError:
            # One damaged mail can fail a whole fetch. Starting small again finds it alone.
            self._batch_size = 1
            if len(uids) == 1:
                self._advance(uids, missing=set(uids))
            raise
        self._batch_size = min(2 * self._batch_size, CHUNK)
        digests = {uid: content_id(mail) for uid, mail in sorted(mails.items())}
        fresh = {uid: d for uid, d in digests.items() if d not in self._routed}
        _REPEATS.labels(self._group).inc(len(mails) - len(fresh))
        moved = set(self._moved_in(uids, summaries))
        self._advance(uids, missing=set(uids) - old - mails.keys())
        envelopes = [self._envelope(uid, mails[uid], summaries[uid], uid in moved) for uid in fresh]
        return Batch(envelopes, Taken({it: uid for uid, it in digests.items()}, self._cursor))

    def _forget_old_mail(self) -> None:
        """Mail that is still in the folder is kept, or a renumbering would route it again."""
        present = {(self._cursor.validity, uid) for uid in self._mailbox.uids_from(1)}
        routed = self._routed.all()
        times = sorted((it.time for it in routed.values()), reverse=True)
        before = cutoff(times[MOST_MAILS - 1] if len(times) > MOST_MAILS else None)
        old = [key for key, it in routed.items() if it.time < before]
        if not self._settings.is_dry_run:
            self._routed.delete(it for it in old if routed[it][1:] not in present)

    def _is_old(self, uid: int, summary: Summary) -> bool:
        start, was_there = self._cursor.start_seconds, uid < self._cursor.old_below
        return start is not None and was_there and summary.arrived.timestamp() < start

    def _moved_in(self, uids: list[int], summaries: dict[int, Summary]) -> Iterator[int]:
        """The mail that was moved here: the server had it for some time before this folder did."""
        output = self._settings.output.imap
        # Mail that is moved into any other folder is put there to be filed.
        is_left = self._folder == INBOX and output and not output.file_moved_in
        if not (is_left and self._settings.moves_mail):
            return
        since, first = self._cursor.caught_up_at, self._cursor.next_uid
        is_watched = time.time() - since < 2 * self._account.poll_seconds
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
            self._waiting.popleft()
        self._due = self._due.difference(uids) | (missing - self._cursor.put_off)  # one quick retry
        next_uid = max(self._cursor.next_uid, uids[-1] + 1)
        put_off = self._cursor.put_off.difference(uids) | missing
        self._cursor = replace(self._cursor, next_uid=next_uid, put_off=put_off)

    def _envelope(self, uid: int, mail: bytes, summary: Summary, is_moved_in: bool) -> Envelope:
        location = Location(self._connection.name, self._folder, self._cursor.validity, uid)
        arrived_ms = max(0, int(summary.arrived.timestamp() * 1000))
        notes = [MOVED_IN] * is_moved_in + [SPAM] * summary.is_spam(mail)
        return Envelope(mail, location.url, arrived_ms, None, notes, uid)
