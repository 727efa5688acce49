"""`router train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from router.cli.options import (
    ConfigFile,
    EncoderName,
    Independent,
    NoTopic,
    OptionalData,
    Split,
    SplitChoice,
    TextColumns,
    TopicColumn,
)
from router.errors import RouterError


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
    independent: Independent = False,
    encoder: EncoderName = None,
    none: NoTopic = None,
    evidence: Annotated[
        Literal["learned", "log-odds"],
        typer.Option(help="What the machines add up. log-odds is Lee's."),
    ] = "learned",
    svm: Annotated[
        Literal["tf-idf", "dumais"],
        typer.Option(help="The fallback. dumais is the 300-word binary SVM."),
    ] = "tf-idf",
    config: ConfigFile = None,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Learn topics from labelled messages, descriptions or both, and write one model file."""
    if not (data or topics):
        raise typer.BadParameter("give labelled messages as DATA, or descriptions by --topics FILE")
    by_papers = (evidence, svm) != ("learned", "tf-idf")
    if (topics or unlabelled or encoder or independent) and by_papers:
        raise RouterError(
            "the papers' methods learn from examples alone: "
            "leave out --evidence and --svm, or else --topics, --unlabelled, --encoder and "
            "--independent"
        )

    from router.cli.show.training import next_step, train_aloud
    from router.connectors.configuration import load
    from router.model.contents import Sources
    from router.training.start.sources import load_sources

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
    hints = replace(hints, independent=independent)
    trained = train_aloud(examples, hints, sources, settings, model, evidence=evidence, svm=svm)
    print(f"Next: {next_step(trained, model)}")
