"""The package as it is shipped, away from the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.needs import ROOT


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, ROOT], check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    wanted = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "router").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted <= set(archive.namelist())


@pytest.mark.slow
def test_kernels_run_when_their_cache_is_damaged(tmp_path):
    def printed():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, script], env=environment, text=True)

    script = tmp_path / "double.py"
    script.write_text(
        "from router.kernels.compiled import kernel\nprint(kernel(lambda it: 2 * it)(21))"
    )
    assert printed() == "42\n"
    cached = list(tmp_path.rglob("*.nb[ic]"))
    assert cached
    for path in cached:
        path.write_bytes(path.read_bytes()[:20])
    assert printed() == "42\n"
