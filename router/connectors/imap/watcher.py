"""The user's moves, stored as corrections."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

import msgspec
import structlog
from prometheus_client import Counter

from router.connectors.imap.connection import Connection, Refused
from router.connectors.imap.connector import ADDRESSING, Settings
from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import Daily, Journal
from router.connectors.imap.mailbox import Location, Mailbox, Position, chunks, position_of
from router.corrections.correction import BadCorrection
from router.corrections.file import CorrectionsFile
from router.pipeline.route.table import RoutingTable
from router.retrying import Periodic
from router.storage.state import Records, State

log = structlog.get_logger()

_BEGUN = ""  # a key among the folders' positions, once the first round has recorded them all

_CORRECTIONS = Counter("router_imap_corrections", "Moves stored as corrections", ["group"])


class MoveHistory(msgspec.Struct, array_like=True):
    """Where the watcher has met a mail that the sink handled."""

    settled: list[str]  # the topics' folders that need no further correction
    seen: list[tuple[str, int, int]] = []  # folder, validity and UID


class Refilings:
    """Where the user has put the mail that the sink handled. It blocks.

    Make one for each round. It costs one STATUS for a folder in which nothing has arrived.
    """

    def __init__(self, targets: Targets, state: State) -> None:
        self._targets, self._connection, self._state = targets, targets.connection, state
        account = targets.connection.name
        # The positions are by folder, and the others by `header_id`.
        self._positions = Records(state, f"imap/marks/{account}", Position, msgspec.json)
        self._histories = Records(state, f"imap/trails/{account}", MoveHistory, msgspec.json)
        self._unsettled = Records(state, f"imap/unsettled/{account}", bool, msgspec.json)

    def forget_old_mail(self) -> None:
        all_of = self._targets.journal.all_of
        self._histories.delete(it for it in self._histories.sizes() if not all_of(it))

    def notice_arrivals(self, folders: Collection[str]) -> None:
        positions = self._positions.all()
        for folder in folders:
            with suppress(Refused):  # deleted since it was listed, or not the user's to read
                now = position_of(self._connection, folder)
                if _BEGUN not in positions:
                    self._positions.put({folder: now})
                elif now != positions.get(folder):
                    self._scan(folder, positions.get(folder))
        if _BEGUN not in positions:
            self._positions.put({_BEGUN: Position(0, 0)})
        self._positions.delete(it for it in positions if it and it not in self._targets.folders)

    def changes(self, topic_folders: Collection[str]) -> Iterator[tuple[bytes, list[str]]]:
        """Each mail with the topics' folders that it is in. It is settled at the next step."""
        for identity in self._unsettled.all():
            history = self._histories.get(identity) or MoveHistory([])
            history.seen = [where for where in history.seen if self._is_still_at(*where)]
            folders = sorted({folder for folder, _, _ in history.seen if folder in topic_folders})
            # Mail that is nowhere to be seen was deleted or archived, which says nothing.
            if history.seen and folders != self._current(history.settled):
                folder, _, uid = history.seen[0]
                if (mail := Mailbox(self._connection, folder).contents([uid]).get(uid)) is None:
                    continue
                yield mail, folders
                history.settled = folders
            with self._state.transaction():
                self._histories.put({identity: history} if history.seen or history.settled else {})
                self._unsettled.delete([identity])

    def _scan(self, folder: str, known: Position | None) -> None:
        mailbox = Mailbox(self._connection, folder)
        validity = mailbox.position.validity
        first = known.next_uid if known and known.validity == validity else 1
        for uids in chunks(mailbox.uids_from(first)):
            identities = mailbox.identities(uids)
            with self._state.transaction():
                for uid, identity in identities.items():
                    self._note(identity, Location(self._connection.name, folder, validity, uid))
                self._positions.put({folder: Position(validity, uids[-1] + 1)})
        self._positions.put({folder: mailbox.position})

    def _note(self, identity: str, location: Location) -> None:
        filings = self._targets.journal.all_of(identity)
        if not filings or any(it.key == location.url for it in filings):
            return  # never handled, or not moved yet
        latest, folder = filings[-1], location.folder
        ours = self._current([name for filing in filings for name in filing.folders])
        history = self._histories.get(identity) or MoveHistory(ours)
        # `router serve` has stored the correction for what it moves.
        is_reviewed = latest.entry and latest.entry.decided_by == "correction"
        is_first_sight = all(name in ours and name != folder for name, *_ in history.seen)
        if latest.is_undone and folder == self._targets.current(latest.origin.folder):
            history.settled = [name for name in self._current(history.settled) if name not in ours]
        elif folder in ours and (is_reviewed or is_first_sight):
            history.settled = ours  # the router's own move or copy
        else:
            self._unsettled.put({identity: True})
        history.seen.append(location[1:])
        self._histories.put({identity: history})

    def _current(self, folders: list[str]) -> list[str]:
        return sorted(set(map(self._targets.current, folders)))

    def _is_still_at(self, folder: str, validity: int, uid: int) -> bool:
        if folder not in self._targets.folders:
            return False
        try:
            mailbox = Mailbox(self._connection, folder)
        except Refused as error:
            if error.is_lasting:
                return False
            raise
        return mailbox.position.validity == validity and bool(mailbox.present([uid]))


class Watcher:
    """On a connection of its own, so that a round of many folders delays no mail."""

    def __init__(self, settings: Settings, state: State, journal: Journal) -> None:
        assert settings.learn.corrections is not None
        self._settings, self._state, self._journal = settings, state, journal
        self._corrections = CorrectionsFile(settings.learn.corrections, settings.read)
        self._connection = Connection(settings.filing_account)
        self._destinations: Collection[str] = ()
        self._stored = _CORRECTIONS.labels(settings.kafka.group_id)
        self._pruning = Daily()
        in_thread = partial(asyncio.to_thread, self._round)
        self._rounds = Periodic(in_thread, settings.mail_poll_seconds, "corrections")

    async def watch(self, destinations: Collection[str]) -> None:
        self._destinations = destinations
        await self._rounds.start()

    async def close(self) -> None:
        self._rounds.stop()
        await asyncio.to_thread(self._connection.close)

    def _round(self) -> None:
        targets = Targets(self._connection, self._settings.filing_root, self._journal, record=True)
        refilings = Refilings(targets, self._state)
        self._pruning.run(refilings.forget_old_mail)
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
            self._corrections.add(mail, topics, "imap")
        except BadCorrection as error:
            log.info("a move teaches nothing", cause=str(error))
        else:
            log.info("correction stored", topics=topics)
            self._stored.inc()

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
        table = RoutingTable(self._settings, self._settings.output.routed_topics, ADDRESSING)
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
