"""The package as it is shipped, away from the checkout."""

import ast
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT


def imported_packages():
    for path in (ROOT / "router").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (it.name.partition(".")[0] for it in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


@pytest.mark.slow
def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = project["dependencies"] + extras["parquet"] + extras["encoders"]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    own = {"router", "compression", *sys.stdlib_module_names}  # compression came with Python 3.14
    providers = packages_distributions()
    assert not {
        name
        for name in set(imported_packages()) - own
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }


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
