"""What went where and why, in a file beside the state file.

The daemon keeps the state file locked. The journal is a database of its own so that `tail`, `undo`
and `learn` can use it meanwhile.
"""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from router.connectors.imap import retention
from router.connectors.imap.filing import Filing, Status
from router.connectors.imap.settings import Settings, filing_account
from router.errors import RouterError, TransientError
from router.storage.atomic import opened

VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS filings (
    number INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT, key TEXT, identity TEXT,
    status TEXT, time REAL, filing BLOB, UNIQUE (account, key)
);
CREATE INDEX IF NOT EXISTS by_identity ON filings (identity);
CREATE INDEX IF NOT EXISTS by_status ON filings (status);
CREATE TABLE IF NOT EXISTS folders (account TEXT, name TEXT, record BLOB, UNIQUE (account, name));
PRAGMA user_version = {VERSION};
COMMIT;
"""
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
        try:
            self._database = _open(self.path)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise RouterError(f"cannot open the journal {path}: {cause}") from None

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
        with self._using() as database:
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
                (retention.MOST_MAILS - 1,),
            ).fetchone()
            database.execute(
                f"DELETE FROM filings WHERE time < ? AND status NOT IN {_UNFINISHED}",
                (retention.cutoff(last_to_fit and last_to_fit[0]),),
            )

    def folders(self) -> dict[str, KnownFolder]:
        with self._using() as database:
            query = "SELECT name, record FROM folders WHERE account = ?"
            rows = database.execute(query, (self._account,))
            return {name: msgspec.json.decode(record, type=KnownFolder) for name, record in rows}

    def save_folders(self, folders: Mapping[str, KnownFolder]) -> None:
        rows = [(self._account, name, msgspec.json.encode(it)) for name, it in folders.items()]
        with self._using() as database:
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
            with self._one_statement, self._database:
                yield self._database
        except sqlite3.OperationalError as error:
            raise TransientError(f"cannot use the journal {self.path}: {error}") from error
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise RouterError(f"the journal {self.path} is damaged: {error}") from error


def read_journal(settings: Settings) -> Journal:
    """For a command other than the daemon. It makes no file."""
    account, _ = filing_account(settings)
    return Journal(journal_path(settings.state), account.location.account, create=False)


def _open(path: Path | None) -> sqlite3.Connection:
    if path and not path.exists():
        path.touch(0o600)  # it holds senders and subjects
    database = sqlite3.connect(path or ":memory:", _BUSY_SECONDS, check_same_thread=False)
    try:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise RouterError(f"the journal {path} is from a newer skim-router; upgrade to use it")
        if not version:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(_SCHEMA)
        database.execute("PRAGMA synchronous = FULL")
    except BaseException:
        database.close()
        raise
    return database
