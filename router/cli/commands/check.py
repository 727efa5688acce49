"""router check"""

from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Annotated

import typer

from router.cli.commands.run import Config
from router.errors import RouterError
from router.terminal import printable

_NAMES_SHOWN = 8


def command(
    config: Config,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try the broker or mailbox, and show its state.")
    ] = False,
    ingest: Annotated[
        bool, typer.Option("--ingest", help="Check it for `router ingest`, which needs no model.")
    ] = False,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA", help="Show what it would route differently. Repeatable."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For --against: the configuration or model now live."),
    ] = None,
) -> None:
    """Report every mistake in a configuration and its model, changing nothing."""
    import asyncio

    from router.config.load import ConfigFile
    from router.daemon.checks import check_forwarding, check_routing

    file = ConfigFile(config)
    settings, model_id, topics, destinations = (check_forwarding if ingest else check_routing)(file)

    def say(line: str) -> None:
        print(printable(file.variables.conceal(line)))

    if not ingest:
        say(f"model {model_id}: {len(topics)} topics")
        more = len(destinations) - _NAMES_SHOWN
        shown = ", ".join(destinations[:_NAMES_SHOWN])
        say(f"destinations: {shown}" + (f" and {more} more" if more > 0 else ""))
    has_mailbox = settings.input.imap or settings.output.imap
    if connect and has_mailbox:
        from router.connectors.imap.probe import probe as probe_mailbox

        for line in probe_mailbox(settings, destinations):
            say(line)
    if connect and (settings.input.is_kafka or settings.output.is_kafka):
        from router.connectors.kafka.probe import probe

        found = asyncio.run(probe(settings, destinations if settings.output.is_kafka else []))
        for line in found.lines:
            say(line)
        if not found.ok:
            raise RouterError(f"{config} is valid, but the broker is not ready for it")
    elif connect and not has_mailbox:
        say("no broker to try: neither the input nor the output is Kafka")
    if against:
        from router.cli.against import show_differences

        with redirect_stdout(StringIO()) as report:
            show_differences(settings, against, baseline)
        print(file.variables.conceal(report.getvalue()), end="")
    print(f"{printable(str(config))}: OK")
