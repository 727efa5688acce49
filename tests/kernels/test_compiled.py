"""Why kernels are not cached by Numba's public `cache=True`.

It also stops at a damaged cache, which tests/test_installing.py holds ours to surviving. If the
test below fails on Numba's own result, Numba has learnt this, and less of ours is needed.
"""

import os
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from router.kernels.compiled import called, kernel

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


class Tables(NamedTuple):
    cube: np.ndarray
    flags: np.ndarray


def mark(tables, at):
    cube, flags = tables
    cube[1, at, 2] += cube[0, -1, at] + min(cube[0, 0, 1], at) + int(max(at, 2.5))
    flags[np.uint8(at)] = flags[-1] or not flags[0]


mark_in_kernel = called(mark)


def mark_all(tables):
    for at in range(3):
        mark_in_kernel(tables, at)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_are_read_and_written_as_in_python(order):
    cube = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    plain, ours, numbas = (Tables(cube.copy(order), np.zeros(5, bool)) for _ in range(3))
    kernel(mark_all)(ours)
    of_the_program = numba.njit(mark)  # how ours are compiled must not touch it
    for at in range(3):
        mark(plain, at)
        of_the_program(numbas, at)
    for expected, *found in zip(plain, ours, numbas, strict=True):
        assert np.array_equal(found, [expected] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("at", [-1, 3])
def test_bounds_checks_catch_an_index_outside_either_end(tmp_path, at):
    (script := tmp_path / "outside.py").write_text(
        "import numpy\nfrom router.kernels.compiled import kernel\n"
        f"kernel(lambda table, at: table[0, at])(numpy.zeros((2, 3)), {at})"
    )
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert "IndexError" in done.stderr
