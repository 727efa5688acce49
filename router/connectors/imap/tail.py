"""Following a mailbox output by its journal. The server is asked only for the mail itself."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from router.connectors.imap.filed_mail import contents
from router.connectors.imap.filing import Filing
from router.connectors.imap.journal import read_journal
from router.connectors.imap.settings import Settings
from router.connectors.tailing import Entry, Wanted
from router.pipeline.envelope import Envelope

_PAGE = 1000
_UNSHOWN = "pending", "undoing"  # each is soon followed by its result


class JournalFollower:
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
        mails = await asyncio.to_thread(contents, filings, self._settings, self._journal)
        return [Envelope(mails[it.key], it.key, 0) if it.key in mails else None for it in filings]

    async def aclose(self) -> None:
        self._journal.close()

    def _newest_first(self, after: int, before: int) -> Iterator[tuple[Entry, Filing]]:
        while page := self._journal.page(after, before, _PAGE):
            before = page[-1][0]
            for _, time, filing in page:
                if filing.entry and filing.status not in _UNSHOWN:
                    yield replace(filing.entry, time=time, outcome=filing.outcome), filing
