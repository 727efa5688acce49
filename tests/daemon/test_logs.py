import json
import os
import pty
import subprocess
import sys

SCRIPT = """
import logging, structlog
from router.daemon.logs import configure_logs
configure_logs(lambda text: text.replace("hunter2", "${KEY}"), worker=3)
structlog.get_logger().error("cannot read", file="a\\x1b[2Jb", cause="hunter2 is wrong")
logging.getLogger("library").warning("from a %s", "library")
"""


def test_a_pipe_gets_json_lines_from_us_and_from_libraries():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    ours, theirs = map(json.loads, done.stderr.splitlines())
    assert (ours["cause"], ours["level"], ours["worker"]) == ("${KEY} is wrong", "error", 3)
    assert (theirs["event"], theirs["logger"]) == ("from a library", "library")
    assert done.stdout == b""


def test_a_terminal_gets_colour_but_no_escape_from_a_files_name():
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", SCRIPT], stderr=terminal, env={}, check=True)
    shown = os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
    assert b"\x1b[31m" in shown and b"\x1b[2J" not in shown and b"a\\x1b[2Jb" in shown
