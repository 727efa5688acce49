"""A person's own folders, as labelled examples. Nothing on the server changes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from email.utils import format_datetime
from typing import TypeVar

from router.config.settings import Settings
from router.connectors.imap.connection import Connection, Refused
from router.connectors.imap.filed_mail import filed_by_router
from router.connectors.imap.folders import Choice, Folder, Folders
from router.connectors.imap.mailbox import Mailbox, chunks, header_id
from router.connectors.imap.settings import accounts
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.read.reader import Reader
from router.retrying import Backoff
from router.training.datasets.example import Collector, Content, Dataset, Record, Skipped

Result = TypeVar("Result")

_FIRST_BYTES = 512 << 10  # of a mail: the text comes first, and attachments teach nothing
_MAILS_AT_ONCE = 200
_MOST_JUNK = 500
_RETRIES = 3  # after a connection breaks
_WITHHELD = Skipped("mail that the server did not hand over")


def load_imap(
    address: str, settings: Settings, none: Sequence[str] = (), newest: int | None = None
) -> Dataset:
    """`none` holds the mailboxes of --none. If `address` is among them, its mail has no topic.

    `settings` may hold the login. A whole account's junk gives examples of no topic.
    """
    choice, labelled = Choice(address), address not in none
    others = [Choice(each) for each in none if labelled]
    dataset, collector = Dataset(), Collector()
    with closing(Connection(choice.account(accounts(settings)))) as connection:
        try:
            folders = Folders.listed_by(connection)
            chosen = choice.folders(folders)
            is_whole = labelled and not choice.location.folder
            junk = choice.junk(folders) if is_whole else []
            for other in others:
                if other.location.account == connection.name:
                    chosen = sorted(set(chosen) - set(other.folders(folders)))
                    junk = sorted(set(junk) - set(other.folders(folders)))
            filed = filed_by_router(connection, settings) if labelled else set()
            download = _Download(connection, Reader(settings.read), filed)

            def add(folder: Folder, topics: tuple[str, ...], most: int | None) -> None:
                for message, _ in dataset.usable(download.contents(folder, most), folder.name):
                    collector.add(message, topics, folder.name)

            for folder in chosen:
                most = newest and (newest if folder.role == "inbox" else -(-newest // len(chosen)))
                add(folder, (folder.path,) if labelled else (), most)
            for folder in junk:
                add(folder, (), _MOST_JUNK)
        except TransientError as error:
            raise RouterError(str(error)) from None
    dataset.examples = collector.examples()
    if labelled and not any(it.topics for it in dataset.examples):
        raise RouterError(
            f"{connection.name}: found no mail in folders that are topics;"
            " the Inbox and special folders count only when ?include= names them"
        )
    if is_whole:
        left_out = [f for f in folders if f.role != "topic" and f not in (*chosen, *junk)]
        dataset.passed_over["special folders"] += len(left_out)
    return dataset


class _Download:
    def __init__(self, connection: Connection, reader: Reader, filed: set[tuple[str, str]]) -> None:
        self._connection, self._reader, self._filed = connection, reader, filed
        self._mailbox: Mailbox | None = None

    def contents(self, folder: Folder, newest: int | None) -> Iterator[Content]:
        self._mailbox = None
        try:
            uids = self._persist(folder, lambda mailbox: mailbox.uids_from(1))
        except Refused:
            yield Skipped("folders that cannot be opened")
            return
        for some in chunks(uids[-newest:] if newest else uids, _MAILS_AT_ONCE):
            yield from self._messages(folder, some)

    def _messages(self, folder: Folder, uids: Sequence[int]) -> Iterator[Content]:
        """A fetch that fails is halved, until the mail at fault is alone."""
        try:
            mailbox = self._open(folder)
            mails, summaries = mailbox.contents(uids, _FIRST_BYTES), mailbox.summaries(uids)
        except TransientError:
            self._mailbox = None
            self._persist(folder, lambda _: None)  # raises if it is the server that is at fault
            if len(uids) == 1:
                yield _WITHHELD
                return
            yield from self._messages(folder, uids[: len(uids) // 2])
            yield from self._messages(folder, uids[len(uids) // 2 :])
            return
        for uid in uids:
            if uid not in mails:
                yield _WITHHELD
            elif (header_id(mails[uid]), folder.name) in self._filed:
                yield Skipped("mail that the router filed itself")
            else:
                message = self._reader.read(mails[uid])
                if isinstance(message, Message) and not message.date and uid in summaries:
                    message.date = format_datetime(summaries[uid].arrived)
                yield Record(message, ())

    def _open(self, folder: Folder) -> Mailbox:
        self._mailbox = self._mailbox or Mailbox(self._connection, folder.name)
        return self._mailbox

    def _persist(self, folder: Folder, step: Callable[[Mailbox], Result]) -> Result:
        backoff = Backoff(first=1.0)
        for _ in range(_RETRIES):
            try:
                return step(self._open(folder))
            except Refused:
                raise
            except TransientError:
                self._mailbox = None
                time.sleep(backoff.failed())
        return step(self._open(folder))
