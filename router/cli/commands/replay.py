"""router replay"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.commands.run import Config
from router.errors import RouterError, TransientError
from router.terminal import printable

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.connectors.base import Sink, Source
    from router.connectors.kafka.settings import Settings as KafkaSettings
    from router.connectors.webhook.settings import Settings as WebhookSettings
    from router.model.contents import StoredModel

_PATIENCE_SECONDS = 30.0


def command(
    config: Config,
    unrouted: Annotated[
        bool, typer.Option("--unrouted", help="The unrouted messages, not the dead letters.")
    ] = False,
) -> None:
    """Route the dead letters again, with today's model and settings."""
    from router.connectors.configuration import ConfigFile
    from router.connectors.directory.connector import DirectoryConnector
    from router.connectors.kafka.connector import KafkaConnector
    from router.connectors.registry import Connectors
    from router.connectors.webhook.connector import WebhookConnector
    from router.daemon.checks import check_routing
    from router.daemon.logs import configure_logs

    file = ConfigFile(config)
    settings, model, *_ = check_routing(file)
    configure_logs(file.variables.conceal)
    connectors = Connectors(settings)
    sink, table = connectors.sink, connectors.routing_table(())
    name = table.unrouted if unrouted else table.dead_letter
    if not name:
        raise RouterError("there is nothing to replay: mail with no topic stays in its mailbox")
    try:
        if isinstance(sink, DirectoryConnector) and (root := sink.settings.output.directory):
            counts = _replay_folder(settings, model, root / name)
        elif isinstance(sink, KafkaConnector):
            name, counts = _replay_topics(sink.settings, model, unrouted=unrouted)
        elif isinstance(sink, WebhookConnector) and not unrouted:
            name, counts = _replay_spool(sink.settings, model)
        else:
            raise RouterError(f"replay cannot read output.{sink.sink_keys[0]} back")
    except (RouterError, TransientError) as error:
        raise RouterError(file.variables.conceal(str(error))) from None
    outcomes = "routed", "unrouted", "unreadable"
    summary = ", ".join(f"{counts[outcome]} {outcome}" for outcome in outcomes)
    print(printable(f"replayed {sum(counts[o] for o in outcomes)} from {name}: {summary}"))
    for remark in sorted(counts.keys() - outcomes):
        print(printable(f"{counts[remark]} {remark}"))


def _replay_topics(
    settings: "KafkaSettings", model: "StoredModel", *, unrouted: bool
) -> tuple[str, Counter[str]]:
    """Returns the topics that were read, and the counts."""
    import asyncio

    from router.connectors.kafka.replay import open_replay

    async def run() -> tuple[str, Counter[str]]:
        async with open_replay(settings, unrouted=unrouted) as (source, sink):
            counts = await _route(source, sink, settings, model)
        counts["were refused by their topic, and stay in the spool"] = sink.spooled
        counts[f"are not in {source.spool.folder}, and stay dead letters"] = source.not_in_spool
        return ", ".join(source.topics), +counts

    return asyncio.run(run())


def _replay_spool(settings: "WebhookSettings", model: "StoredModel") -> tuple[str, Counter[str]]:
    import asyncio

    from router.connectors.webhook.replay import SpoolSource
    from router.connectors.webhook.sink import WebhookSink

    async def run() -> Counter[str]:
        source = SpoolSource(sink := WebhookSink(settings))
        try:
            counts = await _route(source, sink, settings, model)
        finally:
            await sink.close()
        counts["were refused again, and stay in the spool"] = len(source.refused)
        counts["are damaged, and stay in the spool"] = source.damaged
        return +counts

    return str(settings.spool_folder), asyncio.run(run())


async def _route(
    source: "Source", sink: "Sink", settings: "Settings", model: "StoredModel"
) -> Counter[str]:
    """A Kafka group's memory is shared. A state file's is not, since its daemon has it locked."""
    from contextlib import AsyncExitStack

    from router.connectors.registry import Connectors
    from router.daemon.crashes import CrashGuard
    from router.daemon.health import Monitor
    from router.daemon.loop import Loop
    from router.daemon.memory_sync import MemoryKeeper
    from router.daemon.metrics import Metrics
    from router.daemon.runtime import routing_runtime
    from router.storage.state import State

    runtime, memory = routing_runtime(settings, model), None
    metrics, guard = Metrics(settings.kafka.group_id), CrashGuard()
    async with AsyncExitStack() as stack:
        stack.enter_context(guard.watching(Path(f"{settings.state}-replay-crash")))
        if runtime.recall:
            store = Connectors(settings).source.open_memory(lambda: State(None))
            stack.push_async_callback(store.close)
            memory = MemoryKeeper(runtime.recall, store, settings.learn.corrections)
        await Loop(source, sink, runtime, Monitor(metrics), guard, _PATIENCE_SECONDS, memory).run()
    return metrics.by_status()


def _replay_folder(settings: "Settings", model: "StoredModel", folder: Path) -> Counter[str]:
    """The files wait aside meanwhile, so one that fails again is not read twice."""
    import tempfile

    from router.connectors.configuration import with_sections
    from router.daemon.assembly import drain

    aside = folder.with_name(f".{folder.name}.replaying")  # an interrupted replay leaves it
    _move_files(folder, aside)
    with tempfile.TemporaryDirectory() as scratch:
        aimed = with_sections(settings, input={"directory": aside}, state=Path(scratch, "state"))
        counts = drain(aimed, model)
    _move_files(aside, folder.with_name(f".{folder.name}.replayed"))
    return counts


def _move_files(origin: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in list(origin.glob("[!.]*")):
        if path.is_file():
            path.replace(target / path.name)
