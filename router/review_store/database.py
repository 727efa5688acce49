"""The SQLite file of kept messages: its tables, its migrations and its connections."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from msgspec.msgpack import decode, encode

from router.errors import RouterError
from router.message import Message
from router.review_store import search
from router.review_store.schema import (
    UNRECORDED,
    Delivery,
    Kept,
    Original,
    Review,
    Routing,
    fingerprint,
)
from router.storage.database import Format, connect, explained, migrate, transaction

_BUSY_SECONDS = 30
_FORMAT_1 = """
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


def _to_format_2(connection: sqlite3.Connection) -> None:
    """Adds deliveries, attachments and topics' keys. Fingerprints and the index are made anew."""
    connection.execute("ALTER TABLE messages ADD delivery BLOB")
    connection.execute("ALTER TABLE contents ADD attachments BLOB")
    connection.execute("CREATE TABLE topic_keys (key TEXT PRIMARY KEY, topic TEXT)")
    connection.execute("CREATE TABLE identity AS SELECT hex(randomblob(8)) AS name")
    connection.execute("INSERT INTO search (search) VALUES ('delete-all')")
    for number, routing, review, text, packed in connection.execute(
        "SELECT number, routing, review, message, original"
        " FROM contents CROSS JOIN messages USING (number)"
    ):
        message = decode(text, type=Message)
        original = packed and decode(zlib.decompress(packed), type=Original)
        delivery = Delivery((UNRECORDED,) if decode(routing).get("is_sent_elsewhere") else ())
        connection.execute(
            "UPDATE messages SET fingerprint = ?, delivery = ? WHERE number = ?",
            (fingerprint(message, original), encode(delivery), number),
        )
        decided = decode(routing, type=Routing), review and decode(review, type=Review)
        entry = search.entry(Kept(number, message.id, "", "", True, 0, *decided, delivery), message)
        connection.execute("INSERT INTO search (rowid, text, tags) VALUES (?, ?, ?)", entry)


_FORMAT = Format(
    "the file of kept messages",
    int.from_bytes(b"SKMK"),
    [_FORMAT_1, _to_format_2],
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
