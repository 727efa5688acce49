"""Mail fetched for a command, by address or by Message-ID. Nothing on the server changes."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from router.config.settings import Settings as AnySettings
from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.folder_choice import Choice
from router.connectors.imap.folders import INBOX, Folder, Folders
from router.connectors.imap.mailbox import Mailbox, chunks
from router.connectors.imap.settings import Account, Settings, accounts
from router.errors import RouterError, TransientError
from router.pipeline.read.reader import Reader

_MAILS_AT_ONCE = 50


def mail_at(
    address: str, settings: AnySettings, *, filed: bool = False
) -> Iterator[tuple[Folder, bytes]]:
    """An address that names no folder means the Inbox, or with `filed` the topics' folders."""
    choice = Choice(address)
    with _connected(choice.account(accounts(settings))) as connection:
        folders = Folders.listed_by(connection)
        chosen = choice.folders(folders) if filed or choice.names_folders else []
        if not (chosen or choice.names_folders):
            chosen = [folder for folder in folders if folder.name == INBOX]
        for folder in chosen:
            mailbox = Mailbox(connection, folder.name)
            for uids in chunks(mailbox.uids_from(1), _MAILS_AT_ONCE):
                mails = mailbox.contents(uids)
                if lacking := mailbox.present([uid for uid in uids if uid not in mails]):
                    raise RouterError(
                        f"{connection.name} does not hand over UID {lacking[0]} of {mailbox.shown}"
                    )
                yield from ((folder, mails[uid]) for uid in sorted(mails))


def with_ids(settings: Settings, message_ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """From the first folder that has each, in the configuration's accounts."""
    wanted = {it for it in message_ids if it.isascii() and it.isprintable()}
    reader = Reader(settings.read)
    for account in {it.location.account: it for it in accounts(settings)}.values():
        with _connected(account) as connection:
            # Special folders come last, since one may hold a copy of everything.
            for folder in sorted(
                Folders.listed_by(connection), key=lambda it: it.role == "special"
            ):
                found = [
                    (message_id, mail)
                    for message_id, mail in _searched(connection, folder, wanted)
                    if reader.read(mail).id == message_id
                ]
                yield from found
                if not (wanted := wanted - dict(found).keys()):
                    return


def _searched(
    connection: Connection, folder: Folder, message_ids: Collection[str]
) -> Iterator[tuple[str, bytes]]:
    try:
        mailbox = Mailbox(connection, folder.name)
    except Refused:
        return
    for message_id in message_ids:
        uids = sorted(
            mailbox.with_message_id(f"<{message_id}>") or mailbox.with_message_id(message_id)
        )
        mails = mailbox.contents(uids[-_MAILS_AT_ONCE:])
        yield from ((message_id, mails[uid]) for uid in sorted(mails, reverse=True))


@contextmanager
def _connected(account: Account) -> Iterator[Connection]:
    with closing(Connection(account)) as connection:
        try:
            yield connection
        except TransientError as error:
            raise RouterError(str(error)) from None
