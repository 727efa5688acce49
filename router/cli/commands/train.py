"""`router train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from router.cli import options
from router.cli.options import option, optional
from router.errors import RouterError


def command(
    model: Annotated[Path, option("FILE", "Where to write the model.")],
    data: options.OptionalData = None,
    topics: Path | None = optional("FILE", "YAML with a line `topic: description` for each topic."),
    unlabelled: list[str] | None = optional(
        "DATA", "Messages like those to be routed. Default: the input of --config. Repeatable."
    ),
    independent: options.Independent = False,
    encoder: options.EncoderName = None,
    none: options.NoTopic = None,
    evidence: Literal["learned", "log-odds"] = optional(
        None, "What the machines add up. log-odds is Lee's.", "learned"
    ),
    svm: Literal["tf-idf", "dumais"] = optional(
        None, "The fallback. dumais is the 300-word binary SVM.", "tf-idf"
    ),
    config: options.ConfigFile = None,
    text_column: options.TextColumns = None,
    topic_column: options.TopicColumn = None,
    split: options.SplitChoice = "train",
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
        split=split,
    )
    examples, hints = load_sources(sources, settings, may_sample=not by_papers)
    hints = replace(hints, independent=independent)
    trained = train_aloud(examples, hints, sources, settings, model, evidence=evidence, svm=svm)
    print(f"Next: {next_step(trained, model)}")
