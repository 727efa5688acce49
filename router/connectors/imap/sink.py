"""A folder on an IMAP server for each destination."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from router.connectors.base import Health
from router.connectors.imap import metrics
from router.connectors.imap.appending import Appender
from router.connectors.imap.connection import Connection
from router.connectors.imap.folders import Targets, remember_folders
from router.connectors.imap.journal import Daily, Journal, Ledger, journal_path
from router.connectors.imap.mailbox import Mailbox
from router.connectors.imap.moving import Mover, Transfers
from router.connectors.imap.planning import plan_moves
from router.connectors.imap.settings import Settings, filing_account, moves_mail, poll_seconds
from router.connectors.imap.watcher import Watcher
from router.errors import RouterError
from router.pipeline.envelope import Outgoing
from router.retrying import Periodic
from router.storage.state import State


class ImapSink:
    """Mail that is in the account already is moved. Anything else is appended."""

    def __init__(self, settings: Settings, state: State) -> None:
        assert settings.output.imap is not None
        assert not settings.output.imap.dry_run
        account, self._parent = filing_account(settings)
        self._settings, self._output = settings, settings.output.imap
        self._connection = Connection(account)
        self._ledger = Ledger(state, self._connection.name)
        self._journal = Journal(journal_path(state.path), self._connection.name)
        if self._journal.is_empty():
            self._journal.save(self._ledger.inherited())
        self._appender = Appender(self._connection, state, self._journal, self._output)
        self._prune = Daily(self._journal.prune, self._ledger.prune)
        self._has_started = False
        self._waiting = Periodic(
            partial(asyncio.to_thread, self._tend), poll_seconds(settings), "waiting mail"
        )
        self._watcher = None
        if settings.learn.corrections:
            self._watcher = Watcher(settings, state, self._journal)
        metrics.declare_sink(settings.kafka.group_id)

    async def prepare(self, destinations: Collection[str]) -> None:
        """A folder is made with its first message, so that none stands empty."""
        await asyncio.to_thread(self._check_server)
        if self._watcher:
            await self._watcher.watch(destinations)
        await self._waiting.start()

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        if outgoing:
            await asyncio.to_thread(self._publish, outgoing)

    def health(self) -> Health:
        return Health("disconnected" if self._connection.is_broken else "connected")

    async def close(self) -> None:
        self._waiting.stop()
        if self._watcher:
            await self._watcher.close()
        await asyncio.to_thread(self._connection.close)
        self._journal.close()

    def _check_server(self) -> None:
        with self._journal.exclusive(), self._targets() as targets:
            source = self._settings.input.imap
            if not (self._output.keywords_in_force and source and moves_mail(self._settings)):
                return
            name = targets.folders.existing(source.location.folder, self._connection.name)
            if not Mailbox(self._connection, name, writable=True).keeps_keywords:
                raise RouterError(
                    f"output.imap: {self._connection.name} does not store keywords,"
                    " which `keywords` and `action: label` need"
                )

    def _publish(self, outgoing: Sequence[Outgoing]) -> None:
        with self._journal.exclusive(), self._targets() as targets:
            if moves_mail(self._settings):
                mover = self._mover(targets)
                mover.file(plan_moves(outgoing, targets, self._output))
                self._count(mover.outcomes)
            else:
                self._count(self._appender.publish(outgoing, targets))

    def _tend(self) -> None:
        """Files the mail that has waited long enough. A start tries all that was refused."""
        self._prune()
        with self._journal.exclusive():
            due = [
                filing
                for filing in self._journal.with_status("pending", "waiting")
                if filing.retry_at <= time.time() or not self._has_started
            ]
            if due:
                with self._targets() as targets:
                    mover = self._mover(targets)
                    mover.resume(due)
                    self._count(mover.outcomes)
        self._has_started = True

    @contextmanager
    def _targets(self) -> Iterator[Targets]:
        targets = Targets(self._connection, self._parent, self._journal, record=True)
        yield targets
        remember_folders(self._connection, targets.created, self._journal)

    def _mover(self, targets: Targets) -> Mover:
        transfers = Transfers(self._connection, self._journal, targets)
        return Mover(transfers, self._ledger, self._journal, self._output)

    def _count(self, outcomes: Counter[metrics.Outcome]) -> None:
        for outcome, count in outcomes.items():
            metrics.FILED.labels(self._settings.kafka.group_id, outcome).inc(count)
