"""The examples in mail: a file of one, or an mbox of many."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from router.labels import clean
from router.pipeline.read.containers import mailboxes
from router.pipeline.read.containers.files import File
from router.pipeline.read.containers.lines import needs_recoding, recoded
from router.pipeline.read.labels import Topics
from router.pipeline.read.mail.headers import fields, header_text
from router.pipeline.read.reader import Reader
from router.training.datasets.example import Record, Skipped
from router.training.datasets.layout import DELETED, UNFILED

_DELETED_BITS = {b"x-mozilla-status": 0x8, b"x-mozilla-status2": 0x200000}  # expunged; on IMAP
_MAILDIR_TRASHED = re.compile(r"[:;!_\uf022]2,[A-Z]*T[A-Za-z]*$")  # Windows has no colon
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 0x2

Headers = dict[bytes, bytes]  # by lower-case name, still folded and encoded


def is_mailbox(file: File) -> bool:
    """Whether a file that starts with a From line is a mailbox, rather than one saved mail."""
    if file.suffix in (".mbox", ".mbx") or not (
        file.suffix or any(map(str.isdigit, file.basename))
    ):
        return True
    first = list(islice(_entries(file), 2))
    return len(first) > 1 or (not file.suffix and first[0].startswith(b"From - "))


def one_message(file: File) -> bytes | None:
    """None if its Maildir name or Apple Mail's flags say that it is deleted."""
    message, property_list = mailboxes.emlx_parts(file.read())
    flags = _EMLX_FLAGS.search(property_list)
    if _MAILDIR_TRASHED.search(file.parts[-1]) or (flags and int(flags[1]) & _EMLX_DELETED):
        return None
    return message


def records(
    file: File, topics: Topics, left_out: Skipped | None, reader: Reader
) -> Iterator[Record | Skipped]:
    """Where a person has given Gmail labels, they count instead of the file's name."""
    has_labels = any(_own_labels(_gmail_labels(headers)) for _, headers in _mails(file))
    for mail, headers in _mails(file):
        if _is_placeholder(headers):
            continue
        labels = _gmail_labels(headers)
        if _is_deleted(headers) or any(map(mailboxes.is_trash, labels)):
            yield DELETED
        elif topics and has_labels and labels:
            own = _own_labels(labels)
            yield Record(reader.read(mail), own) if own else UNFILED
        else:
            yield left_out or Record(reader.read(mail), topics)


def _is_deleted(headers: Headers) -> bool:
    """Deleted mail stays in an mbox until the program compacts it."""
    for name, bit in _DELETED_BITS.items():
        value = headers.get(name, b"").strip()
        if re.fullmatch(rb"[0-9a-fA-F]+", value) and int(value, 16) & bit:
            return True
    return bool(re.fullmatch(rb"[AFT ]*D[AFT ]*", headers.get(b"x-status", b"").strip()))


def _is_placeholder(headers: Headers) -> bool:
    """The first entry of an mbox, where IMAP servers keep their counters."""
    return b"x-imap" in headers and any(b"FOLDER INTERNAL DATA" in it for it in headers.values())


def _gmail_labels(headers: Headers) -> list[str]:
    """States such as Inbox and Opened are among them."""
    text = clean(header_text(headers.get(b"x-gmail-labels", b"")))
    return list(map(clean, next(csv.reader([text], skipinitialspace=True))))


def _own_labels(labels: list[str]) -> Topics:
    """The labels that a person made."""
    return tuple(label for label in labels if label and not mailboxes.is_gmail_state(label))


def _mails(file: File) -> Iterator[tuple[bytes, Headers]]:
    for mail in map(mailboxes.mail_in, _entries(file)):
        yield mail, dict(reversed(fields(mail, 0, len(mail))[0]))


def _entries(file: File) -> Iterator[bytes]:
    with file.open() as stream:
        wide = needs_recoding(stream.read(4096))
        stream.seek(0)
        yield from mailboxes.entries(io.BytesIO(recoded(stream.read())) if wide else stream)
