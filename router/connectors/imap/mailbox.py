"""The commands on one open folder. None marks mail as read, or expunges more than it is given."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote

from imapclient import IMAPClient
from imapclient.datetime_util import parse_to_datetime

from router.connectors.imap.connection import Connection
from router.message import content_id
from router.pipeline.read.containers.mailboxes import from_modified_utf7

_LINE_END = re.compile(rb"\r\n|\r|\n")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_LASTING = re.compile(rb"(?im)^(message-id|date|from|subject|received):(.*(?:\n[ \t].*)*)")
_URL = re.compile(r"imap://([^/]*)/(.*);UIDVALIDITY=(\d+)/;UID=(\d+)")

Item = TypeVar("Item")

CHUNK = 500  # UIDs in a command, which keeps it under the 8 KB that RFC 7162 advises
_SEARCH_SPAN = 50_000  # UIDs in a reply, which keeps it under imaplib's 1 MB
_MESSAGE_LIMIT = re.compile(rb"\b(?:MESSAGE|SAVE)LIMIT=([1-9][0-9]*)")
_SPAM_HEADER = re.compile(
    rb"^(?:x-spam(?:-flag|-status|d-result)?:\s*(?:yes|true|default: true)\b"
    rb"|x-ms-exchange-organization-scl:\s*[5-9])",
    re.IGNORECASE | re.MULTILINE,
)


class Location(NamedTuple):
    account: str
    folder: str  # as on the wire
    validity: int
    uid: int

    @property
    def url(self) -> str:
        """After RFC 5092. It is the envelope's source, and so tells the sink what to move."""
        folder = quote(self.folder)
        return f"imap://{self.account}/{folder};UIDVALIDITY={self.validity}/;UID={self.uid}"

    @classmethod
    def from_url(cls, url: str) -> Self:
        found = _URL.fullmatch(url)
        assert found is not None
        return cls(found[1], unquote(found[2]), int(found[3]), int(found[4]))


def with_crlf(mail: bytes) -> bytes:
    """As IMAP carries it."""
    return _LINE_END.sub(b"\r\n", mail)


def header_id(mail: bytes) -> str:
    """How a mail is known in another folder, where it has another UID.

    It is the same for the headers alone, even if a server adds some as it moves the mail.
    Received tells two deliveries of one message apart.
    """
    headers = _END_OF_HEADERS.split(mail, maxsplit=1)[0]
    lasting = [(name.lower(), value) for name, value in _LASTING.findall(headers)]
    if any(name == b"message-id" for name, _ in lasting):
        headers = b"".join(name + value for name, value in sorted(lasting))
    return content_id(b"".join(headers.split()))


class Position(NamedTuple):
    """Whatever reaches a folder later has this UID or a higher one, while its validity lasts."""

    validity: int
    next_uid: int


class Summary(NamedTuple):
    size: int
    arrived: datetime  # at the server; a move keeps it
    saved: datetime | None  # in this folder, where the server has RFC 8514
    flags: frozenset[str]  # in lower case

    def is_spam(self, mail: bytes) -> bool:
        """Whether a filter has marked it, and the user has not said otherwise."""
        if self.flags & {"$notjunk", "notjunk", "nonjunk"}:
            return False
        headers = _END_OF_HEADERS.split(mail, maxsplit=1)[0]
        return bool(self.flags & {"$junk", "junk", "$phishing"} or _SPAM_HEADER.search(headers))


class Mailbox:
    """Good until its connection opens another folder, or breaks."""

    def __init__(self, connection: Connection, name: str, *, writable: bool = False) -> None:
        self.name, self.shown = name, from_modified_utf7(name)
        self._connection = connection
        with connection.command(f"open {self.shown}") as client:
            connection.last_opened = name
            opened = client.select_folder(name, readonly=not writable)
            self.can_move = bool(client.has_capability("MOVE"))
            self._has_save_dates = client.has_capability("SAVEDATE")
            # RFC 9738: of a command on more mails than this, the server does part, and says OK.
            stated = _MESSAGE_LIMIT.findall(b" ".join(client.capabilities()))
            self._limit = min([_SEARCH_SPAN, *map(int, stated)])
            self._count = opened.get(b"EXISTS", 0)
            next_uid = opened.get(b"UIDNEXT")
            if next_uid is None:
                next_uid = 1 + max(client.search("UID *") if self._count else (), default=0)
        self.position = Position(opened.get(b"UIDVALIDITY", 0), next_uid)
        self.keeps_keywords = b"\\*" in opened.get(b"PERMANENTFLAGS", [b"\\*"])
        self._login = connection.logins

    def uids_from(self, first: int, end: int | None = None, *criteria: str) -> list[int]:
        """Of the mail that was there on opening and is not deleted, in order."""
        end = min(end or self.position.next_uid, self.position.next_uid)
        if not self._count:
            return []
        step = self._limit if self._count > self._limit else end
        # Closed ranges, because n:* also gives the newest mail when that is older than n.
        ranges = (f"{low}:{min(low + step, end) - 1}" for low in range(first, end, step))
        found = {uid for each in ranges for uid in self._search(each, *criteria)}
        return sorted(uid for uid in found if first <= uid < end)

    def present(self, uids: Sequence[int]) -> list[int]:
        sets = (",".join(map(str, some)) for some in self._chunks(uids))
        found = {uid for each in sets for uid in self._search(each)}
        return [uid for uid in uids if uid in found]

    def summaries(self, uids: Sequence[int]) -> dict[int, Summary]:
        """Here and below, mail for which the server gives an empty reply is left out."""
        items = ["RFC822.SIZE", "INTERNALDATE", "FLAGS"] + ["SAVEDATE"] * self._has_save_dates
        return {
            uid: Summary(size, _aware(it.get(b"INTERNALDATE")), _save_date(it), _flags(it))
            for uid, it in self._fetch(uids, *items)
            if isinstance(size := it.get(b"RFC822.SIZE"), int)
        }

    def identities(self, uids: Sequence[int]) -> dict[int, str]:
        return {uid: header_id(it) for uid, it in self._sections(uids, "BODY.PEEK[HEADER]")}

    def flags(self, uids: Sequence[int]) -> dict[int, frozenset[str]]:
        """In lower case, for the mail that is not deleted."""
        found = {uid: _flags(it) for uid, it in self._fetch(uids, "FLAGS") if b"FLAGS" in it}
        return {uid: flags for uid, flags in found.items() if "\\deleted" not in flags}

    def contents(self, uids: Sequence[int], limit: int | None = None) -> dict[int, bytes]:
        return dict(self._sections(uids, "BODY.PEEK[]" + (f"<0.{limit}>" if limit else "")))

    def add_flags(self, uids: Sequence[int], flags: Sequence[str]) -> None:
        for some in self._chunks(uids):
            with self._command("mark mail in") as client:
                client.add_flags(some, flags, silent=True)

    def remove_flags(self, uids: Sequence[int], flags: Sequence[str]) -> None:
        for some in self._chunks(uids):
            with self._command("unmark mail in") as client:
                client.remove_flags(some, flags, silent=True)

    def move(self, uids: Sequence[int], target: str) -> None:
        for some in self._chunks(uids):
            with self._command(f"move mail to {from_modified_utf7(target)} from") as client:
                client.move(some, target)

    def copy(self, uids: Sequence[int], target: str) -> None:
        for some in self._chunks(uids):
            with self._command(f"copy mail to {from_modified_utf7(target)} from") as client:
                client.copy(some, target)

    def remove(self, uids: Sequence[int]) -> None:
        for some in self._chunks(uids):
            with self._command("remove copied mail from") as client:
                client.delete_messages(some, silent=True)
                # A plain EXPUNGE would also destroy whatever the user has marked as deleted.
                if client.has_capability("UIDPLUS"):
                    client.uid_expunge(some)

    def _chunks(self, uids: Sequence[int]) -> Iterator[Sequence[int]]:
        return chunks(uids, min(CHUNK, self._limit))

    def _search(self, uids: str, *criteria: str) -> list[int]:
        with self._command("search") as client:
            return list(client.search(["UID", uids, "UNDELETED", *criteria]))

    def _sections(self, uids: Sequence[int], section: str) -> Iterator[tuple[int, bytes]]:
        for uid, reply in self._fetch(uids, section):
            for key, value in reply.items():
                if key.startswith(b"BODY[") and isinstance(value, bytes) and value:
                    yield uid, value

    def _fetch(self, uids: Sequence[int], *items: str) -> Iterator[tuple[int, dict[bytes, Any]]]:
        for some in self._chunks(uids):
            with self._command("fetch mail from") as client:
                replies = client.fetch(some, items)
            yield from replies.items()

    def _command(self, verb: str) -> AbstractContextManager[IMAPClient]:
        return self._connection.command(f"{verb} {self.shown}", same_login=self._login)


def position_of(connection: Connection, name: str) -> Position:
    """It opens no other folder than the one that is open, and that one read-only."""
    if name == connection.last_opened:  # Dovecot's STATUS of it would tell how it was on opening
        return Mailbox(connection, name).position
    with connection.command(f"look at {from_modified_utf7(name)}") as client:
        status = client.folder_status(name, ("UIDVALIDITY", "UIDNEXT"))
    return Position(status.get(b"UIDVALIDITY", 0), status.get(b"UIDNEXT", 1))


def chunks(items: Sequence[Item], size: int = CHUNK) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _flags(reply: dict[bytes, Any]) -> frozenset[str]:
    """IMAPClient reads the keyword 2024 as a number."""
    flags = reply.get(b"FLAGS") or ()
    names = (it.decode(errors="replace") if isinstance(it, bytes) else str(it) for it in flags)
    return frozenset(map(str.lower, names))


def _save_date(reply: dict[bytes, Any]) -> datetime | None:
    """IMAPClient parses no date but INTERNALDATE."""
    with suppress(ValueError):
        if written := reply.get(b"SAVEDATE"):
            return _aware(parse_to_datetime(written, normalise=False))
    return None


def _aware(time: datetime | None) -> datetime:
    time = time or datetime.now(UTC)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
