"""For `router check --connect`: what the server would do with a configuration."""

from collections.abc import Collection, Iterator
from contextlib import closing

from router.connectors.imap.connection import Connection
from router.connectors.imap.folders import Folders, Targets
from router.connectors.imap.journal import read_journal
from router.connectors.imap.mailbox import Mailbox
from router.connectors.imap.settings import ImapInput, Settings, filing_account, is_dry_run
from router.errors import RouterError, TransientError
from router.pipeline.read.containers.mailboxes import from_modified_utf7

_NAMES_SHOWN = 8


def probe(settings: Settings, destinations: Collection[str]) -> Iterator[str]:
    """Lines for a person, and none if IMAP is not used. Changes nothing. Raises RouterError."""
    try:
        if settings.input.imap:
            yield _input_line(settings.input.imap)
        if settings.output.imap and destinations:
            yield _output_line(settings, destinations)
    except TransientError as error:
        raise RouterError(str(error)) from None


def _input_line(account: ImapInput) -> str:
    with closing(Connection(account)) as connection:
        folder = Folders.listed_by(connection).existing(account.location.folder, connection.name)
        mails = len(Mailbox(connection, folder).uids_from(1))
        with connection.command("ask for capabilities") as client:
            news = "IDLE" if client.has_capability("IDLE") else "polling"
    return f"{connection.name}: {from_modified_utf7(folder)} holds {mails:,}; watched by {news}"


def _output_line(settings: Settings, destinations: Collection[str]) -> str:
    account, parent = filing_account(settings)
    with closing(Connection(account)) as connection, closing(read_journal(settings)) as journal:
        targets = Targets(connection, parent, journal)
    names = sorted({targets.folder_for(destination) for destination in destinations})
    new = [from_modified_utf7(name) for name in names if name not in targets.folders]
    line = f"{connection.name}: {len(names) - len(new)} of {len(names)} folders exist"
    if new:
        line += f"; to create: {', '.join(new[:_NAMES_SHOWN])}"
        line += f" and {len(new) - _NAMES_SHOWN} more" if len(new) > _NAMES_SHOWN else ""
    return line + ("; this is a dry run" if is_dry_run(settings) else "")
