"""A person's own folders, as labelled examples. Nothing on the server changes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from email.utils import format_datetime

from router.config.settings import Settings
from router.connectors.imap.connection import Connection, Refused, connected
from router.connectors.imap.connector import accounts
from router.connectors.imap.filed_mail import filed_by_router
from router.connectors.imap.folders import Choice, Folder, Folders
from router.connectors.imap.mailbox import Mailbox, chunks, header_id
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.read.reader import Reader
from router.retrying import Backoff
from router.training.datasets.example import Content, Dataset, Record, Skipped

_FIRST_BYTES = 512 << 10  # of a mail: the text comes first, and attachments teach nothing
_MAILS_AT_ONCE = 200
_MOST_JUNK = 500
_RETRIES = 3  # after a connection breaks


def load_imap(
    address: str, settings: Settings, none: Sequence[str] = (), newest: int | None = None
) -> Dataset:
    """`none` holds the mailboxes of --none. If `address` is among them, its mail has no topic.

    `settings` may hold the login. A whole account's junk gives examples of no topic.
    """
    choice, labelled = Choice(address), address not in none
    others = [Choice(each) for each in none if labelled]
    dataset, reader = Dataset(), Reader(settings.read)
    with connected(choice.account(accounts(settings))) as connection:
        folders = Folders.listed_by(connection)
        chosen = choice.folders(folders)
        is_whole = labelled and not choice.location.folder
        junk = choice.junk(folders) if is_whole else []
        for other in others:
            if other.location.account == connection.name:
                chosen = sorted(set(chosen) - set(other.folders(folders)))
                junk = sorted(set(junk) - set(other.folders(folders)))
        filed = filed_by_router(connection, settings) if labelled else set()

        def add(folder: Folder, topics: tuple[str, ...], most: int | None) -> None:
            found = _Download(connection, folder.name, reader, filed).contents(most)
            for message, _ in dataset.usable(found, folder.name):
                dataset.add(message, topics, folder.name)

        for folder in chosen:
            most = newest and (newest if folder.role == "inbox" else -(-newest // len(chosen)))
            add(folder, (folder.path,) if labelled else (), most)
        for folder in junk:
            add(folder, (), _MOST_JUNK)
    if labelled and not any(it.topics for it in dataset.examples):
        raise RouterError(
            f"{connection.name}: found no mail in folders that are topics;"
            " the Inbox and special folders count only when ?include= names them"
        )
    if is_whole:
        left_out = [f for f in folders if f.role != "topic" and f not in (*chosen, *junk)]
        dataset.passed_over["special folders"] += len(left_out)
    return dataset.dated()


@dataclass
class _Download:
    connection: Connection
    folder: str
    reader: Reader
    filed: set[tuple[str, str]]
    _mailbox: Mailbox = field(init=False)

    def contents(self, newest: int | None) -> Iterator[Content]:
        try:
            uids = self._open()
        except Refused:
            yield Skipped("folders that cannot be opened")
            return
        for some in chunks(uids[-newest:] if newest else uids, _MAILS_AT_ONCE):
            yield from self._messages(some)

    def _open(self) -> Sequence[int]:
        """Returns the folder's UIDs."""
        backoff, retries = Backoff(first=1.0), _RETRIES
        while True:
            try:
                self._mailbox = Mailbox(self.connection, self.folder)
                return self._mailbox.uids_from(1)
            except TransientError as error:
                if isinstance(error, Refused) or not retries:
                    raise
                retries -= 1
                time.sleep(backoff.failed())

    def _messages(self, uids: Sequence[int]) -> Iterator[Content]:
        """A fetch that fails is halved, until the mail at fault is alone."""
        try:
            mails = self._mailbox.contents(uids, _FIRST_BYTES)
            summaries = self._mailbox.summaries(uids)
        except TransientError:
            self._open()  # raises if it is the server that is at fault
            if half := len(uids) // 2:
                yield from self._messages(uids[:half])
                yield from self._messages(uids[half:])
                return
            mails = {}
        for uid in uids:
            if uid not in mails:
                yield Skipped("mail that the server did not hand over")
            elif (header_id(mails[uid]), self.folder) in self.filed:
                yield Skipped("mail that the router filed itself")
            else:
                message = self.reader.read(mails[uid])
                if isinstance(message, Message) and not message.date and uid in summaries:
                    message.date = format_datetime(summaries[uid].arrived)
                yield Record(message, ())
