"""`router init`."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.options import Independent


def command(
    config: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write the configuration.")
    ] = Path("router.yaml"),
    mailbox: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="File this mailbox: imaps://USER@HOST.")
    ] = None,
    feeds: Annotated[
        list[str] | None,
        typer.Option(metavar="FEED", help="Route this feed, or this OPML file's. Repeatable."),
    ] = None,
    kafka: Annotated[
        str | None, typer.Option(metavar="SERVERS", help="Route between topics of this cluster.")
    ] = None,
    input_topic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A Kafka topic to read. Repeatable.")
    ] = None,
    topics: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Learn from these descriptions instead of the folders."),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(
            "--data", metavar="DATA", help="Learn from these labelled messages. Repeatable."
        ),
    ] = None,
    independent: Independent = False,
    password_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The mailbox's password. Default: ROUTER_IMAP_PASSWORD."),
    ] = None,
    token_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Prints an access token, for XOAUTH2.")
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a server with a private certificate.")
    ] = None,
    label: Annotated[
        bool, typer.Option("--label", help="Set keywords on mail, and move nothing.")
    ] = False,
    ready_rules: Annotated[
        bool,
        typer.Option(
            "--ready-rules", help="Set newsletters, notifications and auto-replies apart."
        ),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Ask nothing, and let `router run` file the mail.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the configuration and its model.")
    ] = False,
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
