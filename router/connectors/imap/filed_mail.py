"""Mail read, followed, moved again or put back from outside the daemon. It blocks."""

import asyncio
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from router.config.settings import Settings as AnySettings
from router.connectors.base import Entry, Wanted, grouped
from router.connectors.imap.connection import Connection, Refused, connected
from router.connectors.imap.connector import Settings, accounts
from router.connectors.imap.folders import INBOX, Choice, Folder, Folders, Targets, open_targets
from router.connectors.imap.journal import IN_FORCE, Filing, UidRange, known_journals, read_journal
from router.connectors.imap.mailbox import Mailbox, chunks
from router.connectors.imap.moving import Found, Transfers, entry_for
from router.errors import RouterError
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.read.reader import Reader

_MAILS_AT_ONCE = 50
_PAGE = 1000
_UNSHOWN = "pending", "undoing"  # each is soon followed by its result


def mail_at(
    address: str, settings: AnySettings, *, filed: bool = False
) -> Iterator[tuple[Folder, bytes]]:
    """An address that names no folder means the Inbox, or with `filed` the topics' folders."""
    choice = Choice(address)
    with connected(choice.account(accounts(settings))) as connection:
        folders = Folders.listed_by(connection)
        chosen = choice.folders(folders) if filed or choice.names_folders else []
        if not (chosen or choice.names_folders):
            chosen = [folder for folder in folders if folder.name == INBOX]
        for folder in chosen:
            mailbox = Mailbox(connection, folder.name)
            for uids in chunks(mailbox.uids_from(1), _MAILS_AT_ONCE):
                mails = mailbox.contents(uids)
                if lacking := mailbox.present([uid for uid in uids if uid not in mails]):
                    what = f"UID {lacking[0]} of {mailbox.shown}"
                    raise RouterError(f"{connection.name} does not hand over {what}")
                yield from ((folder, mails[uid]) for uid in sorted(mails))


def with_ids(settings: Settings, message_ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """From the first folder that has each, in the configuration's accounts."""
    wanted = {it for it in message_ids if it.isascii() and it.isprintable()}
    reader = Reader(settings.read)
    for account in {it.location.account: it for it in accounts(settings)}.values():
        with connected(account) as connection:
            # Special folders come last, since one may hold a copy of everything.
            folders = Folders.listed_by(connection)
            for folder in sorted(folders, key=lambda it: it.role == "special"):
                found = list(_searched(connection, folder, wanted, reader))
                yield from found
                if not (wanted := wanted - dict(found).keys()):
                    return


def _searched(
    connection: Connection, folder: Folder, message_ids: Collection[str], reader: Reader
) -> Iterator[tuple[str, bytes]]:
    """The server matches any part of the header, so what it finds is checked."""
    try:
        mailbox = Mailbox(connection, folder.name)
    except Refused:
        return
    search = partial(mailbox.uids_from, 1, None, "HEADER", "Message-ID")
    for wanted in message_ids:
        mails = mailbox.contents((search(f"<{wanted}>") or search(wanted))[-_MAILS_AT_ONCE:])
        newest_first = (mails[uid] for uid in sorted(mails, reverse=True))
        yield from ((wanted, mail) for mail in newest_first if reader.read(mail).id == wanted)


def refile(outgoing: Sequence[Outgoing], settings: Settings) -> None:
    """Moves each to its new folder. An envelope's source is its key in the journal."""
    assert settings.output.imap is not None
    if settings.output.imap.action != "move":
        raise RouterError("mail is only labelled here, never moved")
    with open_targets(settings, exclusive=True) as targets:
        for key, (first, *others) in grouped(outgoing, lambda it: [it.envelope.source]).items():
            transfers, filing = Transfers(targets), targets.journal.get(key)
            if filing is None or not (at := next(_located([filing], transfers), None)):
                raise RouterError("the mail is no longer where the router put it")
            home = targets.current(filing.origin.folder)
            folder = targets.folder_for(first.destination) if first.destination else home
            also = {targets.folder_for(out.destination) for out in others if out.destination}
            filing.entry = entry_for(first)
            _rearrange(filing, at, folder, also - {folder, home}, transfers)
            filing.reason = ""
            targets.journal.save([filing])


def _rearrange(
    filing: Filing, at: Found, folder: str, also: set[str], transfers: Transfers
) -> None:
    """Leaves the mail once in `folder` and in each of `also`, using what is there already."""
    current = transfers.targets.current
    here = current(at.folder)
    # The copies that exist, by the folder's present name. The journal has the name it had then.
    copies = {
        current(name): name
        for name in filing.copies
        if current(name) != here and filing in transfers.find_placed(name, [filing])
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


class JournalFollower:
    """For `router tail`. The server is asked only for the mail itself."""

    def __init__(self, settings: Settings, wanted: Wanted) -> None:
        self._settings, self._wanted = settings, wanted
        self._journal = read_journal(settings)
        self._latest = 0
        self._filings: dict[int, Filing] = {}  # by the `id` of each entry of the latest read

    async def read(self, most: int | None) -> list[Entry]:
        if self._journal.path is None:  # the daemon may have made it since
            self._journal.close()
            self._journal = read_journal(self._settings)
        most, after = self._wanted.backlog if most is None else most, self._latest
        for number, _, _ in self._journal.page(after, sys.maxsize, 1):
            self._latest = number
        found = self._newest_first(after, self._latest + 1)
        latest = list(islice((it for it in found if self._wanted.allows(it[0])), most))[::-1]
        self._filings = {id(entry): filing for entry, filing in latest}
        return [entry for entry, _ in latest]

    async def originals(self, entries: Sequence[Entry]) -> list[Envelope | None]:
        filings = [self._filings[id(entry)] for entry in entries]
        mails = await asyncio.to_thread(self._contents, filings)
        return [Envelope(mails[it.key], it.key, 0) if it.key in mails else None for it in filings]

    async def aclose(self) -> None:
        self._journal.close()

    def _contents(self, filings: Sequence[Filing]) -> dict[str, bytes]:
        """By key, of those that are still where the daemon left them. None is marked as read."""
        mails: dict[str, bytes] = {}
        with open_targets(self._settings) as targets:
            for at in _located(filings, Transfers(targets)):
                mailbox = Mailbox(targets.connection, targets.current(at.folder))
                by_uid = mailbox.contents([*at.uids.values()])
                mails |= {key: by_uid[uid] for key, uid in at.uids.items() if uid in by_uid}
        return mails

    def _newest_first(self, after: int, before: int) -> Iterator[tuple[Entry, Filing]]:
        while page := self._journal.page(after, before, _PAGE):
            before = page[-1][0]
            for _, time, filing in page:
                if filing.entry and filing.status not in _UNSHOWN:
                    yield replace(filing.entry, time=time, outcome=filing.outcome), filing


def filed_by_router(connection: Connection, configured: AnySettings) -> set[tuple[str, str]]:
    """The `header_id` of each mail that a router has filed, with its folder's present name.

    A model that learned from its own filings would only grow surer of its mistakes.
    """
    filed = set()
    for journal in known_journals(configured.state, connection.name):
        if filings := journal.with_status(*IN_FORCE):
            current = Targets(connection, "", journal).current
            filed |= {(it.identity, current(name)) for it in filings for name in it.folders}
    return filed


def renamed_topics(configured: AnySettings) -> list[tuple[str, str]]:
    """For each renamed folder of the output, the topic that it stood for and that it now would."""
    if not isinstance(configured, Settings) or configured.output.imap is None:
        return []
    with open_targets(configured) as targets:
        path_of = targets.folders.path_of
        return [(path_of(old), path_of(new)) for old, new in targets.renamed.items()]


class Step(NamedTuple):
    filing: Filing
    at: Found | None  # where the mail is; None if the user has moved or deleted it
    copies: list[Found]  # the router's own, which are removed
    refusal: str = ""

    @property
    def moves(self) -> bool:
        return self.at is not None and self.at.folder != self.filing.origin.folder


class Undo:
    """It needs only the journal, so the daemon may be running. It blocks."""

    def __init__(self, targets: Targets, since: float) -> None:
        self.targets, self._journal, self._transfers = targets, targets.journal, Transfers(targets)
        # What a killed undo began is finished, whatever the time.
        filings = self._journal.with_status("undoing")
        filings += self._journal.with_status(*IN_FORCE, since=since)
        self._keys = [it.key for it in filings if _can_be_undone(it)]

    def preview(self) -> Iterator[Step]:
        for keys in chunks(self._keys):
            yield from self._locate(keys)

    def carry_out(self) -> Iterator[Step]:
        """Only what was there for the preview, though the daemon may have filed more."""
        for keys in chunks(self._keys):
            with self._journal.exclusive():
                steps = self._reverse(self._locate(keys))
            yield from steps

    def forget_missing(self) -> None:
        """For when there is nothing to carry out. It changes only the journal."""
        with self._journal.exclusive():
            for keys in chunks([it.key for it in self._journal.with_status("undoing")]):
                self._give_up([step for step in self._locate(keys) if step.at is None])

    def _give_up(self, missing: list[Step]) -> None:
        """An undo that was begun cannot be finished once the user has taken the mail away."""
        begun = [step.filing for step in missing if step.filing.status == "undoing"]
        for filing in begun:
            filing.status = "gone"
        self._journal.save(begun)

    def _locate(self, keys: Sequence[str]) -> list[Step]:
        filings = [it for it in map(self._journal.get, keys) if it and it.status != "undone"]
        placed = self._transfers.find_all_placed(filings)
        steps = []
        for home, group in grouped(filings, lambda it: [it.origin.folder]).items():
            unplaced = [it for it in group if it.status not in ("moved", "appended")]
            unmoved = self._transfers.find_unmoved(home, unplaced)
            # In order of preference. Whatever else is found of the mail is then a spare copy.
            found = {
                it.key: _holding(it, [unmoved, placed.get(home), placed.get(it.folder or home)])
                for it in group
            }
            missing = [(it, UidRange(*it.origin[2:])) for it in group if not found[it.key]]
            brought_back = self._transfers.find(home, missing)
            for filing in group:
                places = found[filing.key] or _holding(filing, [brought_back])
                copies = _holding(filing, map(placed.get, filing.copies))
                spares = [at for at in places[1:] if at.folder != home] + copies
                steps.append(Step(filing, places[0], spares) if places else Step(filing, None, []))
        return self._with_true_copies(steps)

    def _with_true_copies(self, steps: list[Step]) -> list[Step]:
        """Two names can lead to one message, as after a rename. That one is never a spare."""

        def message(at: Found, step: Step) -> tuple[str, int]:
            return self.targets.current(at.folder), at.uids[step.filing.key]

        kept = {message(step.at, step) for step in steps if step.at}
        return [
            step._replace(copies=[at for at in step.copies if message(at, step) not in kept])
            for step in steps
        ]

    def _reverse(self, steps: list[Step]) -> list[Step]:
        """Each part is safe to repeat, and the mail itself moves last."""
        for step in steps:
            if step.at:
                step.filing.status, step.filing.reason = "undoing", ""
        self._journal.save(step.filing for step in steps if step.at)
        results = [step for step in steps if step.at is None]
        self._give_up(results)
        for at, group in grouped(steps, lambda it: [it.at] if it.at else []).items():
            try:
                self._put_back(group, at)
            except Refused as error:
                results += [step._replace(refusal=str(error)) for step in group]
            else:
                results += group
        return results

    def _put_back(self, steps: list[Step], at: Found) -> None:
        filings = [step.filing for step in steps]
        mailbox = self._transfers.open(at)
        for marks, group in grouped(filings, lambda it: [tuple(it.added)] * bool(it.added)).items():
            mailbox.remove_flags(at.of(group), marks)
        for copy, owners in grouped(steps, lambda it: it.copies).items():
            self._transfers.open(copy).remove(copy.of([step.filing for step in owners]))
        moving = [step.filing for step in steps if step.moves]
        for home, group in grouped(moving, lambda it: [it.origin.folder]).items():
            self._transfers.send(group, at, home, keep=False)
        for filing in filings:
            filing.status = "undone"
        self._journal.save(filings)


def _holding(filing: Filing, places: Iterable[Found | None]) -> list[Found]:
    return [at for at in places if at and filing in at]


def _can_be_undone(filing: Filing) -> bool:
    """Whether the router did something to it, or is going to, and knows where it came from."""
    is_at_home = filing.folder in (None, filing.origin.folder)
    return bool(filing.origin.folder and (filing.added or filing.copies or not is_at_home))
