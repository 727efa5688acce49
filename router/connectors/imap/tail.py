"""Following a mailbox output by its journal. The server is not asked."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from router.connectors.imap.journal import read_journal
from router.connectors.imap.settings import Settings
from router.connectors.tailing import Entry, Wanted

_PAGE = 1000
_UNSHOWN = "pending", "undoing"  # each is soon followed by its result


class JournalFollower:
    def __init__(self, settings: Settings, wanted: Wanted) -> None:
        self._settings, self._wanted = settings, wanted
        self._journal = read_journal(settings)
        self._latest = 0

    async def read(self, most: int | None) -> list[Entry]:
        if self._journal.path is None:  # the daemon may have made it since
            self._journal.close()
            self._journal = read_journal(self._settings)
        after = self._latest
        for number, _, _ in self._journal.page(after, sys.maxsize, 1):
            self._latest = number
        wanted = filter(self._wanted.allows, self._newest_first(after, self._latest + 1))
        return list(islice(wanted, most))[::-1]

    async def aclose(self) -> None:
        self._journal.close()

    def _newest_first(self, after: int, before: int) -> Iterator[Entry]:
        while page := self._journal.page(after, before, _PAGE):
            before = page[-1][0]
            for _, time, filing in page:
                if filing.entry and filing.status not in _UNSHOWN:
                    yield replace(filing.entry, time=time, outcome=filing.outcome)
