"""`router init`."""

from pathlib import Path

import typer

from router.cli.options import Independent, flag, optional

_DATA = typer.Option(
    None, "--data", metavar="DATA", help="Learn from these labelled messages. Repeatable."
)


def command(
    config: Path = optional("FILE", "Where to write the configuration.", Path("router.yaml")),
    mailbox: str | None = optional("ADDRESS", "File this mailbox: imaps://USER@HOST."),
    feeds: list[str] | None = optional("FEED", "Route this feed, or this OPML file's. Repeatable."),
    kafka: str | None = optional("SERVERS", "Route between topics of this cluster."),
    input_topic: list[str] | None = optional("NAME", "A Kafka topic to read. Repeatable."),
    topics: Path | None = optional("FILE", "Learn from these descriptions instead of the folders."),
    data: list[str] | None = _DATA,
    independent: Independent = False,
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
