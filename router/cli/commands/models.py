"""`router models`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from router.cli.options import (
    AsJson,
    Author,
    ConfigFile,
    ConfiguredModel,
    CorrectionsOption,
    versions_at,
)
from router.errors import RouterError
from router.terminal import printable


class Action(StrEnum):
    LIST = "list"
    USE = "use"


def command(
    action: Annotated[Action, typer.Argument(metavar="ACTION", help="list; use ID")],
    model_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    config: ConfigFile = None,
    model: ConfiguredModel = None,
    corrections: CorrectionsOption = None,
    as_json: AsJson = False,
    by: Author = "",
) -> None:
    """List the versions of a model, or put one of them in use."""
    if (model_id is None) != (action == Action.LIST):
        raise RouterError("write it as: router models list, or router models use ID")

    from router.cli.show.learning import show_switch
    from router.connectors.configuration import load
    from router.corrections.topic_changes import TopicChange

    versions = versions_at(model, corrections, load(config), by)
    if model_id is not None:
        show_switch(versions.use(model_id), f"{versions.path} is now model")
        return
    history = versions.backlog().history
    if not (newest_first := list(history.versions.values())[::-1]):
        raise RouterError(f"there is no model {versions.path}; `router train` makes one")
    if as_json:
        rows = [
            {"id": it.id, "made_at": it.made_at, "state": history.state(it.id)}
            for it in newest_first
        ]
        print(json.dumps(rows))
        return
    for it in newest_first:
        changes = (str(TopicChange(*change))[:60] for change in it.changes or ())
        labelled = [f"model-labelled: {it.llm_answers:,}"] * bool(it.llm_answers)
        holds = ", ".join([f"answers: {len(it.answers):,}", *labelled, *changes])
        print(
            printable(f"{it.id}  {it.made_at}  {history.state(it.id):<9}  {it.made_by:<5}  {holds}")
        )
