import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from router.errors import RouterError
from router.storage.state import Records, State


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "router.state"


def test_entries_outlive_a_kill(path):
    script = (
        "import os, pathlib, sys; from router.storage.state import Records, State\n"
        "state = State(pathlib.Path(sys.argv[1])); n = Records(state, 'n', int); n.put({'a': 1})\n"
        "with state.transaction(): n.put({'b': 2}); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    with State(path) as state:
        assert Records(state, "n", int).all() == {"a": 1}


def test_namespaces_keep_entries_apart():
    with State(None) as state:
        n, m = Records(state, "n", int), Records(state, "m", int)
        n.put({"a%": 1, "a%\udcff": 2, "ab": 3})
        m.put({"a%": 4})
        assert n.all() == {"a%": 1, "a%\udcff": 2, "ab": 3}
        n.delete(["a%", "a%\udcff", "absent"])
        assert (n.all(), n.get("a%"), m.get("a%")) == ({"ab": 3}, None, 4)


def test_a_failed_transaction_changes_nothing():
    with State(None) as state:
        records = Records(state, "n", int)
        records.put({"a": 1})
        with pytest.raises(KeyError), state.transaction():
            records.delete(["a"])
            raise KeyError
        assert records.get("a") == 1


@pytest.mark.slow
def test_two_routers_cannot_share_a_file(path):
    State(path).close()
    with State(path), pytest.raises(RouterError, match="another router is using it"):
        State(path)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("PRAGMA user_version = 99", "upgrade skim-router"),
        ("PRAGMA application_id = 7", "another program's database"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(path, statement, expected):
    State(path).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute(statement)
    with pytest.raises(RouterError, match=expected):
        State(path)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("my notes\n" * 100)
    with pytest.raises(RouterError, match="not a database"):
        State(path)
    assert path.read_text() == "my notes\n" * 100


@pytest.mark.parametrize("entries", [1, 30, 200])
@pytest.mark.parametrize("lost", [1, 512, 1000, 4096, 5000])
def test_a_file_that_is_cut_short_is_refused_in_one_line(path, entries, lost):
    with State(path) as state:
        Records(state, "n", bytes).put({str(number): b"x" * 100 for number in range(entries)})
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(RouterError, match=r"state file .*(damaged|malformed)"):
        State(path)
