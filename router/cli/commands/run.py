"""router run"""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path, typer.Option(metavar="FILE", help="The YAML configuration.")]
Once = Annotated[bool, typer.Option("--once", help="Drain what is there, then exit.")]


def command(
    config: Config,
    once: Once = False,
    workers: Annotated[
        int, typer.Option(min=1, metavar="N", help="Processes to run, for a Kafka input.")
    ] = 1,
) -> None:
    """Route messages from the configured input to the configured output."""
    from router.daemon.signals import stop_quietly

    stop_quietly()
    if workers == 1:
        from router.daemon.service import route

        route(config, once=once)
    else:
        from router.daemon.supervisor import supervise

        supervise(config, workers, once=once)
