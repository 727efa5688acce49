"""Opens SQLite files, and brings those of older releases up to date."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from router.errors import RouterError, TransientError
from router.storage.atomic import make_folder, opened

Record = TypeVar("Record")
# SQL statements, each ended by a semicolon, or a function for what SQL cannot do.
Migration = str | Callable[[sqlite3.Connection], None]


class Format(NamedTuple):
    """A file's version is the number of migrations that it has had. The first makes the tables."""

    name: str  # as an error calls the file
    application_id: int
    migrations: Sequence[Migration]  # only ever added to
    if_damaged: str  # what a person can do about it


class Database:
    """An open file that any thread may call. A write is on disk when it returns.

    A failure such as a full disk raises TransientError, and changes nothing.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path | None, kind: Format) -> None:
        self.path, self._connection, self._kind = path, connection, kind
        self._lock = threading.RLock()
        connection.execute("PRAGMA synchronous = FULL")

    def read(self, query: str, *values: object) -> list[Any]:
        with self._lock, explained(self.path, self._kind):
            return self._connection.execute(query, values).fetchall()

    def write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        if listed := list(rows):
            with self.transaction():
                self._connection.executemany(statement, listed)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All the writes inside happen, or none. Do not await inside."""
        with self._lock, explained(self.path, self._kind), transaction(self._connection):
            yield

    def decoded(self, value: bytes, decode: Callable[[bytes], Record]) -> Record:
        try:
            return decode(value)
        except (msgspec.DecodeError, ValueError) as error:
            raise RouterError(f"{self._kind.name} {self.path} is damaged: {error}") from None

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    path: Path | None, busy_seconds: float, factory: type[sqlite3.Connection] = sqlite3.Connection
) -> sqlite3.Connection:
    """Without a path, it is in memory. Transactions are the caller's to begin."""
    if path and not path.exists():
        make_folder(path.parent)
        with opened(path, os.O_WRONLY | os.O_CREAT):  # SQLite would let anyone read it
            pass
    return sqlite3.connect(
        path or ":memory:",
        busy_seconds,
        isolation_level=None,
        check_same_thread=False,
        factory=factory,
    )


def migrate(database: sqlite3.Connection, path: Path | None, kind: Format) -> None:
    """All the migrations that are due happen, or none."""
    if _version(database, path, kind) < len(kind.migrations):
        with transaction(database):
            # Asked again, since another process may have come first.
            for migration in kind.migrations[_version(database, path, kind) :]:
                if isinstance(migration, str):
                    for statement in migration.split(";"):
                        database.execute(statement)
                else:
                    migration(database)
            database.execute(f"PRAGMA application_id = {kind.application_id}")
            database.execute(f"PRAGMA user_version = {len(kind.migrations)}")
    database.execute("PRAGMA journal_mode = WAL")


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """All the writes inside happen, or none. It may be nested."""
    if database.in_transaction:
        yield database
        return
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield database


@contextmanager
def explained(
    path: Path | None, kind: Format, passing: type[Exception] = TransientError
) -> Iterator[None]:
    """SQLite's errors as ours. `passing` is raised for what may pass, such as a full disk."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise passing(f"cannot use {kind.name} {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise RouterError(f"{kind.name} {path} is damaged ({error}): {kind.if_damaged}") from error


def _version(database: sqlite3.Connection, path: Path | None, kind: Format) -> int:
    application, version, has_tables = database.execute(
        "SELECT *, EXISTS (SELECT 1 FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application or has_tables) and (application != kind.application_id or not version):
        raise RouterError(f"{path} is another program's database, not {kind.name}")
    if version > len(kind.migrations):
        raise RouterError(
            f"{kind.name} {path} has format {version}, and this release reads up to"
            f" {len(kind.migrations)}: upgrade skim-router"
        )
    return int(version)
