"""The examples in mail: a file of one, or an mbox of many."""

import csv
import io
import re
from collections.abc import Iterator
from email.errors import HeaderParseError
from email.header import decode_header
from itertools import islice

from router.labels import clean
from router.pipeline.read.containers import mailboxes
from router.pipeline.read.containers.files import File
from router.pipeline.read.containers.lines import needs_recoding, recoded
from router.pipeline.read.labels import Topics
from router.storage.text import decode
from router.training.datasets.example import Record, Skipped
from router.training.datasets.layout import DELETED, UNFILED

_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_DELETED_BITS = {b"X-Mozilla-Status": 0x8, b"X-Mozilla-Status2": 0x200000}  # expunged; on IMAP
_MAILDIR_TRASHED = re.compile(r"[:;!_\uf022]2,[A-Z]*T[A-Za-z]*$")  # Windows has no colon
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 0x2
_ENCODED_WORDS = re.compile(r"=\?[^?]+\?[bq]\?[^?]*\?=(?:\s+=\?[^?]+\?[bq]\?[^?]*\?=)*", re.I)


def is_deleted(mail: bytes) -> bool:
    """Deleted mail stays in an mbox until the program compacts it."""
    headers = _headers(mail)
    for name, bit in _DELETED_BITS.items():
        value = _header(headers, name) or b""
        if re.fullmatch(rb"[0-9a-fA-F]+", value) and int(value, 16) & bit:
            return True
    return re.fullmatch(rb"[AFT ]*D[AFT ]*", _header(headers, b"X-Status") or b"") is not None


def is_placeholder(mail: bytes) -> bool:
    """The first entry of an mbox, where IMAP servers keep their counters."""
    headers = _headers(mail)
    return b"FOLDER INTERNAL DATA" in headers and _header(headers, b"X-IMAP") is not None


def is_trashed_in_maildir(file_name: str) -> bool:
    return _MAILDIR_TRASHED.search(file_name) is not None


def is_deleted_in_emlx(property_list: bytes) -> bool:
    found = _EMLX_FLAGS.search(property_list)
    return bool(found and int(found[1]) & _EMLX_DELETED)


def gmail_labels(mail: bytes) -> list[str]:
    """All of them, states too."""
    value = _header(_headers(mail), b"X-Gmail-Labels")
    if not value:
        return []
    text = _ENCODED_WORDS.sub(_decoded_words, decode(value))
    return [clean(label) for label in next(csv.reader([clean(text)], skipinitialspace=True))]


def gmail_topics(labels: list[str]) -> tuple[str, ...]:
    """The labels that a person made."""
    return tuple(label for label in labels if label and not mailboxes.is_gmail_state(label))


def _decoded_words(found: re.Match[str]) -> str:
    try:
        return "".join(decode(data, charset) for data, charset in decode_header(found[0]))
    except HeaderParseError:
        return found[0]


def _headers(mail: bytes) -> bytes:
    end = _END_OF_HEADERS.search(mail)
    return mail[: end.start()] if end else mail


def _header(headers: bytes, name: bytes) -> bytes | None:
    found = re.search(rb"(?im)^%b:(.*(?:\n[ \t].*)*)" % name, headers)
    return found[1].strip() if found else None


def is_mailbox(file: File) -> bool:
    """Whether a file that starts with a From line is a mailbox, rather than one saved mail."""
    if file.suffix in (".mbox", ".mbx") or not (
        file.suffix or any(map(str.isdigit, file.basename))
    ):
        return True
    first = list(islice(_entries(file), 2))
    return len(first) > 1 or (not file.suffix and first[0].startswith(b"From - "))


def one_message(file: File, topics: Topics) -> Record | Skipped:
    message, property_list = mailboxes.emlx_parts(file.read())
    trashed = is_trashed_in_maildir(file.parts[-1])
    deleted = trashed or is_deleted_in_emlx(property_list)
    return DELETED if deleted else Record(message, topics)


def records(file: File, topics: Topics, left_out: Skipped | None) -> Iterator[Record | Skipped]:
    """Where a person has given Gmail labels, they count instead of the file's name."""
    has_labels = any(gmail_topics(gmail_labels(m)) for m in _mails(file))
    for mail in _mails(file):
        labels = gmail_labels(mail)
        if is_placeholder(mail):
            continue
        if is_deleted(mail) or any(map(mailboxes.is_trash, labels)):
            yield DELETED
        elif topics and has_labels and labels:
            own = gmail_topics(labels)
            yield Record(mail, own) if own else UNFILED
        else:
            yield left_out or Record(mail, topics)


def _mails(file: File) -> Iterator[bytes]:
    return map(mailboxes.mail_in, _entries(file))


def _entries(file: File) -> Iterator[bytes]:
    with file.open() as stream:
        wide = needs_recoding(stream.read(4096))
        stream.seek(0)
        yield from mailboxes.entries(io.BytesIO(recoded(stream.read())) if wide else stream)
