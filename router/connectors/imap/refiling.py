"""Where the user has put the mail that the sink handled. It blocks."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.filing import Filing
from router.connectors.imap.identity import Location
from router.connectors.imap.journal import Journal
from router.connectors.imap.ledger import Ledger, Trail
from router.connectors.imap.mailbox import Mailbox, Position, chunks, position_of
from router.connectors.imap.targets import Targets
from router.storage.records import Records
from router.storage.state import State

_BEGUN = ""  # a key among the folders' positions, once the first round has recorded them all


class Refiled(NamedTuple):
    mail: bytes
    folders: list[str]  # the topics' folders that it is in now; may be none


class Refilings:
    """Make one for each round. It costs one STATUS for a folder in which nothing has arrived."""

    def __init__(
        self, connection: Connection, state: State, journal: Journal, targets: Targets
    ) -> None:
        self._connection, self._state = connection, state
        self._journal, self._targets = journal, targets
        account = connection.name
        self._ledger = Ledger(state, account)
        self._positions = Records(state, f"imap/marks/{account}", Position, msgspec.json)
        self._unsettled = Records(state, f"imap/unsettled/{account}", bool, msgspec.json)

    def notice_arrivals(self, folders: Collection[str]) -> None:
        positions = self._positions.all()
        for folder in folders:
            try:
                now = position_of(self._connection, folder)
                if _BEGUN not in positions:
                    self._positions.put({folder: now})
                elif now != positions.get(folder):
                    self._scan(folder, positions.get(folder))
            except Refused:  # deleted since it was listed, or not the user's to read
                continue
        if _BEGUN not in positions:
            self._positions.put({_BEGUN: Position(0, 0)})
        if deleted := [name for name in positions if name and name not in self._targets.folders]:
            self._positions.delete(deleted)

    def changes(self, topic_folders: Collection[str]) -> Iterator[Refiled]:
        """Each counts as dealt with when the next is asked for."""
        for identity in self._unsettled.all():
            trail = self._ledger.trails.get(identity) or Trail([])
            trail.seen = [where for where in trail.seen if self._is_still_at(*where)]
            folders = sorted({folder for folder, _, _ in trail.seen if folder in topic_folders})
            # Mail that is nowhere to be seen was deleted or archived, which says nothing.
            if trail.seen and folders != self._current(trail.settled):
                folder, _, uid = trail.seen[0]
                if (mail := Mailbox(self._connection, folder).contents([uid]).get(uid)) is None:
                    continue
                yield Refiled(mail, folders)
                trail.settled = folders
            with self._state.transaction():
                self._ledger.trails.put({identity: trail} if trail.seen or trail.settled else {})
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
        filed = self._ledger.filed.get(identity)
        if filed is None or location.url in filed.origins:  # never handled, or not moved yet
            return
        ours, folder = self._current(filed.folders), location.folder
        trail = self._ledger.trails.get(identity) or Trail(ours)
        filing = self._journal.latest_of(identity)
        if filing and filing.is_undone and folder == self._targets.current(filing.origin.folder):
            trail.settled = [name for name in self._current(trail.settled) if name not in ours]
        elif filing and (reviewed := self._reviewed_folders(filing)) and folder in reviewed:
            trail.settled = reviewed  # the reviewer's correction is stored already
        elif folder in ours and all(name in ours and name != folder for name, *_ in trail.seen):
            trail.settled = ours  # the sink's own move or copy
        else:
            self._unsettled.put({identity: True})
        trail.seen.append(location[1:])
        self._ledger.trails.put({identity: trail})

    def _reviewed_folders(self, filing: Filing) -> list[str]:
        """Where `router serve` has put it, if it has."""
        if not (filing.entry and filing.entry.decided_by == "correction"):
            return []
        return self._current(
            [it for it in (filing.folder, *filing.copies) if it and filing.entry.topic]
        )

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
