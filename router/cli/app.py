"""The `router` program: gathers the commands, and turns errors into one line."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable

import typer

from router.cli.commands import daemon, messages, starting, teaching, trials
from router.cli.options import flag
from router.errors import RouterError, TransientError
from router.terminal import printable, say

# In the order of --help. Each imports what it needs when it runs, so the program starts quickly.
COMMANDS: list[Callable[..., None]] = [
    trials.demo,
    starting.init,
    starting.train,
    messages.discover,
    messages.classify,
    trials.evaluate,
    messages.words,
    messages.explain,
    trials.inspect,
    trials.tune,
    daemon.run,
    daemon.check,
    daemon.ingest,
    daemon.replay,
    daemon.tail,
    daemon.undo,
    teaching.correct,
    teaching.learn,
    teaching.topic,
    teaching.models,
    daemon.serve,
    trials.compare,
    trials.reproduce,
]


def build() -> typer.Typer:
    app = typer.Typer(
        help="Route email and news by topic, reading only as many words as it takes.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(_options)
    for command in COMMANDS:
        app.command()(command)
    return app


def _options(show_version: bool = flag("--version", "Show the version and exit.")) -> None:
    if show_version:
        from importlib.metadata import version

        print(f"skim-router {version('skim-router')}")
        raise typer.Exit


def main() -> None:
    atexit.register(gc.freeze)  # collecting Numba's objects on the way out takes most of a second
    if isinstance(sys.stdout, io.TextIOWrapper):  # a subject may not fit the terminal's charset
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"router: {printable(str(message))}\n"
    try:
        build()(prog_name="router")
    except BrokenPipeError:
        # Python would complain again when it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (RouterError, TransientError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        say(*(f"router: {line}" for line in cause.split("\n")))
        sys.exit(1)
