"""The one record of what became of each mail, in a file beside the state file.

The daemon keeps the state file locked. The journal is a database of its own so that `tail`, `undo`
and `learn` can use it meanwhile.
"""

import fcntl
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from router.connectors.base import Entry
from router.connectors.imap.connector import Settings
from router.connectors.imap.mailbox import Location
from router.errors import RouterError
from router.message import content_id
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.storage.atomic import opened
from router.storage.database import Database, Format, connect, explained, migrate
from router.storage.state import Records, State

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
]
IN_FORCE: tuple[Status, ...] = "pending", "waiting", "moved", "appended", "left"

DAY = 86_400
LONGEST_SECONDS = 365 * DAY
MOST_MAILS = 100_000
SHORTEST_SECONDS = 7 * DAY  # even beyond MOST_MAILS, so that a huge first run can be undone

_SCHEMA = """
CREATE TABLE filings (
    number INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT, key TEXT, identity TEXT,
    status TEXT, time REAL, filing BLOB, UNIQUE (account, key)
);
CREATE INDEX by_identity ON filings (identity);
CREATE INDEX by_status ON filings (status);
CREATE TABLE folders (account TEXT, name TEXT, record BLOB, UNIQUE (account, name));
"""
# Format 1 had a status of its own for mail of which only the folder was known.
_INHERITED_AS_MOVED = """
UPDATE filings SET status = 'moved', filing = json_set(
    CAST(filing AS TEXT), '$.status', 'moved',
    '$.placed', json_object(json_extract(CAST(filing AS TEXT), '$.folder'), json_array(0, 1))
) WHERE status = 'inherited'
"""
_FORMAT = Format("the journal", 0, [_SCHEMA, _INHERITED_AS_MOVED], "restore it from a backup")
_BUSY_SECONDS = 30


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
    # For appended mail, the folder of unrouted mail with a UID of 0. If it is unknown, no folder.
    origin: Location
    entry: Entry | None = None  # the decision, the sender and the subject
    received: float = 0.0  # by the server
    is_urgent: bool = False
    folder: str | None = None  # where it is to be moved or appended
    copies: list[str] = []
    marks: list[str] = []  # the flags and keywords that are still to be set
    added: list[str] = []  # the marks that it did not have before, which undo takes off
    placed: dict[str, UidRange] = {}  # by folder
    status: Status = "pending"
    reason: str = ""  # why it waits or stays
    refusals: int = 0
    retry_at: float = 0.0

    @property
    def is_undone(self) -> bool:
        return self.status in ("undoing", "undone")

    @property
    def folders(self) -> list[str]:
        """The topics' folders that the router has put it in, or may have."""
        names = self.copies if self.status == "waiting" else [self.folder, *self.copies]
        return [name for name in self.placed if name in names and name != self.origin.folder]

    @property
    def outcome(self) -> str:
        """For a person to read."""
        folder = from_modified_utf7(self.folder or "")
        what = {
            "waiting": f"waiting to move to {folder}" if folder else "waiting",
            "moved": f"moved to {folder}",
            "appended": f"added to {folder}",
            "gone": "moved by you",
        }.get(self.status, self.status)
        parts = [f"{what} ({self.reason})" if self.reason else what]
        if self.status in ("moved", "left") and self.copies:
            parts.append(f"copied to {', '.join(map(from_modified_utf7, self.copies))}")
        if self.status != "undone":
            parts += describe_marks(self.added)
        return "; ".join(parts)


def describe_marks(marks: list[str]) -> list[str]:
    keywords = [mark for mark in marks if mark != FLAGGED]
    return ["flagged"] * (FLAGGED in marks) + [f"labelled {' '.join(keywords)}"] * bool(keywords)


def cutoff(oldest_that_fits: float | None) -> float:
    """Mail handled before this time is forgotten. The argument is None if all of it fits."""
    now = time.time()
    return max(now - LONGEST_SECONDS, min(oldest_that_fits or 0, now - SHORTEST_SECONDS))


class Daily:
    """Runs a chore at the first call, and then at most once a day."""

    _due = 0.0

    def run(self, chore: Callable[[], None]) -> None:
        if time.time() >= self._due:
            chore()
            self._due = time.time() + DAY


class KnownFolder(msgspec.Struct):
    """What a folder is recognised by under another name."""

    validity: int
    oldest: list[str]  # the identities of its first few mails
    is_gone: bool = False
    renamed_to: str | None = None


def journal_path(state: Path | None) -> Path | None:
    return state and state.with_name(f"{state.name}.journal")


def _links_folder(account: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111 - Path's raises where there is no home
    return Path(home, "skim-router/journals", content_id(account.encode()))


class Journal(Database):
    """One account's part of the file."""

    def __init__(self, path: Path | None, account: str, *, create: bool = True) -> None:
        """With no path, or no file and `create` off, it is empty and in memory."""
        path = path if path and (create or path.exists()) else None
        self._account, self._one_thread = account, threading.Lock()
        with explained(path, _FORMAT, passing=RouterError):
            connection = connect(path, _BUSY_SECONDS)
            migrate(connection, path, _FORMAT)
            super().__init__(connection, path, _FORMAT)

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
        self.write("REPLACE INTO filings VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)

    def get(self, key: str) -> Filing | None:
        return next((filing for *_, filing in self._select("key = ?", key)), None)

    def with_status(self, *statuses: Status, since: float = 0) -> list[Filing]:
        condition = f"status IN ({', '.join('?' * len(statuses))}) AND time >= ? ORDER BY number"
        return [filing for *_, filing in self._select(condition, *statuses, since)]

    def all_of(self, identity: str) -> list[Filing]:
        return [filing for *_, filing in self._select("identity = ? ORDER BY number", identity)]

    def has_returned(self, filing: Filing) -> bool:
        """Whether it was filed before, and is back under another UID."""
        was_filed = any(it.folder in it.folders for it in self.all_of(filing.identity))
        return was_filed and self.get(filing.key) is None

    def page(self, after: int, before: int, most: int) -> list[tuple[int, float, Filing]]:
        """The latest entries between two numbers, newest first, with their numbers and times."""
        condition = "number > ? AND number < ? ORDER BY number DESC LIMIT ?"
        return self._select(condition, after, before, most)

    def prune(self) -> None:
        query = "SELECT time FROM filings ORDER BY number DESC LIMIT 1 OFFSET ?"
        last_to_fit = next((at for (at,) in self.read(query, MOST_MAILS - 1)), None)
        statement = "DELETE FROM filings WHERE time < ? AND status NOT IN ('waiting', 'undoing')"
        self.write(statement, [(cutoff(last_to_fit),)])

    def folders(self) -> dict[str, KnownFolder]:
        rows = self.read("SELECT name, record FROM folders WHERE account = ?", self._account)
        decode = msgspec.json.Decoder(KnownFolder).decode
        return {name: self.decoded(record, decode) for name, record in rows}

    def save_folders(self, folders: Mapping[str, KnownFolder]) -> None:
        rows = [(self._account, name, msgspec.json.encode(it)) for name, it in folders.items()]
        self.write("REPLACE INTO folders VALUES (?, ?, ?)", rows)

    def _select(self, condition: str, *values: Any) -> list[tuple[int, float, Filing]]:
        # The + keeps SQLite from choosing the index of accounts where another is better.
        account = "account" if condition.startswith("key") else "+account"
        query = f"SELECT number, time, filing FROM filings WHERE {account} = ? AND {condition}"
        rows = self.read(query, self._account, *values)
        decode = msgspec.json.Decoder(Filing).decode
        return [(number, at, self.decoded(it, decode)) for number, at, it in rows]


def known_journals(state: Path | None, account: str) -> Iterator[Journal]:
    """This state's, and those of the routers that this user has run on the account."""
    linked = (it.resolve() for it in _links_folder(account).glob("*") if it.exists())
    for path in {journal_path(state), *linked}:
        with Journal(path, account, create=False) as journal:
            yield journal


def read_journal(settings: Settings) -> Journal:
    """For a command other than the daemon. It makes no file."""
    account = settings.filing_account.location.account
    return Journal(journal_path(settings.state), account, create=False)


def open_journal(state: State, account: str) -> Journal:
    """For the daemon."""
    journal = Journal(journal_path(state.path), account)
    _absorb_ledger(state, journal, account)
    if journal.path:  # a link lets training find it with no configuration
        target, folder = journal.path.resolve(), _links_folder(account)
        with suppress(OSError):  # a service may have no home to write
            folder.mkdir(parents=True, exist_ok=True)
            (folder / content_id(bytes(target))).symlink_to(target)
    return journal


def _absorb_ledger(state: State, journal: Journal, account: str) -> None:
    """A migration: a state file of format 1 had a record of its own, which moves to the journal.

    It cannot be one of either file's own, since only the daemon opens both. It is safe to repeat.
    """
    ledger = [
        Records[Any](state, f"imap/{kind}/{account}", object, msgspec.json)
        for kind in ("filed", "attempts", "appended")
    ]
    filed, attempts, appended = (it.all() for it in ledger)
    nowhere = Location(account, "", 0, 0)
    filings: dict[str, Filing] = {}
    for identity, (folder, origins, *rest) in filed.items():
        copies = rest[0] if rest else []
        placed = {name: UidRange(0, 1) for name in (folder, *copies) if name}
        known = Filing(identity, identity, nowhere, None, folder=folder, copies=copies)
        known.placed, known.status = placed, "moved" if folder else "left"
        if not journal.all_of(identity):
            urls = [it for it in origins if it.startswith("imap://")]
            filings |= {url: replace(known, key=url) for url in urls or [identity]}
    for name, (position, _) in attempts.items():
        # It is FOLDER/KEY, and both may hold slashes. Nothing ever asks for a wrong split.
        for slash in re.finditer("/", name):
            folder, key = name[: slash.start()], name[slash.end() :]
            filings[key] = Filing(key, "", nowhere, placed={folder: UidRange(*position)})
    filings |= {key: Filing(key, "", nowhere, status="appended") for key in appended}
    journal.save([it for it in filings.values() if journal.get(it.key) is None])
    for records in ledger:
        records.delete(records.sizes())
