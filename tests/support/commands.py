"""The `router` program, run as a user runs it."""

import subprocess
import sys
import time

ROUTER = [sys.executable, "-m", "router"]


def router(*arguments, check=True, timeout=300, **options):
    done = subprocess.run(
        [*ROUTER, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(0.05)
    return result
