"""The commands that make a first model: `router init` and `router train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from router.cli import options
from router.cli.options import flag, option, optional
from router.errors import RouterError


def init(
    config: Path = optional("FILE", "Where to write the configuration.", Path("router.yaml")),
    mailbox: str | None = optional("ADDRESS", "File this mailbox: imaps://USER@HOST."),
    feeds: list[str] | None = optional("FEED", "Route this feed, or this OPML file's. Repeatable."),
    kafka: str | None = optional("SERVERS", "Route between topics of this cluster."),
    input_topic: list[str] | None = optional("NAME", "A Kafka topic to read. Repeatable."),
    topics: Path | None = optional("FILE", "Learn from these descriptions instead of the folders."),
    data: list[str] | None = options.more_data("Learn from these labelled messages."),
    independent: options.Independent = False,
    password_file: Path | None = optional(
        "FILE", "The mailbox's password. Default: ROUTER_IMAP_PASSWORD."
    ),
    token_command: str | None = optional("COMMAND", "Prints an access token, for XOAUTH2."),
    ca_file: Path | None = optional("FILE", "For a server with a private certificate."),
    label: bool = flag("--label", "Set keywords on mail, and move nothing."),
    ready_rules: bool = flag(
        "--ready-rules", "Set newsletters, notifications and auto-replies apart."
    ),
    yes: bool = flag("--yes", "Ask nothing, and let `router run` file the mail."),
    overwrite: bool = flag("--overwrite", "Replace the configuration and its model."),
) -> None:
    """Ask a few questions, test the connection, train, and write a configuration."""
    from router.cli.init.answers import Answers
    from router.cli.init.steps import set_up

    answers = Answers(
        mailbox=mailbox,
        feeds=feeds or [],
        kafka=kafka,
        input_topics=input_topic or [],
        data=data or [],
        topics_file=topics,
        independent=independent,
        password_file=password_file,
        token_command=token_command,
        ca_file=ca_file,
        label=label,
        ready_rules=ready_rules,
    )
    set_up(answers, config, confirmed=yes, overwrite=overwrite)


def train(
    model: Annotated[Path, option("FILE", "Where to write the model.")],
    data: Annotated[list[str] | None, options.DATA] = None,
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
