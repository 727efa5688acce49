"""A folder on an IMAP server for each destination."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence

import structlog

from router.config.mistakes import dotted
from router.connectors.base import Health
from router.connectors.imap import metrics
from router.connectors.imap.appending import Appender
from router.connectors.imap.connection import Connection
from router.connectors.imap.ledger import Ledger
from router.connectors.imap.moving import Mover
from router.connectors.imap.settings import Settings, filing_account, imap_mistakes
from router.connectors.imap.targets import Targets
from router.connectors.imap.watcher import Watcher
from router.errors import RouterError
from router.pipeline.envelope import Outgoing
from router.pipeline.read.containers.mail_folders import from_modified_utf7
from router.storage.state import State

log = structlog.get_logger()


class ImapSink:
    """Mail that is in the account already is moved. Anything else is appended."""

    def __init__(self, settings: Settings, state: State) -> None:
        for mistake in imap_mistakes(settings):
            raise RouterError(f"{dotted(mistake.key)}: {mistake.complaint}")
        output, source = settings.output.imap, settings.input.imap
        assert output is not None
        if output.dry_run and source is None and state.path is not None:
            raise RouterError(f"a dry run must not record this input's progress in {state.path}")
        account, self._parent = filing_account(settings)
        self._group, self._dry_run = settings.kafka.group_id, output.dry_run
        self._connection = Connection(account)
        self._moves = source is not None and source.location.account == self._connection.name
        ledger = Ledger(state, self._connection.name)
        self._mover = Mover(self._connection, ledger)
        self._appender = Appender(self._connection, ledger, state)
        self._watcher = None
        if settings.learn.corrections and not output.dry_run:
            self._watcher = Watcher(settings, state)
        metrics.declare_sink(self._group)

    async def prepare(self, destinations: Collection[str]) -> None:
        """A folder is made with its first message, so that none stands empty."""
        await asyncio.to_thread(Targets, self._connection, self._parent)
        if self._dry_run:
            log.warning("dry run: nothing is filed until output.imap.dry_run is false")
        if self._watcher:
            await self._watcher.watch(destinations)

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        if outgoing:
            for outcome, count in (await asyncio.to_thread(self._publish, outgoing)).items():
                metrics.FILED.labels(self._group, outcome).inc(count)

    def health(self) -> Health:
        return Health("disconnected" if self._connection.is_broken else "connected")

    async def close(self) -> None:
        if self._watcher:
            await self._watcher.close()
        await asyncio.to_thread(self._connection.close)

    def _publish(self, outgoing: Sequence[Outgoing]) -> Counter[metrics.Outcome]:
        targets = Targets(self._connection, self._parent)
        if not self._dry_run:
            return (self._mover if self._moves else self._appender).publish(outgoing, targets)
        if self._moves:
            for move in self._mover.plan(outgoing, targets):
                folder = None if move.is_back else move.folder
                _report("would move" if folder else "would leave", move.out, folder)
        else:
            for out in outgoing:
                _report("would append", out, targets.folder_for(out.destination))
        return Counter({"dry_run": len(outgoing)})


def _report(action: str, out: Outgoing, folder: str | None) -> None:
    log.info(
        action,
        id=out.decision and out.decision.id,
        folder=folder and from_modified_utf7(folder),
        probability=out.assignment and round(out.assignment.probability, 2),
    )
