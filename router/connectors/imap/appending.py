"""Messages from other sources, added to a mailbox. It blocks."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, formataddr
from urllib.parse import urlsplit

import msgspec
import structlog

from router.connectors.imap.connection import Connection, Refused
from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import Filing, Journal, Ledger, UidRange
from router.connectors.imap.mailbox import Location, header_id, position_of, with_crlf
from router.connectors.imap.metrics import Outcome
from router.connectors.imap.planning import append_folder, entry_for, marks_for
from router.connectors.imap.settings import ImapOutput
from router.message import Message, content_id
from router.pipeline.envelope import Outgoing
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.pipeline.read.dates import seconds
from router.pipeline.read.mail.headers import is_standard
from router.storage.state import Records, State

_DOMAIN = "skim-router.invalid"
_MBOX_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From [^:\n].*\n)?")
_HEADERS = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
_HEADER_NAME = re.compile(rb"(?m)^([A-Za-z-]+):")
_PLAIN_ADDRESS = re.compile(r"[\w.+=-]{1,64}@[\w.-]{1,253}", re.ASCII)
_LONGEST_HEADER = 500
# Seven-bit, so that any server takes it.
_POLICY = SMTP.clone(cte_type="7bit")


def as_mail(out: Outgoing) -> bytes:
    """Mail keeps its bytes. Anything else becomes its text, or if it has none, an attachment."""
    start = _MBOX_LINE.match(out.value)
    raw = out.value[start.end() :] if start else out.value
    if _is_mail(raw):
        return with_crlf(raw)
    digest = content_id(out.value)
    message = out.message if isinstance(out.message, Message) else Message(digest)
    mail = EmailMessage(_POLICY)
    mail.set_raw("From", _sender(message))
    mail["Subject"] = _one_line(message.title) or "(no subject)"
    mail["Date"] = format_datetime(_written(message, out.envelope.timestamp_ms))
    mail["Message-ID"] = f"<{digest}@{_DOMAIN}>"
    text = "\n\n".join(filter(None, (message.body.strip(), message.link)))
    mail.set_content(text.replace("\0", ""))
    # The text alone would lose a record's other fields, and all of what could not be read.
    if out.value and out.value.strip() != message.body.strip().encode():
        mail.add_attachment(out.value, "application", "octet-stream", filename=_file_name(raw))
        mail.set_boundary(f"=_{digest}")
    return mail.as_bytes()


def _is_mail(raw: bytes) -> bool:
    """IMAP cannot carry a NUL."""
    headers = _HEADERS.match(raw)
    names = _HEADER_NAME.findall(headers[0]) if headers else []
    return b"\0" not in raw and any(is_standard(name.lower()) for name in names)


def _sender(message: Message) -> str:
    known = _PLAIN_ADDRESS.fullmatch(message.sender)
    name = message.sender_name or ("" if known else message.sender or _site(message))
    return formataddr((_one_line(name)[:100], message.sender if known else f"item@{_DOMAIN}"))


def _site(message: Message) -> str:
    try:
        return urlsplit(message.feed or message.link).hostname or ""
    except ValueError:
        return ""


def _one_line(text: str) -> str:
    """The email package would decode an encoded word in it, line breaks and all."""
    visible = "".join(c if c.isprintable() else " " for c in text[:_LONGEST_HEADER])
    return " ".join(visible.replace("=?", "= ?").split())


def _written(message: Message, arrived_ms: int) -> datetime:
    written = seconds(message.date)
    try:
        return datetime.fromtimestamp(arrived_ms / 1000 if written is None else written, UTC)
    except (OverflowError, ValueError, OSError):
        return datetime.now(UTC)


def _file_name(raw: bytes) -> str:
    return "original" + {b"{": ".json", b"<": ".xml"}.get(raw.lstrip()[:1], ".bin")


log = structlog.get_logger()

_PATIENCE_SECONDS = 600  # with a folder whose refusals may or may not pass


class Appender:
    def __init__(
        self, connection: Connection, state: State, journal: Journal, output: ImapOutput
    ) -> None:
        self._connection, self._journal, self._output = connection, journal, output
        self._ledger = Ledger(state, connection.name)
        self._refusing_since = Records(
            state, f"imap/refusing/{connection.name}", float, msgspec.json
        )

    def publish(self, outgoing: Sequence[Outgoing], targets: Targets) -> Counter[Outcome]:
        """What no folder takes raises TransientError, and so is never acknowledged."""
        by_folder: dict[str, dict[str, Outgoing]] = defaultdict(dict)
        for out in outgoing:
            destination = out.destination if self._output.action == "move" else ""
            key = f"{destination}/{content_id(out.value)}"
            by_folder[append_folder(out, targets, self._output)].setdefault(key, out)
        outcomes: Counter[Outcome] = Counter()
        for folder, group in by_folder.items():
            try:
                outcomes["appended"] += self._append(group, folder, targets)
            except Refused as error:
                if folder == targets.home or not (error.is_lasting or self._is_hopeless(folder)):
                    raise
                log.error("messages go with the unrouted ones", cause=str(error))
                outcomes["refused"] += self._append(group, targets.home, targets)
            else:
                if folder in self._refusing_since:
                    self._refusing_since.delete([folder])
        return outcomes

    def _is_hopeless(self, folder: str) -> bool:
        if (since := self._refusing_since.get(folder)) is None:
            self._refusing_since.put({folder: time.time()})
        return since is not None and time.time() - since > _PATIENCE_SECONDS

    def _append(self, group: dict[str, Outgoing], folder: str, targets: Targets) -> int:
        mails = {
            key: as_mail(out) for key, out in group.items() if key not in self._ledger.appended
        }
        if not mails:
            return 0
        targets.create_if_missing(folder)
        home = Location(self._connection.name, targets.home, 0, 0)
        start = position_of(self._connection, folder)
        filings = {}
        for key, mail in mails.items():
            marks = marks_for(group[key].decision, self._output)
            placed = {folder: UidRange(*self._ledger.attempt(folder, key) or start)}
            filings[key] = Filing(key, header_id(mail), home, entry_for(group[key]), folder=folder)
            filings[key].added, filings[key].placed = marks, placed
        if folder == targets.home:
            self._ledger.note_seen(list(filings.values()))
        else:
            self._ledger.note_appended(list(filings.values()))
        done = self._ledger.begin(self._connection, folder, mails)
        try:
            for key in [key for key in mails if key not in done]:
                with self._connection.command(f"add mail to {from_modified_utf7(folder)}") as imap:
                    imap.append(folder, mails[key], filings[key].added, _arrival(group[key]))
                done.add(key)
            end = position_of(self._connection, folder).next_uid
            for filing in filings.values():
                filing.placed[folder].end = end
        finally:
            for key in done:
                filings[key].status = "appended"
            self._journal.save(it for it in filings.values() if it.key in done)
            self._ledger.appended.put(dict.fromkeys(done, int(time.time())))
            self._ledger.finish(folder, list(done))
        return len(mails)


def _arrival(out: Outgoing) -> datetime | None:
    """Servers refuse a time in the future, and then choose their own."""
    seconds = out.envelope.timestamp_ms / 1000
    is_past = 0 < seconds < datetime.now(UTC).timestamp()
    return datetime.fromtimestamp(seconds, UTC) if is_past else None
