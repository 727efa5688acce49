"""The user's moves, stored as corrections."""

import asyncio
from collections import defaultdict
from collections.abc import Collection

import structlog

from router.connectors.imap import metrics
from router.connectors.imap.connection import Connection
from router.connectors.imap.journal import Journal
from router.connectors.imap.refiling import Refilings
from router.connectors.imap.rounds import Rounds
from router.connectors.imap.settings import Settings, addressing, filing_account, poll_seconds
from router.connectors.imap.targets import Targets
from router.pipeline.read.reader import Reader
from router.pipeline.route.table import RoutingTable
from router.storage.corrections.correction import BadCorrection, checked
from router.storage.corrections.log import CorrectionLog
from router.storage.state import State

log = structlog.get_logger()


class Watcher:
    """On a connection of its own, so that a round of many folders delays no mail."""

    def __init__(self, settings: Settings, state: State, journal: Journal) -> None:
        assert settings.learn.corrections is not None
        self._settings, self._state, self._journal = settings, state, journal
        account, self._parent = filing_account(settings)
        self._corrections = CorrectionLog(settings.learn.corrections)
        self._reader = Reader(settings.read)
        self._connection = Connection(account)
        self._destinations: Collection[str] = ()
        self._rounds = Rounds(self._round, poll_seconds(settings), "corrections")

    async def watch(self, destinations: Collection[str]) -> None:
        self._destinations = destinations
        await self._rounds.start()

    async def close(self) -> None:
        self._rounds.stop()
        await asyncio.to_thread(self._connection.close)

    def _round(self) -> None:
        targets = Targets(self._connection, self._parent, self._journal, record=True)
        refilings = Refilings(self._connection, self._state, self._journal, targets)
        inboxes = self._inboxes(targets)
        topics = {f: found for f, found in self._topics(targets).items() if f not in inboxes}
        junk = {folder.name for folder in targets.folders if folder.role == "junk"}
        refilings.notice_arrivals(sorted({*topics, *inboxes, *junk}))
        for mail, folders in refilings.changes(topics):
            if any(len(topics[folder]) > 1 for folder in folders):
                log.info("a move teaches nothing", cause="several topics share the folder")
            else:
                self._correct(mail, [topic for folder in folders for topic in topics[folder]])

    def _correct(self, mail: bytes, topics: list[str]) -> None:
        try:
            self._corrections.append([checked(self._reader.read(mail), topics, "imap")])
        except BadCorrection as error:
            log.info("a move teaches nothing", cause=str(error))
        else:
            log.info("correction stored", topics=topics)
            metrics.CORRECTIONS.labels(self._settings.kafka.group_id).inc()

    def _inboxes(self, targets: Targets) -> set[str]:
        """Where mail with no topic lies."""
        names = {targets.home, targets.folders.name_for("")}
        source = self._settings.input.imap
        if source and source.location.account == self._connection.name:
            names.add(targets.folders.name_for(source.location.folder))
        return {name for name in names if name in targets.folders}

    def _topics(self, targets: Targets) -> dict[str, set[str]]:
        """By folder: the topics that are filed in it, or else the new one that it brings."""
        renamed: dict[str, set[str]] = defaultdict(set)
        table = RoutingTable(
            self._settings, self._settings.output.routed_topics, addressing(self._settings)
        )
        for topic, by_band in table.names.items():
            for destination in by_band.values():
                renamed[destination].add(topic)
        known: dict[str, set[str]] = defaultdict(set)
        for destination in self._destinations:
            known[targets.folder_for(destination)] |= renamed.get(destination, {destination})
        return {
            folder.name: known.get(folder.name, {targets.destination_for(folder.path)})
            for folder in targets.folders
            if folder.role == "topic" or folder.name in known
        }
