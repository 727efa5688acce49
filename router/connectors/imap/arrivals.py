"""The mail in one folder that is still to be routed, a batch at a time. It blocks."""

import time
from collections import deque
from datetime import datetime
from itertools import islice, takewhile
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from router.connectors.imap import metrics
from router.connectors.imap.connection import Connection
from router.connectors.imap.folders import Folders
from router.connectors.imap.identity import Location
from router.connectors.imap.mailbox import CHUNK, Mailbox, Position, Summary
from router.connectors.imap.progress import Cursor, Progress
from router.connectors.imap.retention import Daily
from router.connectors.imap.settings import ImapInput, Settings, is_dry_run
from router.errors import TransientError
from router.pipeline.envelope import Envelope
from router.pipeline.read.identity import content_id
from router.storage.state import State

log = structlog.get_logger()

_BATCH_BYTES = 8 << 20


class Taken(NamedTuple):
    envelopes: list[Envelope]
    uids: dict[str, int]  # by digest, with those of the mail that was routed before
    cursor: Cursor  # once these, and all before them, are acknowledged


class Arrivals:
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
        self.waiting = deque()
        mailbox = self._mailbox = Mailbox(self._connection, self.folder)
        validity, next_uid = mailbox.position
        if validity != self.cursor.validity:
            log.warning("the folder was renumbered, and is read again", folder=self.folder)
            metrics.RENUMBERINGS.labels(self._group).inc()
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
            self._prune()

    def take(self) -> Taken:
        """The next of `waiting`. After a TransientError, `look` again."""
        new = takewhile(lambda uid: uid not in self._due, self.waiting)
        uids = list(islice(new, self._batch_size)) or [self.waiting[0]]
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
        metrics.REPEATS.labels(self._group).inc(len(mails) - len(fresh))
        self._advance(uids, missing=set(uids) - old - mails.keys())
        envelopes = [self._envelope(uid, mails[uid], summaries[uid]) for uid in fresh]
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

    def _advance(self, uids: list[int], missing: set[int]) -> None:
        if missing:
            log.warning(
                "mail was not handed over; it will be asked for again", uids=sorted(missing)
            )
            metrics.FAILED_FETCHES.labels(self._group).inc(len(missing))
        for _ in uids:
            self.waiting.popleft()
        self._due = self._due.difference(uids) | (missing - self.cursor.put_off)  # one quick retry
        self.cursor = replace(
            self.cursor,
            next_uid=max(self.cursor.next_uid, uids[-1] + 1),
            put_off=self.cursor.put_off.difference(uids) | missing,
        )

    def _envelope(self, uid: int, mail: bytes, summary: Summary) -> Envelope:
        location = Location(self._connection.name, self.folder, self.cursor.validity, uid)
        arrived_ms = max(0, int(summary.arrived.timestamp() * 1000))
        return Envelope(mail, location.url, arrived_ms, partition=uid)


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
