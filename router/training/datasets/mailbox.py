"""The examples in mail: a file of one, or an mbox of many."""

import io
from collections.abc import Iterator
from itertools import islice

from router.pipeline.read.containers import mail_folders, mbox
from router.pipeline.read.containers.files import File
from router.pipeline.read.containers.lines import needs_recoding, recoded
from router.training.datasets import mail_state
from router.training.datasets.labels import Topics
from router.training.datasets.layout import DELETED, UNFILED
from router.training.datasets.record import Record, Skipped


def is_mailbox(file: File) -> bool:
    """Whether a file that starts with a From line is a mailbox, rather than one saved mail."""
    if file.suffix in (".mbox", ".mbx") or not (
        file.suffix or any(map(str.isdigit, file.basename))
    ):
        return True
    first = list(islice(_entries(file), 2))
    return len(first) > 1 or (not file.suffix and first[0].startswith(b"From - "))


def one_message(file: File, topics: Topics) -> Record | Skipped:
    message, property_list = mbox.emlx_parts(file.read())
    trashed = mail_state.is_trashed_in_maildir(file.parts[-1])
    deleted = trashed or mail_state.is_deleted_in_emlx(property_list)
    return DELETED if deleted else Record(message, topics)


def records(file: File, topics: Topics, left_out: Skipped | None) -> Iterator[Record | Skipped]:
    """Where a person has given Gmail labels, they count instead of the file's name."""
    has_labels = any(mail_state.gmail_topics(mail_state.gmail_labels(m)) for m in _mails(file))
    for mail in _mails(file):
        labels = mail_state.gmail_labels(mail)
        if mail_state.is_placeholder(mail):
            continue
        if mail_state.is_deleted(mail) or any(map(mail_folders.is_trash, labels)):
            yield DELETED
        elif topics and has_labels and labels:
            own = mail_state.gmail_topics(labels)
            yield Record(mail, own) if own else UNFILED
        else:
            yield left_out or Record(mail, topics)


def _mails(file: File) -> Iterator[bytes]:
    return map(mbox.mail_in, _entries(file))


def _entries(file: File) -> Iterator[bytes]:
    with file.open() as stream:
        wide = needs_recoding(stream.read(4096))
        stream.seek(0)
        yield from mbox.entries(io.BytesIO(recoded(stream.read())) if wide else stream)
