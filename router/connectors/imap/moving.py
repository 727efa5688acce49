"""What is to be done with each mail, and doing it on the server. It blocks."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import prometheus_client
import structlog
from imapclient import imap_utf7

from router.connectors.base import Entry, grouped
from router.connectors.imap.connection import Refused
from router.connectors.imap.connector import MOVED_IN, SPAM, ImapOutput
from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import FLAGGED, Filing, UidRange
from router.connectors.imap.mailbox import Location, Mailbox, chunks, header_id, position_of
from router.connectors.tailing import caption, entry_of
from router.decision import Decision
from router.errors import TransientError
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import with_hash
from router.retrying import doubled

log = structlog.get_logger()

_KEYWORD_CHARACTERS = 50  # Dovecot's default limit
# Narrower than IMAP's atoms: a topic must never pass for \Deleted or $Forwarded.
_NOT_IN_KEYWORD = re.compile(r"[^A-Za-z0-9&,+._/-]+")

Flags = dict[str, frozenset[str]]  # by the filing's key
Outcome = Literal[
    "moved", "appended", "labelled", "spared", "unrouted", "moved_back", "gone", "refused",
    "dry_run",
]  # fmt: skip
_FILED = prometheus_client.Counter(
    "router_imap_filed", "What the sink did with each message", ["group", "outcome"]
)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 6 * 3600
_MOVED_IN = "you moved it here"


def marks_for(decision: Decision | None, output: ImapOutput) -> list[str]:
    if decision is None:
        return []
    marks = [FLAGGED] if decision.urgent else []
    if "topic" in output.keywords_in_force:
        marks += [keyword(it.topic) for it in decision.topics]
    if "band" in output.keywords_in_force and (decision.topics or decision.urgent):
        marks.append(f"priority-{decision.band}")
    return marks


def keyword(topic: str) -> str:
    """Keywords are ASCII with no spaces, so other letters are spelled as in a folder's name."""
    plain = str(imap_utf7.encode(topic.replace(" ", "_")).decode())
    is_legal = not _NOT_IN_KEYWORD.search(plain) and plain.upper() != "NIL"
    if is_legal and len(plain) <= _KEYWORD_CHARACTERS:
        return plain
    return with_hash(_NOT_IN_KEYWORD.sub("-", plain).strip("-"), topic, _KEYWORD_CHARACTERS)


def plan_moves(outgoing: Sequence[Outgoing], targets: Targets, output: ImapOutput) -> list[Filing]:
    """One for each mail. It moves to its first destination, and is copied to any others."""
    names = {name: targets.folder_for(name) for name in {out.destination for out in outgoing}}
    filings = []
    for url, outs in grouped(outgoing, lambda out: [out.envelope.source]).items():
        origin, first = Location.from_url(url), outs[0]
        # A mail that was split into items follows the first of them.
        own = [out for out in outs if out.decision is first.decision and out.destination]
        # A priority window reorders them, so the decision says which topic is the best.
        own.sort(key=lambda out: not (out.decision and out.assignment in out.decision.topics[:1]))
        folders = list(dict.fromkeys(names[out.destination] for out in own))
        filing = Filing(url, header_id(first.envelope.value), origin, entry_for((own or outs)[0]))
        filing.received = first.envelope.timestamp_ms / 1000
        filing.is_urgent = bool(first.decision and first.decision.urgent)
        is_by_rule = first.decision and first.decision.decided_by == "rule"
        if SPAM in first.envelope.headers and not is_by_rule:
            filing.reason = "marked as spam"
        else:
            filing.marks = marks_for(first.decision, output)
        if MOVED_IN in first.envelope.headers:
            filing.reason = _MOVED_IN
        if output.action == "move" and not filing.reason:
            filing.folder = next((name for name in folders[:1] if name != origin.folder), None)
            filing.copies = [name for name in folders[1:] if name != origin.folder]
            _avoid_deleted_folders(filing, targets)
        filings.append(filing)
    return filings


def _avoid_deleted_folders(filing: Filing, targets: Targets) -> None:
    filing.copies = [name for name in filing.copies if not targets.was_deleted(name)]
    if filing.folder and targets.was_deleted(filing.folder):
        filing.folder, filing.status, filing.reason = None, "pending", "its folder was deleted"


def append_folder(out: Outgoing, targets: Targets, output: ImapOutput) -> str:
    folder = targets.folder_for(out.destination)
    return targets.home if output.action == "label" or targets.was_deleted(folder) else folder


def entry_for(out: Outgoing) -> Entry | None:
    if (decision := out.decision) is None:
        return None
    entry = entry_of(decision, out.assignment, out.band)
    entry.sender, entry.subject = caption(out.message)
    return entry


def reason_to_spare(filing: Filing, flags: Collection[str], output: ImapOutput) -> str:
    """Which value of `leave` holds for the mail now, if any. `flags` are in lower case."""
    is_flagged = FLAGGED.lower() in flags
    holds = {
        "urgent": FLAGGED in filing.marks or (is_flagged and filing.is_urgent),
        "flagged": is_flagged and FLAGGED not in filing.added,
        "unread": "\\seen" not in flags,
        "recent": time.time() - filing.received < 3600 * output.recent_hours,
    }
    return next((reason for reason in output.leave if holds[reason]), "")


def count_outcomes(group: str, outcomes: Counter[Outcome]) -> None:
    """Every series starts at zero, so that an alert sees its first increase."""
    for outcome in get_args(Outcome):
        _FILED.labels(group, outcome).inc(outcomes[outcome])


@dataclass(eq=False)
class Found:
    """Where in one folder some mail is."""

    folder: str
    validity: int
    uids: dict[str, int] = field(default_factory=dict)  # by the filing's key

    def __contains__(self, filing: Filing) -> bool:
        return filing.key in self.uids

    def of(self, filings: Sequence[Filing]) -> list[int]:
        return [self.uids[it.key] for it in filings if it in self]


class Transfers:
    """Make one for each batch. It blocks, and leaves any folder open."""

    def __init__(self, targets: Targets) -> None:
        self.targets, self._connection, self._journal = targets, targets.connection, targets.journal
        self._identities: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)

    def open(self, found: Found) -> Mailbox:
        """Opens it for writing, unless it was renumbered: the UIDs may then be other mail's."""
        mailbox = Mailbox(self._connection, self.targets.current(found.folder), writable=True)
        if mailbox.position.validity != found.validity:
            raise TransientError(f"{mailbox.shown} at {self._connection.name} was renumbered")
        return mailbox

    def find(self, folder: str, wanted: Sequence[tuple[Filing, UidRange]]) -> Found:
        """The mail that is still within its range, or anywhere in a folder since renumbered."""
        name = self.targets.current(folder)
        if not wanted or name not in self.targets.folders:
            return Found(folder, 0)
        mailbox = Mailbox(self._connection, name)
        validity, end = mailbox.position
        ranges = [it if it.validity == validity else UidRange(validity, 1) for _, it in wanted]
        first = min(it.first for it in ranges)
        uids = mailbox.uids_from(first, end=max(it.end or end for it in ranges))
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
        name = self.targets.current(folder)
        if not filings or name not in self.targets.folders:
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

    def find_all_placed(self, filings: Sequence[Filing]) -> dict[str, Found]:
        groups = grouped(filings, lambda it: it.placed)
        return {folder: self.find_placed(folder, group) for folder, group in groups.items()}

    def send(self, filings: Sequence[Filing], source: Found, folder: str, *, keep: bool) -> None:
        """Moves them to `folder`, or with `keep` copies them. Raises Refused if the server does."""
        name = self.targets.current(folder)
        if name == self.targets.current(source.folder):
            return  # or the mail could be taken for its own copy, and removed
        landed = self.begin(filings, folder)
        fresh = [it for it in filings if it not in landed]
        mailbox = self.open(source)
        if keep or not mailbox.can_move:
            mailbox.copy(source.of(fresh), name)
            if not keep:
                mailbox.remove(source.of(filings))
        else:
            mailbox.move(source.of(fresh), name)
            mailbox.remove(source.of([it for it in filings if it in landed]))
        self.finish(filings, folder)

    def begin(self, filings: Sequence[Filing], folder: str) -> Found:
        """Journals that these are about to reach `folder`. Returns those that are there already.

        No transfer is safe to repeat: a server that dies in mid-move has only copied the mail.
        """
        name = self.targets.current(folder)
        self.targets.create_if_missing(name)
        # Other mail with the same headers claims its place first, or one of these could be taken
        # for it, and removed.
        keys = {it.key for it in filings}
        identities = {it.identity for it in filings if folder in it.placed}
        twins = [it for each in identities for it in self._journal.all_of(each)]
        landed = self.find_placed(folder, [*(it for it in twins if it.key not in keys), *filings])
        before = position_of(self._connection, name)
        for filing in filings:
            if filing not in landed:
                filing.placed[folder] = UidRange(*before)
        self._journal.save(filings)
        return landed

    def finish(self, filings: Sequence[Filing], folder: str) -> None:
        end = position_of(self._connection, self.targets.current(folder)).next_uid
        for filing in filings:
            filing.placed[folder].end = end


class Mover:
    """Make one for each batch. Every step is in the journal before the server is asked."""

    def __init__(self, targets: Targets, output: ImapOutput) -> None:
        self._outcomes: Counter[Outcome] = Counter()
        self._transfers, self._journal, self._output = Transfers(targets), targets.journal, output

    def file(self, planned: Sequence[Filing]) -> Counter[Outcome]:
        """For mail that has just been decided, perhaps for the second time."""
        filings, unknown = [], []
        for filing in planned:
            earlier = self._journal.get(filing.key)
            if self._journal.has_returned(filing) or (earlier and earlier.is_undone):
                self._outcomes["moved_back"] += 1
                continue
            if earlier:
                filing.added, filing.placed = earlier.added, earlier.placed
                if earlier.reason == _MOVED_IN:
                    filing.folder, filing.copies, filing.reason = None, [], _MOVED_IN
            else:
                unknown.append(filing)
            filings.append(filing)
        # Saved together, or after a kill one of two identical mails would seem to have come back.
        self._journal.save(unknown)
        for (folder, validity), group in grouped(filings, lambda it: [it.origin[1:3]]).items():
            uids = {it.key: it.origin.uid for it in group}
            self._carry_out(group, Found(folder, validity, uids))
        return self._outcomes

    def resume(self, unfinished: Sequence[Filing]) -> Counter[Outcome]:
        """For mail that was spared or refused, or in hand when the router was killed."""
        for filing in unfinished:
            _avoid_deleted_folders(filing, self._transfers.targets)
        for folder, group in grouped(unfinished, lambda it: [it.origin.folder]).items():
            for filings in chunks(group):
                if self._output.action == "label":
                    self._call_off_moves(filings)
                self._carry_out(filings, self._transfers.find_unmoved(folder, filings))
        return self._outcomes

    def _call_off_moves(self, filings: Sequence[Filing]) -> None:
        """They were planned under `action: move`. Copies already made stay on record, for undo."""
        placed = self._transfers.find_all_placed(filings)
        for filing in filings:
            filing.folder, filing.copies = None, [name for name in placed if filing in placed[name]]

    def _carry_out(self, filings: Sequence[Filing], source: Found) -> None:
        flags: Flags = {}
        if source.uids:
            inbox = self._transfers.open(source)
            by_uid = inbox.flags(source.of(filings))
            flags = {key: by_uid[uid] for key, uid in source.uids.items() if uid in by_uid}
            present = [it for it in filings if it.key in flags]
            marked = self._mark(present, source, inbox, flags)
            self._send(self._without_spared(marked, flags), source)
        self._settle_absent([it for it in filings if it.key not in flags])

    def _mark(
        self, filings: list[Filing], source: Found, inbox: Mailbox, flags: Flags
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

    def _without_spared(self, filings: list[Filing], flags: Flags) -> list[Filing]:
        ready, newly_spared = [], []
        for filing in filings:
            reason = filing.folder and reason_to_spare(filing, flags[filing.key], self._output)
            if not reason:
                if filing.status == "waiting":
                    filing.status, filing.reason = "pending", ""
                ready.append(filing)
            elif reason != filing.reason:
                filing.status, filing.reason = "waiting", reason
                newly_spared.append(filing)
        self._journal.save(newly_spared)
        self._outcomes["spared"] += len(newly_spared)
        return ready

    def _send(self, filings: list[Filing], source: Found) -> None:
        """Copies come first, while the mail still has its UID."""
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
            if filing.reason == _MOVED_IN:
                stayed = "moved_back"
            self._outcomes["moved" if filing.folder else stayed] += 1
        self._journal.save(done)

    def _put_off(self, filings: list[Filing], error: Refused) -> None:
        """No refusal is taken as final: even rights and names can be mended."""
        report = log.error if error.is_lasting else log.warning
        report("mail stays where it is for now", messages=len(filings), cause=str(error))
        for filing in filings:
            pause = doubled(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS, filing.refusals + 1)
            filing.status, filing.reason = "waiting", "refused by the server"
            filing.refusals, filing.retry_at = filing.refusals + 1, time.time() + pause
        self._journal.save(filings)
        self._outcomes["refused"] += len(filings)

    def _settle_absent(self, filings: list[Filing]) -> None:
        """Either the user took it away, or the router moved it and never heard the answer."""
        unfinished = []
        for filing in filings:
            earlier = self._journal.get(filing.key)
            if earlier and earlier.status in ("pending", "waiting"):
                earlier.status, earlier.reason = "gone", ""
                unfinished.append(earlier)
        for folder, group in grouped(unfinished, lambda it: [it.folder or ""]).items():
            found = self._transfers.find_placed(folder, group)
            for filing in group:
                if filing in found:
                    uid = found.uids[filing.key]
                    filing.status = "moved"
                    filing.placed[folder] = UidRange(found.validity, uid, uid + 1)
                self._outcomes["moved" if filing in found else "gone"] += 1
        self._journal.save(unfinished)
