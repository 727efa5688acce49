"""Where the user has put the mail that the sink handled. It blocks."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.identity import Location, header_id
from router.connectors.imap.ledger import Ledger
from router.connectors.imap.mailbox import Mailbox, Mark, chunks, mark_of
from router.storage.records import Records
from router.storage.state import State

_BEGUN = ""  # among the marks, and no folder's name


class _Trail(msgspec.Struct, array_like=True):
    settled: list[str]  # the topics' folders that it was in, as far as anyone has been told
    seen: list[tuple[str, int, int]] = []  # folder, validity and UID


class Refiled(NamedTuple):
    mail: bytes
    folders: list[str]  # the topics' folders that it is in now; may be none


class Refilings:
    """Only arrivals are looked for, so a round costs one STATUS for a folder that got none."""

    def __init__(self, connection: Connection, state: State) -> None:
        self._connection, self._state = connection, state
        account = connection.name
        self._filed = Ledger(state, account).filed
        self._marks = Records(state, f"imap/marks/{account}", Mark, msgspec.json)
        self._trails = Records(state, f"imap/trails/{account}", _Trail, msgspec.json)
        self._unsettled = Records(state, f"imap/unsettled/{account}", bool, msgspec.json)

    def notice_arrivals(self, folders: Collection[str]) -> None:
        marks = self._marks.all()
        for folder in folders:
            try:
                now = mark_of(self._connection, folder)
                if _BEGUN not in marks:
                    self._marks.put({folder: now})
                elif now != marks.get(folder):
                    self._scan(folder, marks.get(folder))
            except Refused:  # deleted since it was listed, or not the user's to read
                continue
        if _BEGUN not in marks:
            self._marks.put({_BEGUN: Mark(0, 0)})

    def changes(self, topic_folders: Collection[str]) -> Iterator[Refiled]:
        """Each counts as dealt with when the next is asked for."""
        for identity in self._unsettled.all():
            trail = self._trails.get(identity) or _Trail([])
            trail.seen = [place for place in trail.seen if self._is_still_at(*place)]
            folders = sorted({folder for folder, _, _ in trail.seen if folder in topic_folders})
            # Mail that is nowhere to be seen was deleted or archived, which says nothing.
            if trail.seen and folders != trail.settled:
                folder, _, uid = trail.seen[0]
                if (mail := Mailbox(self._connection, folder).contents([uid]).get(uid)) is None:
                    continue
                yield Refiled(mail, folders)
                trail.settled = folders
            with self._state.transaction():
                self._trails.put({identity: trail})
                self._unsettled.delete([identity])

    def _scan(self, folder: str, mark: Mark | None) -> None:
        mailbox = Mailbox(self._connection, folder)
        validity = mailbox.mark.validity
        first = mark.next_uid if mark and mark.validity == validity else 1
        for uids in chunks(mailbox.uids_from(first)):
            headers = mailbox.headers(uids)
            with self._state.transaction():
                for uid, header in headers.items():
                    self._note(header, Location(self._connection.name, folder, validity, uid))
                self._marks.put({folder: Mark(validity, uids[-1] + 1)})
        self._marks.put({folder: mailbox.mark})

    def _note(self, header: bytes, location: Location) -> None:
        identity = header_id(header)
        filed = self._filed.get(identity)
        if filed is None or location.url in filed.origins:  # a stranger, or about to be moved
            return
        trail = self._trails.get(identity) or _Trail([filed.folder] if filed.folder else [])
        is_sinks_doing = not trail.seen and trail.settled == [location.folder] == [filed.folder]
        trail.seen.append(location[1:])
        self._trails.put({identity: trail})
        if not is_sinks_doing:
            self._unsettled.put({identity: True})

    def _is_still_at(self, folder: str, validity: int, uid: int) -> bool:
        try:
            mailbox = Mailbox(self._connection, folder)
        except Refused:
            return False
        return mailbox.mark.validity == validity and bool(mailbox.present([uid]))
