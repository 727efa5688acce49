"""One entry of the journal: what was decided about a mail, and how far it has been carried out."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

import msgspec

from router.connectors.imap.identity import Location
from router.connectors.tailing import Entry
from router.pipeline.read.containers.mail_folders import from_modified_utf7

Item = TypeVar("Item")
Key = TypeVar("Key")

FLAGGED = "\\Flagged"

Status = Literal[
    "pending",  # the server is being asked, or was when the router was killed
    "waiting",  # spared by `leave`, or refused; it is looked at again
    "moved",
    "appended",
    "left",  # it has nowhere else to be, though it may have been marked or copied
    "gone",  # the user moved or deleted it while it waited, or before an undo was finished
    "undoing",
    "undone",
    "inherited",  # filed before there was a journal, so only its folder is known
]


class UidRange(msgspec.Struct, array_like=True):
    """The UIDs that a folder gave out while mail was being put into it."""

    validity: int
    first: int
    end: int | None = None  # None until the server has answered

    def holds(self, uid: int) -> bool:
        return self.first <= uid and (self.end is None or uid < self.end)


class Filing(msgspec.Struct, omit_defaults=True):
    """Folders are named as on the wire, and as they were called at the time."""

    key: str  # the same when a message is published again
    identity: str  # its `header_id`
    origin: Location  # for appended mail, the folder of unrouted mail, with a UID of 0
    entry: Entry | None = None  # the decision, the sender and the subject
    received: float = 0.0  # by the server
    is_urgent: bool = False
    folder: str | None = None  # where it is to be moved or appended
    copies: list[str] = []
    marks: list[str] = []  # the flags and keywords that are still to be set
    added: list[str] = []  # the marks that it did not have before, which undo takes off
    placed: dict[str, UidRange] = {}  # by folder
    status: Status = "pending"
    reason: str = ""  # why it waits
    refusals: int = 0
    retry_at: float = 0.0

    @property
    def is_undone(self) -> bool:
        return self.status in ("undoing", "undone")

    @property
    def outcome(self) -> str:
        """For a person to read."""
        folder = from_modified_utf7(self.folder or "")
        parts = [
            {
                "waiting": f"waiting to move to {folder}" if folder else "waiting",
                "moved": f"moved to {folder}",
                "appended": f"added to {folder}",
                "gone": "moved by you",
            }.get(self.status, self.status)
            + (f" ({self.reason})" if self.reason else "")
        ]
        if self.status in ("moved", "left") and self.copies:
            parts.append(f"copied to {', '.join(map(from_modified_utf7, self.copies))}")
        if self.status != "undone":
            parts += describe_marks(self.added)
        return "; ".join(parts)


def describe_marks(marks: list[str]) -> list[str]:
    keywords = [mark for mark in marks if mark != FLAGGED]
    return ["flagged"] * (FLAGGED in marks) + [f"labelled {' '.join(keywords)}"] * bool(keywords)


def grouped(items: Iterable[Item], keys: Callable[[Item], Iterable[Key]]) -> dict[Key, list[Item]]:
    """So that one command serves many mails. An item may be in no group, or in several."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        for key in keys(item):
            groups.setdefault(key, []).append(item)
    return groups
