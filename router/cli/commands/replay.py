"""router replay"""

from typing import Annotated

import typer

from router.cli.commands.run import Config
from router.errors import RouterError, TransientError
from router.terminal import printable


def command(
    config: Config,
    unrouted: Annotated[
        bool, typer.Option("--unrouted", help="The unrouted messages, not the dead letters.")
    ] = False,
) -> None:
    """Route the dead letters again, with today's model and settings."""
    import asyncio

    from router.connectors.configuration import ConfigFile
    from router.daemon.assembly import replay
    from router.daemon.checks import check_routing
    from router.daemon.logs import configure_logs
    from router.daemon.runtime import routing_runtime

    file = ConfigFile(config)
    settings, model, *_ = check_routing(file)
    configure_logs(file.variables.conceal)
    try:
        done, counts = asyncio.run(replay(routing_runtime(settings, model), unrouted=unrouted))
    except (RouterError, TransientError) as error:
        raise RouterError(file.variables.conceal(str(error))) from None
    summary = ", ".join(f"{counts[it]} {it}" for it in ("routed", "unrouted", "unreadable"))
    print(printable(f"replayed {counts.total()} from {done.origin}: {summary}"))
    for remark, count in sorted(done.remarks().items()):
        if count:
            print(printable(f"{count} {remark}"))
