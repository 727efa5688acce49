"""What training must know of the router's own doings in the mailbox that it learns from."""

from contextlib import closing

from router.config.settings import Settings as AnySettings
from router.connectors.imap.connection import Connection
from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import Journal, read_journal
from router.connectors.imap.mailbox import header_id
from router.connectors.imap.settings import Settings, filing_account

_FILED = "pending", "moved", "appended", "left", "inherited"


class OwnWork:
    """A model that learned from its own filings would only grow surer of its mistakes."""

    def __init__(self, connection: Connection, configured: AnySettings | None) -> None:
        self._journal = Journal(None, connection.name)
        if isinstance(configured, Settings) and _files_into(configured, connection.name):
            self._journal.close()
            self._journal = read_journal(configured)
        self._targets = Targets(connection, "", self._journal)

    def put_there(self, mail: bytes, folder: str) -> bool:
        filing = self._journal.latest_of(header_id(mail))
        if filing is None or filing.status not in _FILED:
            return False
        return folder in map(self._targets.current, filter(None, (filing.folder, *filing.copies)))

    def former_topics(self) -> list[tuple[str, str]]:
        """For each renamed folder, the topic that it stood for and the one that it now would."""
        path_of = self._targets.folders.path_of
        return [(path_of(old), path_of(new)) for old, new in self._targets.renamed.items()]

    def close(self) -> None:
        self._journal.close()


def renamed_topics(configured: AnySettings) -> list[tuple[str, str]]:
    """`OwnWork.former_topics` of the output's account, if the output is a mailbox."""
    if not isinstance(configured, Settings) or configured.output.imap is None:
        return []
    with (
        closing(Connection(filing_account(configured)[0])) as connection,
        closing(OwnWork(connection, configured)) as work,
    ):
        return work.former_topics()


def _files_into(settings: Settings, account: str) -> bool:
    output = settings.output.imap
    if output is None or not (output.address or settings.input.imap):
        return False
    return filing_account(settings)[0].location.account == account
