"""Moves and copies that the journal can finish after a kill, and finding their mail again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from router.connectors.imap.connection import Connection
from router.connectors.imap.filing import Filing, UidRange
from router.connectors.imap.journal import Journal
from router.connectors.imap.mailbox import Mailbox, position_of
from router.connectors.imap.targets import Targets
from router.errors import TransientError


class Found:
    """Where in one folder some mail is."""

    def __init__(self, folder: str, validity: int, uids: Mapping[str, int] | None = None) -> None:
        self.folder, self.validity = folder, validity
        self.uids = dict(uids or {})  # by the filing's key

    def __contains__(self, filing: Filing) -> bool:
        return filing.key in self.uids

    def of(self, filings: Sequence[Filing]) -> list[int]:
        return [self.uids[it.key] for it in filings if it in self]


class Transfers:
    """Make one for each batch. It blocks, and leaves any folder open."""

    def __init__(self, connection: Connection, journal: Journal, targets: Targets) -> None:
        self._connection, self._journal, self._targets = connection, journal, targets
        self._identities: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)

    def open(self, found: Found) -> Mailbox:
        """To change it. Under another validity, the UIDs in hand may be other mail's."""
        mailbox = Mailbox(self._connection, self._targets.current(found.folder), writable=True)
        if mailbox.position.validity != found.validity:
            raise TransientError(f"{mailbox.shown} at {self._connection.name} was renumbered")
        return mailbox

    def find(self, folder: str, wanted: Sequence[tuple[Filing, UidRange]]) -> Found:
        """The mail that is still within its range, or anywhere in a folder since renumbered."""
        name = self._targets.current(folder)
        if not wanted or name not in self._targets.folders:
            return Found(folder, 0)
        mailbox = Mailbox(self._connection, name)
        validity, end = mailbox.position
        ranges = [it if it.validity == validity else UidRange(validity, 1) for _, it in wanted]
        uids = mailbox.uids_from(
            min(it.first for it in ranges), end=max(it.end or end for it in ranges)
        )
        identities = self._identities[name, validity]
        identities |= mailbox.identities([uid for uid in uids if uid not in identities])
        free: dict[str | None, list[int]] = defaultdict(list)
        for uid in uids:
            free[identities.get(uid)].append(uid)
        found = Found(folder, validity)
        for (filing, _), within in zip(wanted, ranges, strict=True):
            if uid := next(filter(within.holds, free[filing.identity]), 0):
                free[filing.identity].remove(uid)  # two copies of a mail each claim one
                found.uids[filing.key] = uid
        return found

    def find_unmoved(self, folder: str, filings: Sequence[Filing]) -> Found:
        """The mail that is still where it arrived. Headers are read only after a renumbering."""
        name = self._targets.current(folder)
        if not filings or name not in self._targets.folders:
            return Found(folder, 0)
        mailbox = Mailbox(self._connection, name)
        validity = mailbox.position.validity
        uids = {it.key: it.origin.uid for it in filings if it.origin.validity == validity}
        present = set(mailbox.present(list(uids.values())))
        renumbered = [(it, UidRange(validity, 1)) for it in filings if it.key not in uids]
        found = self.find(folder, [pair for pair in renumbered if pair[0].origin.uid])
        kept = {key: uid for key, uid in uids.items() if uid in present}
        return Found(folder, validity, kept | (found.uids if found.validity == validity else {}))

    def find_placed(self, folder: str, filings: Sequence[Filing]) -> Found:
        return self.find(folder, [(it, it.placed[folder]) for it in filings if folder in it.placed])

    def send(self, filings: Sequence[Filing], source: Found, folder: str, *, keep: bool) -> None:
        """Moves them to `folder`, or with `keep` copies them. Raises Refused if the server does."""
        name = self._targets.current(folder)
        if name == self._targets.current(source.folder):
            return  # or the mail could be taken for its own copy, and removed
        self._targets.create_if_missing(name)
        landed = self._left_by_earlier_attempt(folder, filings)
        fresh = [it for it in filings if it not in landed]
        before = position_of(self._connection, name)
        for filing in fresh:
            filing.placed[folder] = UidRange(*before)
        self._journal.save(filings)
        mailbox = self.open(source)
        if keep or not mailbox.can_move:
            mailbox.copy(source.of(fresh), name)
            if not keep:
                mailbox.remove(source.of(filings))
        else:
            mailbox.move(source.of(fresh), name)
            mailbox.remove(source.of([it for it in filings if it in landed]))
        end = position_of(self._connection, name).next_uid
        for filing in filings:
            filing.placed[folder].end = end

    def _left_by_earlier_attempt(self, folder: str, filings: Sequence[Filing]) -> Found:
        """No transfer is safe to repeat: a server that dies in mid-move has only copied the mail.

        Other mail with the same headers claims its place first, or one of these could be taken
        for it, and removed.
        """
        keys = {it.key for it in filings}
        identities = {it.identity for it in filings if folder in it.placed}
        twins = [it for each in identities for it in self._journal.all_of(each)]
        return self.find_placed(folder, [*(it for it in twins if it.key not in keys), *filings])
