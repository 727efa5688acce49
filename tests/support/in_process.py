"""A `router` command inside the test's process, which saves starting Python again."""

import structlog
from typer.testing import CliRunner

from router.cli.app import build


def command(*arguments, typed=None):
    """What it printed, on either stream. A RouterError is raised."""
    logging = structlog.get_config()
    try:
        done = CliRunner().invoke(build(), [*map(str, arguments)], typed, catch_exceptions=False)
    finally:
        structlog.configure(**logging)  # some commands set up their own
    assert done.exit_code == 0, done.output
    return done.output
