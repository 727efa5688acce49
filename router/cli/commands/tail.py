"""router tail"""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.commands.run import Config
from router.errors import RouterError

if TYPE_CHECKING:
    from router.config.settings import Settings

_RANKED = 100


class Band(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


def command(
    config: Config,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Only this topic. Repeatable.")
    ] = None,
    band: Annotated[
        list[Band] | None, typer.Option(case_sensitive=False, help="Only this band. Repeatable.")
    ] = None,
    last: Annotated[
        int, typer.Option(min=0, metavar="N", help="Start with up to N earlier messages.")
    ] = _RANKED,
    once: Annotated[bool, typer.Option("--once", help="Print those, then exit.")] = False,
) -> None:
    """Watch routed messages arrive, ranked by priority."""
    import asyncio
    import signal
    from contextlib import ExitStack, suppress

    from rich.console import Console
    from rich.live import Live

    from router.cli.tail import Board, Lines, View, follow
    from router.connectors.configuration import ConfigFile
    from router.connectors.registry import Connectors
    from router.connectors.tailing import Wanted

    file = ConfigFile(config)
    file.refuse()
    settings, conceal = file.settings, file.variables.conceal
    topics, bands = topic or [], [it.value for it in band or ()]
    # The terminal is put back after a kill, too. A background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with suppress(KeyboardInterrupt), ExitStack() as screen:
            _refuse_unknown(topics, settings)
            follower = Connectors(settings).sink.follower(
                Wanted(frozenset(topics), frozenset(bands))
            )
            view: View = Lines()
            console = Console()
            if sys.stdout.isatty() and not (once or console.is_dumb_terminal):
                live = screen.enter_context(Live(console=console, screen=True, auto_refresh=False))
                title = "  ".join(filter(None, (str(config), ", ".join(topics), ", ".join(bands))))
                view = Board(title, max(last, _RANKED), live)
            asyncio.run(follow(follower, view, last, once=once, conceal=conceal))
    except RouterError as error:
        raise RouterError(conceal(str(error))) from None


def _refuse_unknown(topics: list[str], settings: "Settings") -> None:
    from router.config.mistakes import suggestion
    from router.connectors.tailing import known_topics

    if topics and (known := known_topics(settings)):
        for topic in topics:
            if topic not in known:
                raise RouterError(f"--topic: there is no topic {topic}{suggestion(topic, known)}")
