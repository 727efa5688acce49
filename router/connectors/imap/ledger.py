"""What the sink has done, or was about to do, with each mail."""

from collections.abc import Mapping

import msgspec

from router.connectors.imap.connection import Connection
from router.connectors.imap.mailbox import Mailbox, Mark, chunks, mark_of
from router.pipeline.read.identity import content_id
from router.storage.records import Records
from router.storage.state import State

_CHECKED_AT_ONCE = 20


class Filed(msgspec.Struct, array_like=True):
    folder: str | None  # None for mail that has no topic's folder
    origins: list[str] = []  # the URLs that it had in the input folder


class _Attempt(msgspec.Struct, array_like=True):
    before: Mark
    digest: str


class Ledger:
    """Every entry is written before the server is asked, so a kill leaves none missing."""

    def __init__(self, state: State, account: str) -> None:
        self.filed = Records(state, f"imap/filed/{account}", Filed, msgspec.json)  # by header_id
        self._attempts = Records(state, f"imap/attempts/{account}", _Attempt, msgspec.json)

    def begin(self, connection: Connection, folder: str, mails: Mapping[str, bytes]) -> set[str]:
        """Note that these are about to be copied or appended, which is not safe to repeat.

        Returns the keys of those that an interrupted attempt has already put in the folder.
        """
        earlier = {key: a for key in mails if (a := self._attempts.get(f"{folder}/{key}"))}
        there = _digests(connection, folder, [a.before for a in earlier.values()])
        landed = {key for key, attempt in earlier.items() if attempt.digest in there}
        now = mark_of(connection, folder)
        self._attempts.put(
            {
                f"{folder}/{key}": _Attempt(now, content_id(mail))
                for key, mail in mails.items()
                if key not in landed
            }
        )
        return landed

    def finish(self, folder: str, keys: list[str]) -> None:
        self._attempts.delete(f"{folder}/{key}" for key in keys)


def _digests(connection: Connection, folder: str, marks: list[Mark]) -> set[str]:
    """Of what has reached the folder since the earliest mark."""
    if not marks:
        return set()
    mailbox = Mailbox(connection, folder)
    valid = (mark.next_uid for mark in marks if mark.validity == mailbox.mark.validity)
    uids = mailbox.uids_from(min(valid, default=mailbox.mark.next_uid))
    return {
        content_id(mail)
        for some in chunks(uids, _CHECKED_AT_ONCE)
        for mail in mailbox.contents(some).values()
    }
