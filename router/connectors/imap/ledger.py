"""What the state file knows of each mail that the sink has handled."""

import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from router.connectors.imap import retention
from router.connectors.imap.connection import Connection
from router.connectors.imap.filing import Filing
from router.connectors.imap.identity import Location
from router.connectors.imap.mailbox import Mailbox, Position, chunks, position_of
from router.pipeline.read.identity import content_id
from router.storage.records import Records
from router.storage.state import State

_CHECKED_AT_ONCE = 20


class Filed(msgspec.Struct, array_like=True):
    folder: str | None  # None for mail that is in no topic's folder
    origins: list[str] = []  # the URLs that it had in the input folder
    copies: list[str] = []  # further folders
    time: int = 0  # 0 in older state files

    @property
    def folders(self) -> list[str]:
        return sorted({self.folder, *self.copies} if self.folder else self.copies)


class Trail(msgspec.Struct, array_like=True):
    """Where a handled mail has been since."""

    settled: list[str]  # the topics' folders that need no further correction
    seen: list[tuple[str, int, int]] = []  # folder, validity and UID


class _Attempt(msgspec.Struct, array_like=True):
    before: Position
    digest: str


class Ledger:
    """Every entry is written before the server is asked, so a kill leaves none missing."""

    def __init__(self, state: State, account: str) -> None:
        self._state, self._account = state, account
        self.filed = Records(state, f"imap/filed/{account}", Filed, msgspec.json)  # by header_id
        self.trails = Records(state, f"imap/trails/{account}", Trail, msgspec.json)  # likewise
        # When each message was appended. Older state files have True.
        self.appended: Records[int] = Records(
            state,
            f"imap/appended/{account}",
            int | bool,  # type: ignore[arg-type]  # a union is no class
            msgspec.json,
        )
        self._attempts = Records(state, f"imap/attempts/{account}", _Attempt, msgspec.json)

    def has_returned(self, filing: Filing) -> bool:
        """Whether it was filed before, and is back under another UID."""
        filed = self.filed.get(filing.identity)
        return filed is not None and filed.folder is not None and filing.key not in filed.origins

    def note_seen(self, filings: Sequence[Filing]) -> None:
        """From now on, the user's moves of these are corrections."""
        entries: dict[str, Filed] = {}
        for filing in filings:
            known = entries.get(filing.identity) or self.filed.get(filing.identity) or Filed(None)
            known.origins = list(dict.fromkeys((*known.origins, filing.key)))
            known.time = int(time.time())
            entries[filing.identity] = known
        self.filed.put(entries)

    def note_filed(self, filings: Sequence[Filing]) -> None:
        """Their arrival in these folders is the sink's doing. Waiting mail is to stay put."""
        entries = {}
        for filing in filings:
            origins = (self.filed.get(filing.identity) or Filed(None, [filing.key])).origins
            folder = None if filing.status == "waiting" else filing.folder
            entries[filing.identity] = Filed(folder, origins, filing.copies, int(time.time()))
        self.filed.put(entries)

    def note_appended(self, filings: Sequence[Filing]) -> None:
        """A message with several destinations is appended to one folder after another."""
        entries = {}
        for filing in filings:
            copies = (self.filed.get(filing.identity) or Filed(None)).folders
            entries[filing.identity] = Filed(filing.folder, [], copies, int(time.time()))
        self.filed.put(entries)

    def inherited(self) -> Iterable[Filing]:
        """For a new journal: the mail that was filed before it began."""
        for identity, filed in self.filed.all().items():
            if filed.folder:
                nowhere = Location(self._account, "", 0, 0)
                yield Filing(identity, identity, nowhere, folder=filed.folder, status="inherited")

    def begin(self, connection: Connection, folder: str, mails: Mapping[str, bytes]) -> set[str]:
        """Note that these are about to be appended, which is not safe to repeat.

        Returns the keys of those that an interrupted attempt has already put in the folder.
        """
        earlier = {key: a for key in mails if (a := self._attempts.get(f"{folder}/{key}"))}
        there = _digests(connection, folder, [a.before for a in earlier.values()])
        landed = {key for key, attempt in earlier.items() if attempt.digest in there}
        now = position_of(connection, folder)
        self._attempts.put(
            {
                f"{folder}/{key}": _Attempt(now, content_id(mail))
                for key, mail in mails.items()
                if key not in landed
            }
        )
        return landed

    def attempt(self, folder: str, key: str) -> Position | None:
        """Where the folder stood when an unfinished attempt began."""
        attempt = self._attempts.get(f"{folder}/{key}")
        return attempt.before if attempt else None

    def finish(self, folder: str, keys: list[str]) -> None:
        self._attempts.delete(f"{folder}/{key}" for key in keys)

    def prune(self) -> None:
        """An entry that has no time begins to age now."""
        now = int(time.time())
        with self._state.transaction():
            filed = self.filed.all()
            undated = {key: it for key, it in filed.items() if not it.time}
            for it in undated.values():
                it.time = now
            self.filed.put(undated)
            old = retention.expired({key: it.time for key, it in filed.items()})
            self.filed.delete(old)
            self.trails.delete(old)
            appended = self.appended.all()
            dated = {key: now for key, when in appended.items() if when is True}
            self.appended.put(dated)
            self.appended.delete(retention.expired(appended | dated))


def _digests(connection: Connection, folder: str, positions: list[Position]) -> set[str]:
    """Of what has reached the folder since the earliest position."""
    if not positions:
        return set()
    mailbox = Mailbox(connection, folder)
    valid = (it.next_uid for it in positions if it.validity == mailbox.position.validity)
    uids = mailbox.uids_from(min(valid, default=mailbox.position.next_uid))
    return {
        content_id(mail)
        for some in chunks(uids, _CHECKED_AT_ONCE)
        for mail in mailbox.contents(some).values()
    }
