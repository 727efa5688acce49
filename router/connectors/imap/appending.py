"""Messages from other sources, added to a mailbox. It blocks."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
import structlog

from router.connectors.imap.compose import as_mail
from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.filing import Filing, UidRange
from router.connectors.imap.identity import Location, header_id
from router.connectors.imap.journal import Journal
from router.connectors.imap.ledger import Ledger
from router.connectors.imap.mailbox import position_of
from router.connectors.imap.marks import marks_for
from router.connectors.imap.metrics import Outcome
from router.connectors.imap.planning import append_folder, entry_for
from router.connectors.imap.settings import ImapOutput
from router.connectors.imap.targets import Targets
from router.pipeline.envelope import Outgoing
from router.pipeline.read.containers.mail_folders import from_modified_utf7
from router.pipeline.read.identity import content_id
from router.storage.records import Records
from router.storage.state import State

log = structlog.get_logger()

_PATIENCE_SECONDS = 600  # with a folder whose refusals may or may not pass


class Appender:
    def __init__(
        self, connection: Connection, state: State, journal: Journal, output: ImapOutput
    ) -> None:
        self._connection, self._journal, self._output = connection, journal, output
        self._ledger = Ledger(state, connection.name)
        self._refusing_since = Records(
            state, f"imap/refusing/{connection.name}", float, msgspec.json
        )

    def publish(self, outgoing: Sequence[Outgoing], targets: Targets) -> Counter[Outcome]:
        """What no folder takes raises TransientError, and so is never acknowledged."""
        by_folder: dict[str, dict[str, Outgoing]] = defaultdict(dict)
        for out in outgoing:
            destination = out.destination if self._output.action == "move" else ""
            key = f"{destination}/{content_id(out.value)}"
            by_folder[append_folder(out, targets, self._output)].setdefault(key, out)
        outcomes: Counter[Outcome] = Counter()
        for folder, group in by_folder.items():
            try:
                outcomes["appended"] += self._append(group, folder, targets)
            except Refused as error:
                if folder == targets.home or not (error.is_lasting or self._is_hopeless(folder)):
                    raise
                log.error("messages go with the unrouted ones", cause=str(error))
                outcomes["refused"] += self._append(group, targets.home, targets)
            else:
                if folder in self._refusing_since:
                    self._refusing_since.delete([folder])
        return outcomes

    def _is_hopeless(self, folder: str) -> bool:
        if (since := self._refusing_since.get(folder)) is None:
            self._refusing_since.put({folder: time.time()})
        return since is not None and time.time() - since > _PATIENCE_SECONDS

    def _append(self, group: dict[str, Outgoing], folder: str, targets: Targets) -> int:
        mails = {
            key: as_mail(out) for key, out in group.items() if key not in self._ledger.appended
        }
        if not mails:
            return 0
        targets.create_if_missing(folder)
        home = Location(self._connection.name, targets.home, 0, 0)
        start = position_of(self._connection, folder)
        filings = {}
        for key, mail in mails.items():
            marks = marks_for(group[key].decision, self._output)
            placed = {folder: UidRange(*self._ledger.attempt(folder, key) or start)}
            filings[key] = Filing(key, header_id(mail), home, entry_for(group[key]), folder=folder)
            filings[key].added, filings[key].placed = marks, placed
        if folder == targets.home:
            self._ledger.note_seen(list(filings.values()))
        else:
            self._ledger.note_appended(list(filings.values()))
        done = self._ledger.begin(self._connection, folder, mails)
        try:
            for key in [key for key in mails if key not in done]:
                with self._connection.command(f"add mail to {from_modified_utf7(folder)}") as imap:
                    imap.append(folder, mails[key], filings[key].added, _arrival(group[key]))
                done.add(key)
            end = position_of(self._connection, folder).next_uid
            for filing in filings.values():
                filing.placed[folder].end = end
        finally:
            for key in done:
                filings[key].status = "appended"
            self._journal.save(it for it in filings.values() if it.key in done)
            self._ledger.appended.put(dict.fromkeys(done, int(time.time())))
            self._ledger.finish(folder, list(done))
        return len(mails)


def _arrival(out: Outgoing) -> datetime | None:
    """Servers refuse a time in the future, and then choose their own."""
    seconds = out.envelope.timestamp_ms / 1000
    is_past = 0 < seconds < datetime.now(UTC).timestamp()
    return datetime.fromtimestamp(seconds, UTC) if is_past else None
