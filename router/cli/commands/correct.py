"""`router correct`."""

from typing import Annotated

import typer

from router.cli.options import (
    Author,
    ConfigFile,
    ConfiguredModel,
    CorrectionsOption,
    model_at,
    store_at,
)
from router.errors import RouterError


def command(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Messages as for classify, or with --config their ids.",
        ),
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
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Take a mass of moves that waits as corrections.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Withdraw a mass of moves that waits.")
    ] = False,
    by: Author = "",
    corrections: CorrectionsOption = None,
    model: ConfiguredModel = None,
    config: ConfigFile = None,
) -> None:
    """Store messages with their right topics. Given no topic, ask about the least sure ones."""
    from router.cli import correcting
    from router.cli.inputs import input_messages
    from router.connectors.configuration import load

    if sum(map(bool, (topic, no_topic, withdraw, listing, confirm, discard))) > 1:
        raise RouterError(
            "give only one of --topic, --no-topic, --withdraw, --list, --confirm and --discard"
        )
    if inputs and (withdraw or listing or confirm or discard):
        raise RouterError("--withdraw, --list, --confirm and --discard take no INPUT")
    if not inputs and (topic or no_topic):
        raise RouterError("give the message to correct as INPUT, or - for standard input")
    settings = load(config)
    store, model = store_at(corrections, settings), model or settings.model

    if listing:
        correcting.show(store, model)
    elif withdraw:
        correcting.withdraw(withdraw, store, by)
    elif confirm:
        print(f"Confirmed {correcting.counted(correcting.confirm_bursts(store, model, by))}.")
    elif discard:
        correcting.withdraw([it.message.id for it in correcting.waiting(store, model)], store, by)
    elif inputs and (topic or no_topic):
        if not (found := list(input_messages(inputs, settings, by_id=True))):
            raise RouterError(f"{', '.join(inputs)}: holds no message")
        correcting.add(found, topic or (), store, model, by)
    elif "-" in (inputs or ()):
        raise RouterError("standard input is needed for the answers; save the messages to a file")
    else:
        path = model_at(model, settings)
        raws = input_messages(inputs or correcting.filed(settings), settings, by_id=True)
        correcting.step_through(raws, store, path, settings, by)
