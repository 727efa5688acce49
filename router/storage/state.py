"""The one file in which sources and sinks keep their progress."""

import sqlite3
import time
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Generic

import msgspec

from router.errors import RouterError
from router.storage.database import Database, Format, Record, connect, migrate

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


class State(Database):
    """Only one process can have the file open. `Records` reads and writes it."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, nothing outlives the object."""
        try:
            super().__init__(_open(path), path, _FORMAT)
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                cause = "another router is using it; give each its own `state` key"
            else:
                cause = f"{error}; the `state` key chooses another file"
            raise RouterError(f"cannot open the state file {path}: {cause}") from None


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
    except BaseException:
        database.close()
        raise
    return database


def _is_cut_short(path: Path) -> bool:
    """SQLite would read the missing end of the last page as zeros. A log can still supply it."""
    has_log = any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
    return path.is_file() and not has_log and path.stat().st_size % _PAGE_BYTES != 0


class Records(Generic[Record]):
    """A namespace's name and codec are part of the file's format, so neither may change."""

    def __init__(
        self, state: State, namespace: str, kind: type[Record], codec: ModuleType = msgspec.msgpack
    ) -> None:
        self._state, self._namespace = state, _stored(namespace)
        self._encode = codec.encode
        self._decode = partial(state.decoded, decode=codec.Decoder(kind).decode)

    def __contains__(self, key: str) -> bool:
        return self._value(key) is not None

    def get(self, key: str) -> Record | None:
        value = self._value(key)
        return None if value is None else self._decode(value)

    def all(self) -> dict[str, Record]:
        return {key: self._decode(value) for key, value in self._by_key("value").items()}

    def sizes(self) -> dict[str, int]:
        """In bytes, without reading the records."""
        return self._by_key("length(value)")

    def put(self, records: Mapping[str, Record]) -> None:
        rows = ((self._namespace, _stored(key), self._encode(it)) for key, it in records.items())
        self._state.write("REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def delete(self, keys: Iterable[str]) -> None:
        rows = ((self._namespace, _stored(key)) for key in keys)
        self._state.write("DELETE FROM entries WHERE namespace = ? AND key = ?", rows)

    def _value(self, key: str) -> bytes | None:
        query = "SELECT value FROM entries WHERE namespace = ? AND key = ?"
        return next((it for (it,) in self._state.read(query, self._namespace, _stored(key))), None)

    def _by_key(self, column: str) -> dict[str, Any]:
        query = f"SELECT key, {column} FROM entries WHERE namespace = ? ORDER BY key"
        rows = self._state.read(query, self._namespace)
        return {key.decode(errors="surrogatepass"): value for key, value in rows}


def _stored(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # file names need not be Unicode
