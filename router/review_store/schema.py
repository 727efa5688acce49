"""What is kept of a message, and the SQLite file that holds it."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import msgspec

from router.decision import Status
from router.errors import RouterError
from router.message import Message
from router.storage.database import Format, connect, explained, migrate, transaction

# What is kept of a message. The structs' field names are part of the file's format.


class Routing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the daemon decided, as its output tells it."""

    time: float  # of publishing, in seconds since 1970
    topics: tuple[str, ...] = ()
    priority: float = 0.0
    band: str = "low"
    urgent: bool = False
    decided_by: str = ""
    rule: str = ""
    error: str = ""  # why it is a dead letter
    model: str = ""
    is_sent_elsewhere: bool = False  # by a reviewer, since the daemon routed it

    @property
    def status(self) -> Status:
        return "unreadable" if self.error else "routed" if self.topics else "unrouted"


class Review(msgspec.Struct, frozen=True):
    """A copy of the standing correction. The corrections file has the last word."""

    topics: tuple[str, ...]
    by: str = ""


class Original(msgspec.Struct, frozen=True):
    """The message as it came, from which it can be published again."""

    value: bytes
    source: str = ""
    timestamp_ms: int = 0
    key: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()


class Arrival(NamedTuple):
    message: Message  # only its id, where the output does not hold its text
    routing: Routing
    original: Original | None = None


class Kept(NamedTuple):
    """A message without its text, as a list shows it."""

    number: int  # never used again for another message
    id: str
    sender: str
    subject: str
    has_text: bool
    revision: int  # rises whenever its review changes
    routing: Routing
    review: Review | None

    @property
    def topics(self) -> tuple[str, ...]:
        """The best that is known."""
        return self.review.topics if self.review else self.routing.topics

    @property
    def was_right(self) -> bool:
        return set(self.topics) == set(self.routing.topics)

    @property
    def may_be_misplaced(self) -> bool:
        return self.routing.is_sent_elsewhere or not self.was_right


_BUSY_SECONDS = 30
_SCHEMA = """
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, sender TEXT, subject TEXT, has_text INTEGER,
    revision INTEGER DEFAULT 0, routing BLOB, review BLOB, fingerprint BLOB UNIQUE, time REAL,
    lot INTEGER DEFAULT (random()), is_sampled INTEGER DEFAULT 0
);
CREATE INDEX by_id ON messages (id);
CREATE INDEX by_time ON messages (time);
CREATE INDEX reviewed ON messages (number) WHERE review IS NOT NULL;
CREATE INDEX sampled ON messages (number) WHERE is_sampled;
CREATE INDEX unsampled ON messages (lot) WHERE has_text AND NOT is_sampled;
CREATE TABLE contents (number INTEGER PRIMARY KEY, message BLOB, original BLOB);
CREATE TABLE volume (
    day INTEGER, kind TEXT, name TEXT, count INTEGER, PRIMARY KEY (day, kind, name)
) WITHOUT ROWID;
CREATE TABLE pruned (up_to REAL);
INSERT INTO pruned VALUES (0);
CREATE VIRTUAL TABLE search USING fts5 (
    text, tags, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
);
"""
_FORMAT = Format(
    "the file of kept messages",
    int.from_bytes(b"SKMK"),
    [_SCHEMA],
    "delete the file. No correction is lost with it",
)


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


class Database:
    """Readers never wait for a writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._connections: WeakSet[sqlite3.Connection] = WeakSet()  # each ends with its thread
        self._writer = threading.Lock()  # fairer than SQLite's own polling
        try:
            with self.reading() as connection:
                migrate(connection, path, _FORMAT)
        except RouterError:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with explained(self.path, _FORMAT, passing=RouterError):
            yield getattr(self._local, "connection", None) or self._connect()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._writer, self.reading() as connection, transaction(connection):
            yield connection

    def close(self) -> None:
        for connection in list(self._connections):
            connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = connect(self.path, _BUSY_SECONDS, _Connection)
        self._connections.add(connection)
        connection.execute("PRAGMA synchronous = NORMAL")  # the output still has what a crash loses
        connection.execute("PRAGMA secure_delete = ON")
        self._local.connection = connection
        return connection
