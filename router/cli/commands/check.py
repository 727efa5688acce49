"""router check"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.options import Config
from router.terminal import printable

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.model.contents import StoredModel

_NAMES_SHOWN = 8


def command(
    config: Config,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try the broker or mailbox, and show its state.")
    ] = False,
    ingest: Annotated[
        bool, typer.Option("--ingest", help="Check it for `router ingest`, which needs no model.")
    ] = False,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA", help="Show what it would route differently. Repeatable."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For --against: the configuration or model now live."),
    ] = None,
) -> None:
    """Report every mistake in a configuration and its model, changing nothing."""
    from router.connectors.configuration import ConfigFile
    from router.connectors.registry import Connectors
    from router.daemon.runtime import check_forwarding, check_learning, check_routing

    file = ConfigFile(config)
    settings = file.settings

    def say(line: str) -> None:
        print(printable(file.variables.conceal(line)))

    if ingest:
        destinations = [check_forwarding(file)]
    else:
        _, model, topics, destinations, warning = check_routing(file)
        if warning:
            say(f"warning: {warning}")
        check_learning(settings, model)
        say(f"model {model.id}: {len(topics)} topics")
        if not model.manifest.knows_none:
            say(
                "it is from an earlier release, and files most messages that fit no topic;"
                " training it again with --config will help"
            )
        more = len(destinations) - _NAMES_SHOWN
        shown = ", ".join(destinations[:_NAMES_SHOWN])
        say(f"destinations: {shown}" + (f" and {more} more" if more > 0 else ""))
        for note in _teaching_notes(settings, model):
            say(note)
    line = ""
    if settings.schema_registry and not ingest:
        from router.schemas.registry import probe

        for line in probe(settings.schema_registry, connect=connect):
            say(line)
    if settings.llm and not ingest:
        from router.training.learn import chat, teacher

        say(f"training sends up to {settings.llm.max_messages:,} messages to {settings.llm}")
        if connect:
            say(line := chat.probe(settings.llm, teacher.explained(model, model.topics)))
    if connect:
        for connector in Connectors(settings).chosen:
            for line in connector.probe(destinations):
                say(line)
        if not line:
            say("no broker to try: neither the input nor the output has a server to ask")
    if against:
        from router.cli.routing_diff import show_differences

        show_differences(settings, against, baseline, file.variables.conceal)
    print(f"{printable(str(config))}: OK")


def _teaching_notes(settings: "Settings", model: "StoredModel") -> Iterator[str]:
    from router.corrections.backlog import learning_state
    from router.corrections.file import CorrectionsFile
    from router.model.fit import with_current_names

    for old, new in model.manifest.former_names.items():
        if with_current_names(settings, model.topics, {old: new}) != settings:
            yield f"note: the configuration says {old}, which now stands for {new}"
    if settings.learn.corrections and settings.model and not settings.model_url:
        corrections = CorrectionsFile(settings.learn.corrections, settings.read)
        unlearned, trouble = learning_state(settings.model, corrections, settings.learn)
        if unlearned:
            yield f"corrections that are not learned yet: {unlearned:,}"
        if trouble:
            yield f"warning: learning is refused or stalled: {trouble}"
