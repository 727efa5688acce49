"""Notices that a folder was renamed. IMAP does not say so: one name goes and another comes."""

from collections import Counter
from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.folders import Folders
from router.connectors.imap.journal import Journal, KnownFolder
from router.connectors.imap.mailbox import Mailbox
from router.pipeline.read.containers.mail_folders import from_modified_utf7

log = structlog.get_logger()

_REMEMBERED = 5  # of a folder's oldest mails
_SEARCHED = 200  # of a new folder's


def renamed_folders(
    connection: Connection, folders: Folders, journal: Journal, *, record: bool
) -> dict[str, str]:
    """Each old name with the present one. An old name that is in use again stands for itself."""
    known = journal.folders()
    live = {name: it for name, it in known.items() if not it.is_gone}
    vanished = {name: it for name, it in live.items() if name not in folders}
    # Mail programs delete a folder by renaming it into the trash, which is not to be followed.
    appeared = [it.name for it in folders if it.role in ("topic", "inbox") and it.name not in live]
    if vanished or (appeared and record):
        new = _survey(connection, appeared, _SEARCHED if vanished else _REMEMBERED)
        changes = {name: replace(it, oldest=it.oldest[:_REMEMBERED]) for name, it in new.items()}
        validities = Counter(it.validity for it in (live | new).values())
        for name, old in vanished.items():
            successor = _successor(old, new, validities)
            changes[name] = replace(old, is_gone=True, renamed_to=successor)
            if successor and record:
                shown = from_modified_utf7(name), from_modified_utf7(successor)
                log.info("following a renamed folder", old=shown[0], new=shown[1])
        known |= changes
        if record:
            journal.save_folders(changes)
    present = {name: _present_name(name, known, folders) for name in known if name not in folders}
    return {old: new for old, new in present.items() if new}


def remember_folders(connection: Connection, names: Iterable[str], journal: Journal) -> None:
    """For folders that have just been given their first mail."""
    journal.save_folders(_survey(connection, names, _REMEMBERED))


def _survey(connection: Connection, names: Iterable[str], mails: int) -> dict[str, KnownFolder]:
    found = {}
    for name in names:
        try:
            mailbox = Mailbox(connection, name)
            oldest = mailbox.identities(mailbox.uids_from(1)[:mails])
            found[name] = KnownFolder(mailbox.position.validity, list(oldest.values()))
        except Refused:
            found[name] = KnownFolder(0, [])
    return found


def _successor(
    old: KnownFolder, new: dict[str, KnownFolder], validities: Counter[int]
) -> str | None:
    """Most servers keep UIDVALIDITY through a rename. Some change it, or give all the same one."""
    if old.validity and validities[old.validity] == 2:  # this folder's, and one other's
        for name, folder in new.items():
            if folder.validity == old.validity:
                return name
    for name, folder in new.items():
        if 2 * len(set(old.oldest).intersection(folder.oldest)) > len(set(old.oldest)):
            return name
    return None


def _present_name(name: str | None, known: dict[str, KnownFolder], folders: Folders) -> str | None:
    """Through any number of renames."""
    for _ in known:
        if name is None or name not in known or name in folders:
            break
        name = known[name].renamed_to
    return name if name is not None and name in folders else None
