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
    yes: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="It fits this topic, whatever the others. Repeatable."),
    ] = None,
    no: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="It does not, whatever the others. Repeatable."),
    ] = None,
    withdraw: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Take this message's correction back. Repeatable."),
    ] = None,
    withdraw_llm: Annotated[
        bool, typer.Option("--withdraw-llm", help="Take back every model-labelled answer.")
    ] = False,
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

    answers = {"--topic": topic, "--no-topic": no_topic, "--yes" if yes else "--no": yes or no}
    others = {"--withdraw": withdraw, "--withdraw-llm": withdraw_llm, "--list": listing}
    others |= {"--confirm": confirm, "--discard": discard}
    if len(given := [flag for flag, value in (answers | others).items() if value]) > 1:
        raise RouterError(f"give only one of {' and '.join(given)}")
    if inputs and any(others.values()):
        raise RouterError("--withdraw, --list, --confirm and --discard take no INPUT")
    if not inputs and any(answers.values()):
        raise RouterError("give the message to correct as INPUT, or - for standard input")
    if both := {*(yes or ())} & {*(no or ())}:
        raise RouterError(f"{min(both)} cannot have both --yes and --no")
    settings = load(config)
    store, model = store_at(corrections, settings), model or settings.model

    if listing:
        correcting.show(store, model)
    elif withdraw:
        correcting.withdraw(withdraw, store, by)
    elif withdraw_llm:
        correcting.withdraw_llm(store, by)
    elif confirm:
        print(f"Confirmed {correcting.counted(correcting.confirm_bursts(store, model, by))}.")
    elif discard:
        correcting.withdraw([it.message.id for it in correcting.waiting(store, model)], store, by)
    elif inputs and given:
        if not (found := list(input_messages(inputs, settings, by_id=True))):
            raise RouterError(f"{', '.join(inputs)}: holds no message")
        judged = (no or []) if yes or no else None
        correcting.add(found, topic or yes or (), judged, store, model, by)
    elif "-" in (inputs or ()):
        raise RouterError("standard input is needed for the answers; save the messages to a file")
    else:
        path = model_at(model, settings)
        raws = input_messages(inputs or correcting.filed(settings), settings, by_id=True)
        correcting.step_through(raws, store, path, settings, by)
