"""Mail in the account's own input folder, marked and moved on the server. It blocks."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import structlog

from router.connectors.imap.connection import Connection, Refused
from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import Filing, Journal, Ledger, UidRange, grouped
from router.connectors.imap.mailbox import Mailbox, chunks, position_of
from router.connectors.imap.metrics import Outcome
from router.connectors.imap.planning import reason_to_spare
from router.connectors.imap.settings import ImapOutput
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


log = structlog.get_logger()

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 6 * 3600


class Mover:
    """Make one for each batch. Every step is in the journal before the server is asked."""

    def __init__(
        self, transfers: Transfers, ledger: Ledger, journal: Journal, output: ImapOutput
    ) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self._transfers, self._ledger, self._journal = transfers, ledger, journal
        self._output = output

    def file(self, planned: Sequence[Filing]) -> None:
        """For mail that has just been decided, perhaps for the second time."""
        filings = [it for it in planned if not self._ledger.has_returned(it)]
        self.outcomes["moved_back"] += len(planned) - len(filings)
        for filing in filings:
            earlier = self._journal.get(filing.key)
            if earlier and earlier.status in ("pending", "waiting", "left"):
                filing.added, filing.placed = earlier.added, earlier.placed
            elif filing.folder and (began := self._ledger.attempt(filing.folder, filing.key)):
                filing.placed[filing.folder] = UidRange(*began)  # before there was a journal
        self._ledger.note_seen(filings)
        for (folder, validity), group in grouped(filings, lambda it: [it.origin[1:3]]).items():
            uids = {it.key: it.origin.uid for it in group}
            self._carry_out(group, Found(folder, validity, uids))

    def resume(self, unfinished: Sequence[Filing]) -> None:
        """For mail that was spared or refused, or in hand when the router was killed."""
        for folder, group in grouped(unfinished, lambda it: [it.origin.folder]).items():
            for filings in chunks(group):
                if self._output.action == "label":
                    self._call_off_moves(filings)
                self._carry_out(filings, self._transfers.find_unmoved(folder, filings))

    def _call_off_moves(self, filings: Sequence[Filing]) -> None:
        """They were planned under `action: move`. Copies already made stay on record, for undo."""
        for filing in filings:
            filing.folder, filing.copies = None, []
        for folder, group in grouped(filings, lambda it: it.placed).items():
            found = self._transfers.find_placed(folder, group)
            for filing in group:
                if filing in found:
                    filing.copies.append(folder)

    def _carry_out(self, filings: Sequence[Filing], source: Found) -> None:
        flags: dict[str, frozenset[str]] = {}
        if source.uids:
            inbox = self._transfers.open(source)
            by_uid = inbox.flags(source.of(filings))
            flags = {key: by_uid[uid] for key, uid in source.uids.items() if uid in by_uid}
            present = [it for it in filings if it.key in flags]
            marked = self._mark(present, source, inbox, flags)
            self._send(self._without_spared(marked, flags), source)
        self._settle_absent([it for it in filings if it.key not in flags])

    def _mark(
        self, filings: list[Filing], source: Found, inbox: Mailbox, flags: dict[str, frozenset[str]]
    ) -> list[Filing]:
        """Marks go on before the move, which keeps them. Returns the mail that may go on."""
        to_mark = [it for it in filings if it.marks]
        for filing in to_mark:
            lacking = [mark for mark in filing.marks if mark.lower() not in flags[filing.key]]
            filing.added = list(dict.fromkeys(filing.added + lacking))
        self._journal.save(to_mark)
        for marks, group in grouped(to_mark, lambda it: [tuple(it.marks)]).items():
            try:
                inbox.add_flags(source.of(group), marks)
            except Refused as error:
                if not error.is_lasting:
                    self._put_off(group, error)
                    continue
                log.error("mail is not marked", messages=len(group), cause=str(error))
            for filing in group:
                flags[filing.key] |= {mark.lower() for mark in marks}
                filing.marks = []
        return [it for it in filings if not it.marks]

    def _without_spared(
        self, filings: list[Filing], flags: dict[str, frozenset[str]]
    ) -> list[Filing]:
        ready, newly_spared = [], []
        for filing in filings:
            reason = filing.folder and reason_to_spare(filing, flags[filing.key], self._output)
            if not reason:
                filing.status, filing.reason = "pending", ""
                ready.append(filing)
            elif reason != filing.reason:
                filing.status, filing.reason = "waiting", reason
                newly_spared.append(filing)
        self._journal.save(newly_spared)
        self.outcomes["spared"] += len(newly_spared)
        return ready

    def _send(self, filings: list[Filing], source: Found) -> None:
        """Copies come first, while the mail still has its UID."""
        self._ledger.note_filed(filings)
        copies = grouped(filings, lambda it: it.copies)
        moves = grouped(filings, lambda it: [it.folder] if it.folder else [])
        for keep, groups in (True, copies), (False, moves):
            for folder, group in groups.items():
                if unrefused := [it for it in group if it.status == "pending"]:
                    try:
                        self._transfers.send(unrefused, source, folder, keep=keep)
                    except Refused as error:
                        self._put_off(unrefused, error)
        done = [it for it in filings if it.status == "pending"]
        for filing in done:
            filing.status = "moved" if filing.folder else "left"
            is_labelled = self._output.action == "label" and filing.entry and filing.entry.topic
            stayed: Outcome = "labelled" if is_labelled else "unrouted"
            self.outcomes["moved" if filing.folder else stayed] += 1
        self._journal.save(done)

    def _put_off(self, filings: list[Filing], error: Refused) -> None:
        """No refusal is taken as final: even rights and names can be mended."""
        report = log.error if error.is_lasting else log.warning
        report("mail stays where it is for now", messages=len(filings), cause=str(error))
        for filing in filings:
            pause = min(_FIRST_RETRY_SECONDS << filing.refusals, _LONGEST_RETRY_SECONDS)
            filing.status, filing.reason = "waiting", "refused by the server"
            filing.refusals, filing.retry_at = filing.refusals + 1, time.time() + pause
        self._ledger.note_filed(filings)
        self._journal.save(filings)
        self.outcomes["refused"] += len(filings)

    def _settle_absent(self, filings: list[Filing]) -> None:
        """Either the user took it away, or the router moved it and never heard the answer."""
        unfinished = []
        for filing in filings:
            earlier = self._journal.get(filing.key)
            if earlier and earlier.status in ("pending", "waiting"):
                earlier.status, earlier.reason = "gone", ""
                unfinished.append(earlier)
            elif not earlier:
                self.outcomes["gone"] += 1
        for folder, group in grouped(unfinished, lambda it: [it.folder or ""]).items():
            found = self._transfers.find_placed(folder, group)
            for filing in group:
                if filing in found:
                    uid = found.uids[filing.key]
                    filing.status = "moved"
                    filing.placed[folder] = UidRange(found.validity, uid, uid + 1)
                self.outcomes["moved" if filing in found else "gone"] += 1
        self._journal.save(unfinished)
