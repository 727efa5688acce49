"""`router learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.options import (
    ConfiguredModel,
    CorrectionsOption,
    Force,
    NoTopic,
    Split,
    SplitChoice,
    TextColumns,
    TopicColumn,
    model_at,
    store_at,
)
from router.errors import RouterError
from router.terminal import printable

if TYPE_CHECKING:
    from router.corrections.file import CorrectionsFile
    from router.training.learn.updater import Updater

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
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Update a model from its training data and the corrections."""
    from router.connectors.configuration import ConfigFile, Settings

    if approve + reject + rollback > 1:
        raise RouterError("give only one of --approve, --reject and --rollback")
    if file := config and ConfigFile(config):
        file.refuse()
    settings = file.settings if file else Settings()
    path = model_at(model, settings)
    if reject:
        has_store = corrections or settings.learn.corrections
        _reject(path, store_at(corrections, settings) if has_store else None)
        return
    if approve or rollback:
        print(printable(_choose_version(path, approve=approve)))
        return
    keeps_running = config is not None and not once
    if force and keeps_running:
        raise RouterError("--force is for one update: with --config, add --once")
    if not data and (none or text_column or topic_column):
        raise RouterError("--none and the column options need DATA")
    store = store_at(corrections, settings)
    if not (config or topics or store.path.exists()):
        raise RouterError(f"the corrections {store.path} do not exist; `router correct` adds one")

    from router.daemon.logs import configure_logs
    from router.daemon.signals import stop_quietly

    if keeps_running:
        stop_quietly()
    from router.cli.correcting import confirm_bursts
    from router.cli.show.learning import show_outcome
    from router.model.contents import Sources
    from router.training.learn import service
    from router.training.learn.data import given_data
    from router.training.learn.updater import Updater

    given = None
    if data:
        sources = Sources(
            data=tuple(data),
            none=tuple(none or ()),
            text_columns=tuple(text_column or ()),
            topic_column=topic_column,
            split=split.value,
        )
        given = given_data(sources, path, settings)
    updater = Updater(settings, path, store, (lambda: given) if given else None)
    if topics:
        _describe(topics, updater)
    if file:
        configure_logs(file.variables.conceal)
    if file and keeps_running:
        service.keep_learning(updater, file, at_start=True)
    service.drain_feedback(store, settings)
    if force:
        confirm_bursts(store)
    show_outcome(updater.learn(force=force), path, _IF_REFUSED)


def _reject(path: Path, store: "CorrectionsFile | None") -> None:
    from router.training.learn.updater import reject

    taken_back = reject(path, store, origin="command")
    print(
        printable(f"Rejected the candidate. {path} is unchanged, and the corrections stay stored.")
    )
    for change in taken_back:
        print(printable(f"Taken back: {change.action} {change.topic} {change.value}".rstrip()))


def _choose_version(path: Path, *, approve: bool) -> str:
    from router.training.learn import versions

    if approve:
        return f"Approved model {versions.approve(path)}, which is now {path}."
    return f"Rolled {path} back to model {versions.roll_back(path)}."


def _describe(topics_file: Path, updater: "Updater") -> None:
    """Stored among the corrections, so that every later update keeps them."""
    from router.corrections.topic_changes import TopicChange
    from router.model.store import load
    from router.training.learn.topics import checked
    from router.training.start.topics_file import read_topics

    model, earlier = load(updater.path), updater.store.read().changes
    changes = [
        TopicChange("describe", topic, text, origin="command")
        for topic, text in read_topics(topics_file).items()
        # The file may be the one that it was trained with, which has the old names.
        if earlier.current(topic) == topic and text != model.manifest.descriptions.get(topic)
    ]
    updater.store_changes([checked(it, model.topics, earlier, updater.settings) for it in changes])
