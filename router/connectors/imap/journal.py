"""What went where and why, in a file beside the state file.

The daemon keeps the state file locked. The journal is a database of its own so that `tail`, `undo`
and `learn` can use it meanwhile.
"""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from router.connectors.imap.connection import Connection
from router.connectors.imap.mailbox import Location, Mailbox, Position, chunks, position_of
from router.connectors.imap.settings import Settings, filing_account
from router.connectors.tailing import Entry
from router.errors import RouterError
from router.message import content_id
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.storage.atomic import opened
from router.storage.database import Format, connect, explained, migrate, transaction
from router.storage.state import Records, State

Item = TypeVar("Item")
Key = TypeVar("Key")

FLAGGED = "\\Flagged"

Status = Literal[
    "pending",  # the server is being asked, or was when the router was killed
    "waiting",  # spared by `leave`, or refused; it is looked at again
    "moved",
    "appended",
    "left",  # it has nowhere else to be, though it may have been marked or copied
    "gone",  # the user moved or deleted it while it waited, or before an undo was finished
    "undoing",
    "undone",
    "inherited",  # filed before there was a journal, so only its folder is known
]


class UidRange(msgspec.Struct, array_like=True):
    """The UIDs that a folder gave out while mail was being put into it."""

    validity: int
    first: int
    end: int | None = None  # None until the server has answered

    def holds(self, uid: int) -> bool:
        return self.first <= uid and (self.end is None or uid < self.end)


class Filing(msgspec.Struct, omit_defaults=True):
    """Folders are named as on the wire, and as they were called at the time."""

    key: str  # the same when a message is published again
    identity: str  # its `header_id`
    origin: Location  # for appended mail, the folder of unrouted mail, with a UID of 0
    entry: Entry | None = None  # the decision, the sender and the subject
    received: float = 0.0  # by the server
    is_urgent: bool = False
    folder: str | None = None  # where it is to be moved or appended
    copies: list[str] = []
    marks: list[str] = []  # the flags and keywords that are still to be set
    added: list[str] = []  # the marks that it did not have before, which undo takes off
    placed: dict[str, UidRange] = {}  # by folder
    status: Status = "pending"
    reason: str = ""  # why it waits
    refusals: int = 0
    retry_at: float = 0.0

    @property
    def is_undone(self) -> bool:
        return self.status in ("undoing", "undone")

    @property
    def outcome(self) -> str:
        """For a person to read."""
        folder = from_modified_utf7(self.folder or "")
        parts = [
            {
                "waiting": f"waiting to move to {folder}" if folder else "waiting",
                "moved": f"moved to {folder}",
                "appended": f"added to {folder}",
                "gone": "moved by you",
            }.get(self.status, self.status)
            + (f" ({self.reason})" if self.reason else "")
        ]
        if self.status in ("moved", "left") and self.copies:
            parts.append(f"copied to {', '.join(map(from_modified_utf7, self.copies))}")
        if self.status != "undone":
            parts += describe_marks(self.added)
        return "; ".join(parts)


def describe_marks(marks: list[str]) -> list[str]:
    keywords = [mark for mark in marks if mark != FLAGGED]
    return ["flagged"] * (FLAGGED in marks) + [f"labelled {' '.join(keywords)}"] * bool(keywords)


def grouped(items: Iterable[Item], keys: Callable[[Item], Iterable[Key]]) -> dict[Key, list[Item]]:
    """So that one command serves many mails. An item may be in no group, or in several."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        for key in keys(item):
            groups.setdefault(key, []).append(item)
    return groups


DAY = 86_400
LONGEST_SECONDS = 365 * DAY
MOST_MAILS = 100_000
SHORTEST_SECONDS = 7 * DAY  # even beyond MOST_MAILS, so that a huge first run can be undone


def cutoff(oldest_that_fits: float | None) -> float:
    """Mail handled before this time is forgotten. The argument is None if all of it fits."""
    now = time.time()
    return max(now - LONGEST_SECONDS, min(oldest_that_fits or 0, now - SHORTEST_SECONDS))


def expired(times: Mapping[str, float]) -> list[str]:
    newest_first = sorted(times.values(), reverse=True)
    before = cutoff(newest_first[MOST_MAILS - 1] if len(times) > MOST_MAILS else None)
    return [key for key, handled in times.items() if handled < before]


class Daily:
    """Runs its chores at the first call, and then at most once a day."""

    def __init__(self, *chores: Callable[[], None]) -> None:
        self._chores, self._due = chores, 0.0

    def __call__(self) -> None:
        if time.time() >= self._due:
            for chore in self._chores:
                chore()
            self._due = time.time() + DAY


_CHECKED_AT_ONCE = 20


class Filed(msgspec.Struct, array_like=True):
    folder: str | None  # None for mail that is in no topic's folder
    origins: list[str] = []  # the URLs that it had in the input folder
    copies: list[str] = []  # further folders
    time: int = 0  # 0 in older state files

    @property
    def folders(self) -> list[str]:
        return sorted({self.folder, *self.copies} if self.folder else self.copies)


class Trail(msgspec.Struct, array_like=True):
    """Where a handled mail has been since."""

    settled: list[str]  # the topics' folders that need no further correction
    seen: list[tuple[str, int, int]] = []  # folder, validity and UID


class _Attempt(msgspec.Struct, array_like=True):
    before: Position
    digest: str


class Ledger:
    """Every entry is written before the server is asked, so a kill leaves none missing."""

    def __init__(self, state: State, account: str) -> None:
        self._state, self._account = state, account
        self.filed = Records(state, f"imap/filed/{account}", Filed, msgspec.json)  # by header_id
        self.trails = Records(state, f"imap/trails/{account}", Trail, msgspec.json)  # likewise
        # When each message was appended. Older state files have True.
        self.appended: Records[int] = Records(
            state,
            f"imap/appended/{account}",
            int | bool,  # type: ignore[arg-type]  # a union is no class
            msgspec.json,
        )
        self._attempts = Records(state, f"imap/attempts/{account}", _Attempt, msgspec.json)

    def has_returned(self, filing: Filing) -> bool:
        """Whether it was filed before, and is back under another UID."""
        filed = self.filed.get(filing.identity)
        return filed is not None and filed.folder is not None and filing.key not in filed.origins

    def note_seen(self, filings: Sequence[Filing]) -> None:
        """From now on, the user's moves of these are corrections."""
        entries: dict[str, Filed] = {}
        for filing in filings:
            known = entries.get(filing.identity) or self.filed.get(filing.identity) or Filed(None)
            known.origins = list(dict.fromkeys((*known.origins, filing.key)))
            known.time = int(time.time())
            entries[filing.identity] = known
        self.filed.put(entries)

    def note_filed(self, filings: Sequence[Filing]) -> None:
        """Their arrival in these folders is the sink's doing. Waiting mail is to stay put."""
        entries = {}
        for filing in filings:
            origins = (self.filed.get(filing.identity) or Filed(None, [filing.key])).origins
            folder = None if filing.status == "waiting" else filing.folder
            entries[filing.identity] = Filed(folder, origins, filing.copies, int(time.time()))
        self.filed.put(entries)

    def note_appended(self, filings: Sequence[Filing]) -> None:
        """A message with several destinations is appended to one folder after another."""
        entries = {}
        for filing in filings:
            copies = (self.filed.get(filing.identity) or Filed(None)).folders
            entries[filing.identity] = Filed(filing.folder, [], copies, int(time.time()))
        self.filed.put(entries)

    def inherited(self) -> Iterable[Filing]:
        """For a new journal: the mail that was filed before it began."""
        for identity, filed in self.filed.all().items():
            if filed.folder:
                nowhere = Location(self._account, "", 0, 0)
                yield Filing(identity, identity, nowhere, folder=filed.folder, status="inherited")

    def begin(self, connection: Connection, folder: str, mails: Mapping[str, bytes]) -> set[str]:
        """Note that these are about to be appended, which is not safe to repeat.

        Returns the keys of those that an interrupted attempt has already put in the folder.
        """
        earlier = {key: a for key in mails if (a := self._attempts.get(f"{folder}/{key}"))}
        there = _digests(connection, folder, [a.before for a in earlier.values()])
        landed = {key for key, attempt in earlier.items() if attempt.digest in there}
        now = position_of(connection, folder)
        self._attempts.put(
            {
                f"{folder}/{key}": _Attempt(now, content_id(mail))
                for key, mail in mails.items()
                if key not in landed
            }
        )
        return landed

    def attempt(self, folder: str, key: str) -> Position | None:
        """Where the folder stood when an unfinished attempt began."""
        attempt = self._attempts.get(f"{folder}/{key}")
        return attempt.before if attempt else None

    def finish(self, folder: str, keys: list[str]) -> None:
        self._attempts.delete(f"{folder}/{key}" for key in keys)

    def prune(self) -> None:
        """An entry that has no time begins to age now."""
        now = int(time.time())
        with self._state.transaction():
            filed = self.filed.all()
            undated = {key: it for key, it in filed.items() if not it.time}
            for it in undated.values():
                it.time = now
            self.filed.put(undated)
            old = expired({key: it.time for key, it in filed.items()})
            self.filed.delete(old)
            self.trails.delete(old)
            appended = self.appended.all()
            dated = {key: now for key, when in appended.items() if when is True}
            self.appended.put(dated)
            self.appended.delete(expired(appended | dated))


def _digests(connection: Connection, folder: str, positions: list[Position]) -> set[str]:
    """Of what has reached the folder since the earliest position."""
    if not positions:
        return set()
    mailbox = Mailbox(connection, folder)
    valid = (it.next_uid for it in positions if it.validity == mailbox.position.validity)
    uids = mailbox.uids_from(min(valid, default=mailbox.position.next_uid))
    return {
        content_id(mail)
        for some in chunks(uids, _CHECKED_AT_ONCE)
        for mail in mailbox.contents(some).values()
    }


_SCHEMA = """
CREATE TABLE filings (
    number INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT, key TEXT, identity TEXT,
    status TEXT, time REAL, filing BLOB, UNIQUE (account, key)
);
CREATE INDEX by_identity ON filings (identity);
CREATE INDEX by_status ON filings (status);
CREATE TABLE folders (account TEXT, name TEXT, record BLOB, UNIQUE (account, name));
"""
_FORMAT = Format("the journal", 0, [_SCHEMA], "restore it from a backup")
_UNFINISHED = "('pending', 'waiting', 'undoing')"
_BUSY_SECONDS = 30


class KnownFolder(msgspec.Struct):
    """What a folder is recognised by under another name."""

    validity: int
    oldest: list[str]  # the identities of its first few mails
    is_gone: bool = False
    renamed_to: str | None = None


def journal_path(state: Path | None) -> Path | None:
    return state and state.with_name(f"{state.name}.journal")


class Journal:
    """One account's part of the file. Any thread may call it. A write is on disk on return."""

    def __init__(self, path: Path | None, account: str, *, create: bool = True) -> None:
        """With no path, or no file and no leave to create one, it is empty and in memory."""
        self.path = path if path and (create or path.exists()) else None
        self._account = account
        self._one_statement, self._one_thread = threading.RLock(), threading.Lock()
        with explained(path, _FORMAT, passing=RouterError):
            self._database = connect(self.path, _BUSY_SECONDS)
            migrate(self._database, path, _FORMAT)
            self._database.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Held while mail is moved, so that the daemon and `undo` take turns."""
        with self._one_thread, ExitStack() as stack:
            if self.path:
                lock = stack.enter_context(opened(f"{self.path}-lock", os.O_RDWR | os.O_CREAT))
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def save(self, filings: Iterable[Filing]) -> None:
        """Each becomes the latest entry, in place of an earlier one with its key."""
        now, encode = time.time(), msgspec.json.encode
        rows = [(self._account, f.key, f.identity, f.status, now, encode(f)) for f in filings]
        with self._using() as database, transaction(database):
            database.executemany("REPLACE INTO filings VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)

    def get(self, key: str) -> Filing | None:
        return next((filing for *_, filing in self._select("key = ?", key)), None)

    def with_status(self, *statuses: Status, since: float = 0) -> list[Filing]:
        condition = f"status IN ({', '.join('?' * len(statuses))}) AND time >= ? ORDER BY number"
        return [filing for *_, filing in self._select(condition, *statuses, since)]

    def latest_of(self, identity: str) -> Filing | None:
        rows = self._select("identity = ? ORDER BY number DESC LIMIT 1", identity)
        return rows[0][-1] if rows else None

    def all_of(self, identity: str) -> list[Filing]:
        return [filing for *_, filing in self._select("identity = ? ORDER BY number", identity)]

    def page(self, after: int, before: int, most: int) -> list[tuple[int, float, Filing]]:
        """The latest entries between two numbers, newest first, with their numbers and times."""
        condition = "number > ? AND number < ? ORDER BY number DESC LIMIT ?"
        return self._select(condition, after, before, most)

    def is_empty(self) -> bool:
        return not self._select("1 LIMIT 1")

    def prune(self) -> None:
        with self._using() as database:
            last_to_fit = database.execute(
                "SELECT time FROM filings ORDER BY number DESC LIMIT 1 OFFSET ?",
                (MOST_MAILS - 1,),
            ).fetchone()
            database.execute(
                f"DELETE FROM filings WHERE time < ? AND status NOT IN {_UNFINISHED}",
                (cutoff(last_to_fit and last_to_fit[0]),),
            )

    def folders(self) -> dict[str, KnownFolder]:
        with self._using() as database:
            query = "SELECT name, record FROM folders WHERE account = ?"
            rows = database.execute(query, (self._account,))
            return {name: msgspec.json.decode(record, type=KnownFolder) for name, record in rows}

    def save_folders(self, folders: Mapping[str, KnownFolder]) -> None:
        rows = [(self._account, name, msgspec.json.encode(it)) for name, it in folders.items()]
        with self._using() as database, transaction(database):
            database.executemany("REPLACE INTO folders VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        with self._one_statement:
            self._database.close()

    def _select(self, condition: str, *values: Any) -> list[tuple[int, float, Filing]]:
        # The + keeps SQLite from choosing the index of accounts where another is better.
        account = "account" if condition.startswith("key") else "+account"
        query = f"SELECT number, time, filing FROM filings WHERE {account} = ? AND {condition}"
        with self._using() as database:
            rows = database.execute(query, (self._account, *values))
            return [(number, at, msgspec.json.decode(it, type=Filing)) for number, at, it in rows]

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._one_statement, explained(self.path, _FORMAT):
                yield self._database
        except msgspec.DecodeError as error:
            raise RouterError(f"the journal {self.path} is damaged: {error}") from error


def read_journal(settings: Settings) -> Journal:
    """For a command other than the daemon. It makes no file."""
    account, _ = filing_account(settings)
    return Journal(journal_path(settings.state), account.location.account, create=False)
