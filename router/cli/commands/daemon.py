"""The commands that run on a daemon's configuration."""

import os
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from router.cli.options import Config, flag, option, optional
from router.daemon.signals import stop_quietly
from router.errors import RouterError, TransientError
from router.terminal import printable

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.model.contents import StoredModel

_ONCE = flag("--once", "Drain what is there, then exit.")
_NICENESS = 5
_NAMES_SHOWN = 8


class Band(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


def run(
    config: Config,
    once: bool = _ONCE,
    workers: int = optional("N", "Processes to run, for a Kafka input.", 1, min=1),
) -> None:
    """Route messages from the configured input to the configured output."""
    stop_quietly()
    if workers == 1:
        from router.daemon.service import route

        route(config, once=once)
    else:
        from router.daemon.supervisor import supervise

        supervise(config, workers, once=once)


def ingest(config: Config, once: bool = _ONCE) -> None:
    """Forward messages, unread, to a directory or to one Kafka topic. It needs no model."""
    stop_quietly()
    from router.daemon.service import forward

    forward(config, once=once)


def replay(
    config: Config,
    unrouted: bool = flag("--unrouted", "The unrouted messages, not the dead letters."),
) -> None:
    """Route the dead letters again, with today's model and settings."""
    import asyncio

    from router.connectors.configuration import ConfigFile
    from router.daemon.logs import configure_logs
    from router.daemon.runtime import check_routing, routing_runtime
    from router.daemon.service import replay_loop

    file = ConfigFile(config)
    settings, model, *_ = check_routing(file)
    configure_logs(file.variables.conceal)
    with file.concealing():
        runtime = routing_runtime(settings, model)
        done, counts = asyncio.run(replay_loop(runtime, unrouted=unrouted))
    summary = ", ".join(f"{counts[it]} {it}" for it in ("routed", "unrouted", "unreadable"))
    print(printable(f"replayed {counts.total()} from {done.origin}: {summary}"))
    for remark, count in sorted(done.remarks().items()):
        if count:
            print(printable(f"{count} {remark}"))


def serve(config: Config) -> None:
    """Serve a web page to review, correct and approve, and the HTTP API."""
    from router.connectors.configuration import sound_file
    from router.daemon.logs import configure_logs

    stop_quietly()
    file = sound_file(config)
    configure_logs(file.variables.conceal)
    os.nice(_NICENESS)  # a daemon on the same machine comes first

    from router.web.server import serve

    serve(file, lambda link: print(f"Open {link}", flush=True))


def tail(
    config: Config,
    topic: list[str] | None = optional("LABEL", "Only this topic. Repeatable."),
    band: list[Band] | None = optional(None, "Only this band. Repeatable.", case_sensitive=False),
    last: int = optional("N", "Start with up to N earlier messages.", 100, min=0),
    once: bool = flag("--once", "Print those, then exit."),
) -> None:
    """Watch routed messages arrive, ranked by priority."""
    from router.cli.tail import watch
    from router.connectors.configuration import sound_file

    watch(sound_file(config), topic or [], [it.value for it in band or ()], last, once=once)


def undo(
    config: Config,
    since: str = option("TIME", "From when: 2h, 3d, today, 2026-03-01, a full time, or earliest."),
    yes: bool = flag("--yes", "Do it without asking."),
) -> None:
    """Put filed mail back where it was, and take the router's marks off."""
    from router.cli.undo import past_time, undo
    from router.connectors.configuration import sound_file

    start = past_time(since)
    file = sound_file(config)
    with file.concealing():
        try:
            undo(file.settings, start, confirmed=yes)
        except TransientError as error:
            raise RouterError(f"{error}; nothing was lost, so run it again") from None


def check(
    config: Config,
    connect: bool = flag("--connect", "Also try the broker or mailbox, and show its state."),
    ingest: bool = flag("--ingest", "Check it for `router ingest`, which needs no model."),
    against: list[str] | None = optional(
        "DATA", "Show what it would route differently. Repeatable."
    ),
    baseline: Path | None = optional("FILE", "For --against: the live configuration or model."),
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
