"""Mail that the daemon has handled, read or moved again from outside it. It blocks."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from router.connectors.imap.connection import Connection
from router.connectors.imap.filing import Filing, grouped
from router.connectors.imap.journal import Journal, read_journal
from router.connectors.imap.mailbox import Mailbox
from router.connectors.imap.planning import entry_for
from router.connectors.imap.settings import Settings, filing_account
from router.connectors.imap.targets import Targets
from router.connectors.imap.transfer import Found, Transfers
from router.errors import RouterError
from router.pipeline.envelope import Outgoing


def contents(filings: Sequence[Filing], settings: Settings, journal: Journal) -> dict[str, bytes]:
    """By key, of those that are still where the daemon left them. None is marked as read."""
    account, parent = filing_account(settings)
    mails: dict[str, bytes] = {}
    with closing(Connection(account)) as connection:
        targets = Targets(connection, parent, journal)
        for at in _located(filings, Transfers(connection, journal, targets)):
            by_uid = Mailbox(connection, targets.current(at.folder)).contents([*at.uids.values()])
            mails |= {key: by_uid[uid] for key, uid in at.uids.items() if uid in by_uid}
    return mails


def refile(outgoing: Sequence[Outgoing], settings: Settings) -> None:
    """Moves each to its new folder. An envelope's source is its key in the journal."""
    assert settings.output.imap is not None
    if settings.output.imap.action != "move":
        raise RouterError("mail is only labelled here, never moved")
    account, parent = filing_account(settings)
    with (
        closing(read_journal(settings)) as journal,
        closing(Connection(account)) as connection,
        journal.exclusive(),
    ):
        targets = Targets(connection, parent, journal)
        for key, (first, *others) in grouped(outgoing, lambda it: [it.envelope.source]).items():
            transfers, filing = Transfers(connection, journal, targets), journal.get(key)
            if filing is None or not (at := next(_located([filing], transfers), None)):
                raise RouterError("the mail is no longer where the router put it")
            home = targets.current(filing.origin.folder)
            folder = targets.folder_for(first.destination) if first.destination else home
            also = {targets.folder_for(out.destination) for out in others if out.destination}
            filing.entry = entry_for(first)
            _rearrange(filing, at, folder, also - {folder, home}, transfers, targets)
            filing.reason = ""
            journal.save([filing])


def _rearrange(
    filing: Filing, at: Found, folder: str, also: set[str], transfers: Transfers, targets: Targets
) -> None:
    """Leaves the mail once in `folder` and in each of `also`, using what is there already."""
    here = targets.current(at.folder)
    # The copies that exist, by the folder's present name. The journal has the name it had then.
    copies = {
        targets.current(name): name
        for name in filing.copies
        if targets.current(name) != here and filing in transfers.find_placed(name, [filing])
    }
    stays_as_copy = here in also
    for name in sorted((also | {folder} if stays_as_copy else also) - {here, *copies}):
        copies[name] = name
        filing.copies = [*copies.values()]
        transfers.send([filing], at, name, keep=True)
    if folder != here:
        if stays_as_copy:
            copies[here] = at.folder
        elif folder in copies:
            transfers.open(at).remove(at.of([filing]))
        else:
            transfers.send([filing], at, folder, keep=False)
        filing.folder = copies.pop(folder, folder)
        filing.status = "appended" if filing.status == "appended" else "moved"
    elif filing.status in ("pending", "waiting"):  # or the daemon would move it to the wrong one
        filing.folder, filing.status = None, "left"
    filing.copies = [*copies.values()]


def _located(filings: Sequence[Filing], transfers: Transfers) -> Iterator[Found]:
    def whereabouts(filing: Filing) -> list[tuple[str, bool]]:
        is_placed = filing.status in ("moved", "appended")
        return [(filing.folder or "" if is_placed else filing.origin.folder, is_placed)]

    for (folder, is_placed), group in grouped(filings, whereabouts).items():
        at = (transfers.find_placed if is_placed else transfers.find_unmoved)(folder, group)
        if at.uids:
            yield at
