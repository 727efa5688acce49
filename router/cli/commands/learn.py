"""`router learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.options import (
    ConfiguredModel,
    CorrectionsOption,
    Force,
    NoTopic,
    SplitChoice,
    TextColumns,
    TopicColumn,
    store_at,
    versions_at,
)
from router.errors import RouterError
from router.terminal import printable

if TYPE_CHECKING:
    from router.corrections.topic_changes import TopicChange
    from router.training.learn.versions import Versions

_IF_REFUSED = "the corrections stay stored. Withdraw the wrong ones, or take the model with --force"


def command(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...", help="The training data. Default: what the model was trained on."
        ),
    ] = None,
    corrections: CorrectionsOption = None,
    model: ConfiguredModel = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The daemon's YAML. Keep learning as corrections come."),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="With --config: learn what is there, then exit.")
    ] = False,
    topics: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="YAML with descriptions of topics to add or reword."),
    ] = None,
    force: Force = False,
    approve: Annotated[
        bool, typer.Option("--approve", help="Put the model that waits for approval in use.")
    ] = False,
    reject: Annotated[
        bool, typer.Option("--reject", help="Delete the model that waits for approval.")
    ] = False,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Swap the model with the one that it replaced.")
    ] = False,
    none: NoTopic = None,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = "train",
) -> None:
    """Update a model from its training data and the corrections."""
    from router.cli.show.learning import show_outcome, show_switch
    from router.connectors.configuration import ConfigFile, Settings

    if approve + reject + rollback > 1:
        raise RouterError("give only one of --approve, --reject and --rollback")
    if file := config and ConfigFile(config):
        file.refuse()
    settings = file.settings if file else Settings()
    versions = versions_at(model, corrections, settings)
    path = versions.path
    if reject:
        taken_back = versions.reject()
        print(
            printable(
                f"Rejected the candidate. {path} is unchanged, and the corrections stay stored."
            )
        )
        for it in taken_back:
            print(printable(f"Taken back: {it}"))
        return
    if approve:
        show_switch(versions.approve(), f"Approved the candidate. {path} is now model")
        return
    if rollback:
        show_switch(versions.roll_back(), f"Rolled {path} back to model")
        return
    keeps_running = config is not None and not once
    if force and keeps_running:
        raise RouterError("--force is for one update: with --config, add --once")
    if not data and (none or text_column or topic_column):
        raise RouterError("--none and the column options need DATA")
    store = versions.require_corrections() if settings.llm else store_at(corrections, settings)
    if not (config or topics or store.path.exists()):
        raise RouterError(f"the corrections {store.path} do not exist; `router correct` adds one")

    from router.daemon.logs import configure_logs
    from router.daemon.signals import stop_quietly

    if keeps_running:
        stop_quietly()
    from router.cli.correcting import confirm_bursts
    from router.model.contents import Sources
    from router.training.learn import service
    from router.training.learn.data import recorded_data
    from router.training.learn.updater import Updater

    given = None
    if data:
        sources = Sources(
            data=tuple(data),
            none=tuple(none or ()),
            text_columns=tuple(text_column or ()),
            topic_column=topic_column,
            split=split,
        )
        given = recorded_data(versions.backlog(), settings, sources)
    updater = Updater(versions, given)
    described = _descriptions(topics, versions) if topics else []
    if file:
        configure_logs(file.variables.conceal)
    if file and keeps_running:
        service.keep_learning(updater, file, first=described)
    service.drain_feedback(store, settings)
    if force:
        confirm_bursts(store, path)
    show_outcome(updater.learn(described, force=force), path, _IF_REFUSED)


def _descriptions(topics_file: Path, versions: "Versions") -> list["TopicChange"]:
    from router.corrections.topic_changes import TopicChange
    from router.model.store import load
    from router.training.start.topics_file import read_topics

    model, earlier = load(versions.path), versions.backlog().standing.changes
    return [
        TopicChange("describe", topic, text)
        for topic, text in read_topics(topics_file).items()
        # The file may be the one that it was trained with, which has the old names.
        if earlier.current(topic) == topic and text != model.manifest.descriptions.get(topic)
    ]
