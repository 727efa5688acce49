"""router undo"""

from typing import Annotated

import typer

from router.cli.commands.run import Config


def command(
    config: Config,
    since: Annotated[
        str,
        typer.Option(
            metavar="TIME", help="From when: 2h, 3d, today, 2026-03-01, a full time, or earliest."
        ),
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Do it without asking.")] = False,
) -> None:
    """Put filed mail back where it was, and take the router's marks off."""
    from router.cli.undo import past_time, undo
    from router.connectors.configuration import ConfigFile
    from router.errors import RouterError, TransientError

    start = past_time(since, "--since")
    file = ConfigFile(config)
    file.refuse()
    try:
        undo(file.settings, start, confirmed=yes)
    except TransientError as error:
        cause = file.variables.conceal(str(error))
        raise RouterError(f"{cause}; nothing was lost, so run it again") from None
    except RouterError as error:
        raise RouterError(file.variables.conceal(str(error))) from None
