"""Messages from other sources, added to a mailbox. It blocks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
import structlog

from router.connectors.imap.compose import as_mail
from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.identity import header_id
from router.connectors.imap.ledger import Filed, Ledger
from router.connectors.imap.metrics import Outcome
from router.connectors.imap.targets import Targets
from router.pipeline.envelope import Outgoing
from router.pipeline.read.containers.mail_folders import from_modified_utf7
from router.pipeline.read.identity import content_id
from router.storage.records import Records
from router.storage.state import State

log = structlog.get_logger()


class Appender:
    def __init__(self, connection: Connection, ledger: Ledger, state: State) -> None:
        self._connection, self._ledger = connection, ledger
        self._appended = Records(state, f"imap/appended/{connection.name}", bool, msgspec.json)

    def publish(self, outgoing: Sequence[Outgoing], targets: Targets) -> Counter[Outcome]:
        """What no folder takes raises TransientError, and so is never acknowledged."""
        by_destination: dict[str, dict[str, Outgoing]] = defaultdict(dict)
        for out in outgoing:
            by_destination[out.destination][f"{out.destination}/{content_id(out.value)}"] = out
        outcomes: Counter[Outcome] = Counter()
        for destination, group in by_destination.items():
            folder = targets.folder_for(destination)
            try:
                outcomes["appended"] += self._append(group, folder, targets)
            except Refused as error:
                if folder == targets.home:
                    raise
                log.error("messages go with the unrouted ones", cause=str(error))
                outcomes["refused"] += self._append(group, targets.home, targets)
        return outcomes

    def _append(self, group: dict[str, Outgoing], folder: str, targets: Targets) -> int:
        mails = {key: as_mail(out) for key, out in group.items() if not self._appended.get(key)}
        if not mails:
            return 0
        targets.create_if_missing(folder)
        filed = Filed(None if folder == targets.home else folder)
        self._ledger.filed.put({header_id(mail): filed for mail in mails.values()})
        done = self._ledger.begin(self._connection, folder, mails)
        try:
            for key in [key for key in mails if key not in done]:
                with self._connection.command(f"add mail to {from_modified_utf7(folder)}") as imap:
                    imap.append(folder, mails[key], msg_time=_arrival(group[key]))
                done.add(key)
        finally:
            self._appended.put(dict.fromkeys(done, True))
            self._ledger.finish(folder, list(done))
        return len(mails)


def _arrival(out: Outgoing) -> datetime | None:
    """Servers refuse a time in the future, and then choose their own."""
    seconds = out.envelope.timestamp_ms / 1000
    is_past = 0 < seconds < datetime.now(UTC).timestamp()
    return datetime.fromtimestamp(seconds, UTC) if is_past else None
