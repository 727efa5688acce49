"""`router train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from router.cli.options import (
    ConfigFile,
    EncoderName,
    NoTopic,
    OptionalData,
    Split,
    SplitChoice,
    TextColumns,
    TopicColumn,
)
from router.errors import RouterError


class Evidence(StrEnum):
    LEARNED = "learned"
    LOG_ODDS = "log-odds"


class Svm(StrEnum):
    TF_IDF = "tf-idf"
    DUMAIS = "dumais"


def command(
    model: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")],
    data: OptionalData = None,
    topics: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="YAML with a line `topic: description` for each topic."),
    ] = None,
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA",
            help="Messages like those to be routed. Default: the input of --config. Repeatable.",
        ),
    ] = None,
    encoder: EncoderName = None,
    none: NoTopic = None,
    evidence: Annotated[
        Evidence, typer.Option(help="What the machines add up. log-odds is Lee's.")
    ] = Evidence.LEARNED,
    svm: Annotated[
        Svm, typer.Option(help="The fallback. dumais is the 300-word binary SVM.")
    ] = Svm.TF_IDF,
    config: ConfigFile = None,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Learn topics from labelled messages, descriptions or both, and write one model file."""
    if not (data or topics):
        raise typer.BadParameter("give labelled messages as DATA, or descriptions by --topics FILE")
    by_papers = (evidence, svm) != (Evidence.LEARNED, Svm.TF_IDF)
    if (topics or unlabelled or encoder) and by_papers:
        raise RouterError(
            "the papers' methods learn from examples alone: "
            "leave out --evidence and --svm, or else --topics, --unlabelled and --encoder"
        )

    from router.cli.show.console import progress_bar
    from router.cli.show.learning import warn
    from router.cli.show.training import show_training
    from router.connectors.configuration import load
    from router.model.contents import Sources
    from router.training.learn.data import TrainingData
    from router.training.learn.updater import install_trained
    from router.training.start.sources import load_sources, recorded
    from router.training.train.trainer import train

    settings = load(config)
    sources = Sources(
        data=tuple(data or ()),
        none=tuple(none or ()),
        unlabelled=tuple(unlabelled or ()),
        topics_file=str(topics) if topics else None,
        encoder=encoder,
        text_columns=tuple(text_column or ()),
        topic_column=topic_column,
        split=split.value,
    )
    examples, hints = load_sources(sources, settings, may_sample=not by_papers)
    with progress_bar() as progress:
        trained = train(examples, hints, evidence=evidence.value, svm=svm.value, progress=progress)
    kept = TrainingData(examples, hints, recorded(sources))
    live, notes = install_trained(trained, kept, model, settings)
    show_training(trained, examples, settings, model, live.id)
    warn(notes)
