"""Why kernels are not cached by Numba's public `cache=True`.

It also stops at a damaged cache, which tests/test_installing.py holds ours to surviving. If the
test below fails on Numba's own result, Numba has learnt this, and less of ours is needed.
"""

import os
import subprocess
import sys

import pytest

CALLER = """
import numba
from router.kernels.compiled import kernel
from router_example import callee

@kernel
def ours():
    return callee()

@numba.njit(cache=True)
def numbas():
    return callee()
"""
CALLEE = "import numba\n@numba.njit\ndef callee():\n    return {}\n"
MAIN = """
import pathlib
from router.kernels import compiled
compiled._ROOT = pathlib.Path.cwd()
from caller import numbas, ours
print(ours(), numbas(), len(ours.stats.cache_hits))
"""


@pytest.mark.slow
def test_a_kernel_is_cached_until_a_callee_in_another_file_changes(tmp_path):
    def run(returned):
        (tmp_path / "router_example.py").write_text(CALLEE.format(returned))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = sys.executable, "-B", "-c", MAIN
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert run(1) == ["1", "1", "0"]
    assert run(1) == ["1", "1", "1"]
    assert run(2) == ["2", "1", "0"]


CHAIN = """
from router.kernels.compiled import inlined, kernel

def plus_one(inner):
    return inlined(lambda: inner() + 1)

last = inlined(lambda: 0)
for _ in range({}):
    last = plus_one(last)
print(kernel(lambda: last())())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("callees", "notices"), [(1, 0), (19, 1)])
def test_a_long_compilation_says_what_it_is_waiting_for(tmp_path, callees, notices):
    (script := tmp_path / "chain.py").write_text(CHAIN.format(callees))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == f"{callees}\n"
    assert done.stderr.count("RouterWarning: compiling the kernels") == notices
