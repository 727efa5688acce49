"""The one file in which sources and sinks keep their progress."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Generic, Self, TypeVar

import msgspec

from router.errors import RouterError
from router.storage.database import Format, connect, explained, migrate, transaction

_PAGE_BYTES = 4096  # SQLite's default
_SCHEMA = """
CREATE TABLE entries (
    namespace BLOB NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (namespace, key)
) WITHOUT ROWID
"""
# Format 1 could hold `true` for a routed mail, in place of when and where it was met.
_DATE_ROUTED_MAIL = """
UPDATE entries SET value = CAST('[' || strftime('%s', 'now') || ',0,0]' AS BLOB)
WHERE CAST(namespace AS TEXT) LIKE 'imap/routed/%' AND CAST(value AS TEXT) = 'true'
"""


def _split_atom_entries(database: sqlite3.Connection) -> None:
    """Format 2 kept an Atom feed's entries as one list, the latest first, with no times."""
    lists = "FROM entries WHERE CAST(namespace AS TEXT) GLOB 'atom *'"
    now = time.time_ns()
    for namespace, feed, entries in database.execute(f"SELECT * {lists}").fetchall():
        own = b"feed entries %b/%b" % (namespace.removeprefix(b"atom "), feed)
        for age, (key, xml) in enumerate(msgspec.msgpack.decode(entries)):
            row = own, key.encode(), msgspec.msgpack.encode([key, xml, now - age, "", None])
            database.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
    database.execute(f"DELETE {lists}")


_FORMAT = Format(
    "the state file",
    int.from_bytes(b"SKIM"),
    [_SCHEMA, _DATE_ROUTED_MAIL, _split_atom_entries],
    "restore it, or delete it to route everything again",
)
_UNDER_PREFIX = "namespace = ? AND key >= ? AND key < ?"


class State:
    """Keys and values in namespaces. A write is on disk when it returns.

    Any thread may call it. Only one process can have the file open. A failure after opening,
    such as a full disk, raises TransientError and changes nothing.
    """

    def __init__(self, path: Path | None) -> None:
        """Without a path, nothing outlives the object."""
        self.path = path
        self._lock = threading.RLock()
        try:
            self._database = _open(path)
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                cause = "another router is using it; give each its own `state` key"
            else:
                cause = f"{error}; the `state` key chooses another file"
            raise RouterError(f"cannot open the state file {path}: {cause}") from None

    def get(self, namespace: str, key: str) -> bytes | None:
        with self._using() as database:
            row = database.execute(
                "SELECT value FROM entries WHERE namespace = ? AND key = ?",
                (_encode(namespace), _encode(key)),
            ).fetchone()
        return None if row is None else bytes(row[0])

    def items(self, namespace: str, prefix: str = "") -> dict[str, bytes]:
        """The entries whose keys start with `prefix`, in the order of their keys."""
        with self._using() as database:
            rows = database.execute(
                f"SELECT key, value FROM entries WHERE {_UNDER_PREFIX} ORDER BY key",
                _bounds(namespace, prefix),
            )
            return {key.decode(errors="surrogatepass"): value for key, value in rows}

    def sizes(self, namespace: str) -> dict[str, int]:
        """Of the values, in bytes and in the order of their keys."""
        query = "SELECT key, length(value) FROM entries WHERE namespace = ? ORDER BY key"
        with self._using() as database:
            rows = database.execute(query, (_encode(namespace),))
            return {key.decode(errors="surrogatepass"): size for key, size in rows}

    def put(self, namespace: str, entries: Mapping[str, bytes]) -> None:
        rows = [(_encode(namespace), _encode(key), value) for key, value in entries.items()]
        with self.transaction():
            self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def delete(self, namespace: str, keys: Iterable[str]) -> None:
        rows = [(_encode(namespace), _encode(key)) for key in keys]
        with self.transaction():
            self._database.executemany("DELETE FROM entries WHERE namespace = ? AND key = ?", rows)

    def clear(self, namespace: str, prefix: str = "") -> None:
        """Delete the entries whose keys start with `prefix`."""
        with self.transaction():
            self._database.execute(
                f"DELETE FROM entries WHERE {_UNDER_PREFIX}", _bounds(namespace, prefix)
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All the writes inside happen, or none. Do not await inside."""
        with self._using() as database, transaction(database):
            yield

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock, explained(self.path, _FORMAT):
            yield self._database


def _open(path: Path | None) -> sqlite3.Connection:
    is_cut_short = path is not None and _is_cut_short(path)
    database = connect(path, busy_seconds=1)
    try:
        # The lock is held until the process ends, however it ends.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("BEGIN EXCLUSIVE")
        with database:
            if is_cut_short or database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise RouterError(f"the state file {path} is damaged: {_FORMAT.if_damaged}")
        migrate(database, path, _FORMAT)
        database.execute("PRAGMA synchronous = FULL")
    except BaseException:
        database.close()
        raise
    return database


def _is_cut_short(path: Path) -> bool:
    """SQLite would read the missing end of the last page as zeros. A log can still supply it."""
    has_log = any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
    return path.is_file() and not has_log and path.stat().st_size % _PAGE_BYTES != 0


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # file names need not be Unicode


def _bounds(namespace: str, prefix: str) -> tuple[bytes, bytes, bytes]:
    return _encode(namespace), _encode(prefix), _encode(prefix) + b"\xff"  # never part of UTF-8


Record = TypeVar("Record")


class Records(Generic[Record]):
    """A namespace's name and codec are part of the file's format, so neither may change."""

    def __init__(
        self, state: State, namespace: str, kind: type[Record], codec: ModuleType = msgspec.msgpack
    ) -> None:
        self._state, self._namespace = state, namespace
        self._encode, self._decoder = codec.encode, codec.Decoder(kind)

    def __contains__(self, key: str) -> bool:
        return self._state.get(self._namespace, key) is not None

    def keys(self) -> set[str]:
        return set(self._state.sizes(self._namespace))

    def get(self, key: str) -> Record | None:
        value = self._state.get(self._namespace, key)
        return None if value is None else self._decode(value)

    def all(self) -> dict[str, Record]:
        return {key: self._decode(it) for key, it in self._state.items(self._namespace).items()}

    def put(self, records: Mapping[str, Record]) -> None:
        if records:
            self._state.put(self._namespace, {key: self._encode(it) for key, it in records.items()})

    def delete(self, keys: Iterable[str]) -> None:
        self._state.delete(self._namespace, keys)

    def _decode(self, value: bytes) -> Record:
        try:
            record: Record = self._decoder.decode(value)
        except ValueError as error:
            raise RouterError(f"the state file {self._state.path} is damaged: {error}") from None
        return record
