import os
import stat

import pytest

from router.storage.atomic import PARTIAL_SUFFIX, PUBLIC, append_lines, write_files
from router.storage.spool import Spool
from router.storage.state import Records, State


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {stat.S_IMODE(it.stat().st_mode) for it in folder.rglob("*") if it.is_file()}


@pytest.mark.parametrize(("folder_mode", "mode"), [(0o755, 0o600), (0o2775, 0o640)])
def test_files_are_private_unless_their_folder_is_shared_with_a_group(tmp_path, folder_mode, mode):
    tmp_path.chmod(folder_mode)
    (tmp_path / f".model{PARTIAL_SUFFIX}").write_bytes(b"left by a kill, open to all")
    write_files({tmp_path / "model": b"words"})
    append_lines(tmp_path / "log", b"line\n")
    Spool(tmp_path / "spool").keep(b"text", None, [])
    with State(tmp_path / "state") as state:
        Records(state, "mail", bytes).put({"key": b"value"})
        assert modes(tmp_path) == {mode}


def test_a_file_with_no_message_in_it_is_left_to_the_umask(tmp_path):
    write_files({tmp_path / "router.yaml": b""}, PUBLIC)
    assert modes(tmp_path) == {0o644}
