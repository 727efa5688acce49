"""`router correct`."""

from typing import Annotated

import typer

from router.cli.correction_options import ConfiguredModel, CorrectionsFile, model_at, store_at
from router.cli.model_options import ConfigFile
from router.errors import RouterError


def command(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="Messages, in any form that classify takes."),
    ] = None,
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A right topic of every INPUT, new or not. Repeatable."),
    ] = None,
    no_topic: Annotated[
        bool, typer.Option("--no-topic", help="Every INPUT belongs to no topic.")
    ] = False,
    withdraw: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Take this message's correction back. Repeatable."),
    ] = None,
    listing: Annotated[
        bool, typer.Option("--list", help="Print the corrections that stand.")
    ] = False,
    corrections: CorrectionsFile = None,
    model: ConfiguredModel = None,
    config: ConfigFile = None,
) -> None:
    """Store messages with their right topics. Given no topic, ask about the least sure ones."""
    from router.connectors.configuration import load
    from router.training.corrections import actions

    if sum(map(bool, (topic, no_topic, withdraw, listing))) > 1:
        raise RouterError("give only one of --topic, --no-topic, --withdraw and --list")
    if inputs and (withdraw or listing):
        raise RouterError("--withdraw and --list take no INPUT")
    if not inputs and (topic or no_topic):
        raise RouterError("give the message to correct as INPUT, or - for standard input")
    settings = load(config)
    store = store_at(corrections, settings)
    if listing:
        actions.show(store)
    elif withdraw:
        actions.withdraw(withdraw, store)
    elif topic or no_topic:
        actions.add(inputs or (), topic or (), store, model or settings.model)
    else:
        actions.step_through(inputs or (), store, model_at(model, settings), settings)
