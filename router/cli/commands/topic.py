"""`router topic`."""

from typing import Annotated, Literal

import typer

from router.cli import options
from router.cli.options import argument, store_at, versions_at
from router.errors import RouterError

_DATA = typer.Option(
    None, "--data", metavar="DATA", help="Training data, if the model records none. Repeatable."
)
_USAGE = {
    "rename": "rename TOPIC NEW_NAME",
    "merge": "merge TOPIC INTO_TOPIC",
    "retire": "retire TOPIC",
    "describe": "describe TOPIC DESCRIPTION",
    "restore": "restore TOPIC",
}
Action = Literal["rename", "merge", "retire", "describe", "restore"]


def command(
    action: Annotated[Action, argument("ACTION", "; ".join(_USAGE.values()))],
    topic: Annotated[str, typer.Argument(metavar="TOPIC")],
    value: Annotated[str | None, argument("[VALUE]", "The other name, or the description.")] = None,
    config: options.ConfigFile = None,
    model: options.ConfiguredModel = None,
    corrections: options.CorrectionsOption = None,
    data: list[str] | None = _DATA,
    force: options.Force = False,
    by: options.Author = "",
) -> None:
    """Rename, merge, retire or describe a topic, in the model and the corrections together."""
    if (value is None) != (action in ("retire", "restore")):
        raise RouterError(f"write it as: router topic {_USAGE[action]}")

    from router.cli.show.learning import show_outcome
    from router.connectors.configuration import load
    from router.corrections.topic_changes import TopicChange
    from router.model.contents import Sources
    from router.training.learn.data import recorded_data
    from router.training.learn.updater import Updater

    settings = load(config)
    store_at(corrections, settings)  # where the change is kept
    versions = versions_at(model, corrections, settings, by)
    given = recorded_data(versions.backlog(), settings, Sources(tuple(data))) if data else None
    change = TopicChange(action, topic, value or "", by)
    outcome = Updater(versions, given).learn([change], force=force)
    show_outcome(
        outcome, versions.path, f"{topic} stays as it is. To change it anyway, add --force"
    )
