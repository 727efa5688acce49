import sqlite3
from contextlib import closing

import pytest

from router.errors import RouterError
from router.storage.database import Format, connect, migrate

FIRST = "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('kept');"
SECOND = "ALTER TABLE notes ADD COLUMN author TEXT DEFAULT 'nobody';"


def notes(path, *migrations, application_id=7):
    with closing(connect(path, 1)) as database:
        migrate(database, path, Format("the notes", application_id, migrations, "delete it"))
        return database.execute("SELECT * FROM notes").fetchall()


def test_an_older_file_gets_only_the_migrations_that_it_lacks(tmp_path):
    assert notes(tmp_path / "notes", FIRST) == [("kept",)]
    for _ in range(2):
        assert notes(tmp_path / "notes", FIRST, SECOND) == [("kept", "nobody")]


def test_a_migration_that_fails_leaves_the_file_as_it_was(tmp_path):
    notes(tmp_path / "notes", FIRST)
    with pytest.raises(sqlite3.OperationalError):
        notes(tmp_path / "notes", FIRST, SECOND, lambda database: database.execute("nonsense"))
    assert notes(tmp_path / "notes", FIRST) == [("kept",)]


def test_a_newer_file_and_another_programs_are_refused(tmp_path):
    notes(tmp_path / "notes", FIRST, SECOND)
    with pytest.raises(RouterError, match="has format 2, and this release reads up to 1"):
        notes(tmp_path / "notes", FIRST)
    with pytest.raises(RouterError, match="another program's database"):
        notes(tmp_path / "notes", FIRST, SECOND, application_id=8)
