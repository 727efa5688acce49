"""A folder on an IMAP server for each destination: filing there, or only saying what would be."""

import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, formataddr
from functools import partial
from typing import TextIO
from urllib.parse import urlsplit

import msgspec
import structlog

from router.connectors.base import Health
from router.connectors.imap import moving
from router.connectors.imap.connection import Connection, Refused, connected
from router.connectors.imap.connector import Settings
from router.connectors.imap.folders import Folders, Targets
from router.connectors.imap.journal import Daily, Filing, describe_marks, open_journal, read_journal
from router.connectors.imap.mailbox import Location, Mailbox, header_id, with_crlf
from router.connectors.imap.moving import Mover, Outcome, Transfers, count_outcomes, entry_for
from router.connectors.imap.watcher import Watcher
from router.connectors.tailing import Report, caption
from router.errors import RouterError
from router.message import Message, content_id
from router.pipeline.envelope import Outgoing
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.pipeline.read.dates import seconds
from router.pipeline.read.mail.headers import is_standard
from router.retrying import Periodic
from router.storage.state import Records, State

log = structlog.get_logger()

_DOMAIN = "skim-router.invalid"
_MBOX_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From [^:\n].*\n)?")
_HEADERS = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
_HEADER_NAME = re.compile(rb"(?m)^([A-Za-z-]+):")
_PLAIN_ADDRESS = re.compile(r"[\w.+=-]{1,64}@[\w.-]{1,253}", re.ASCII)
_LONGEST_HEADER = 500
# Seven-bit, so that any server takes it.
_POLICY = SMTP.clone(cte_type="7bit")

_PATIENCE_SECONDS = 600  # with a folder whose refusals may or may not pass
_NAMES_SHOWN = 8

_Intent = tuple[Outgoing, str, str, list[str]]  # a verb, the folder afterwards, and notes
_PREPOSITIONS = {"move": "to", "append": "to", "leave": "in"}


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
        suffix = {b"{": ".json", b"<": ".xml"}.get(raw.lstrip()[:1], ".bin")
        mail.add_attachment(out.value, "application", "octet-stream", filename=f"original{suffix}")
        mail.set_boundary(f"=_{digest}")
    return mail.as_bytes()


def _is_mail(raw: bytes) -> bool:
    """IMAP cannot carry a NUL."""
    headers = _HEADERS.match(raw)
    names = _HEADER_NAME.findall(headers[0]) if headers else []
    return b"\0" not in raw and any(is_standard(name.lower()) for name in names)


def _sender(message: Message) -> str:
    known = _PLAIN_ADDRESS.fullmatch(message.sender)
    name = message.sender_name or ("" if known else message.sender)
    if not (name or known):
        with suppress(ValueError):
            name = urlsplit(message.feed or message.link).hostname or ""
    return formataddr((_one_line(name)[:100], message.sender if known else f"item@{_DOMAIN}"))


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


def _arrival(out: Outgoing) -> datetime | None:
    """Servers refuse a time in the future, and then choose their own."""
    seconds = out.envelope.timestamp_ms / 1000
    is_past = 0 < seconds < datetime.now(UTC).timestamp()
    return datetime.fromtimestamp(seconds, UTC) if is_past else None


class ImapSink:
    """Mail that is in the account already is moved. Anything else is appended."""

    def __init__(self, settings: Settings, state: State) -> None:
        assert settings.output.imap is not None
        assert not settings.output.imap.dry_run
        self._settings, self._output = settings, settings.output.imap
        self._connection = Connection(settings.filing_account)
        account = self._connection.name
        self._journal = open_journal(state, account)
        self._refusing_since = Records(state, f"imap/refusing/{account}", float, msgspec.json)
        self._pruning = Daily()
        self._has_started = False
        in_thread = partial(asyncio.to_thread, self._tend)
        self._waiting = Periodic(in_thread, settings.mail_poll_seconds, "waiting mail")
        learns = settings.learn.corrections is not None
        self._watcher = Watcher(settings, state, self._journal) if learns else None
        self._count = partial(count_outcomes, settings.kafka.group_id)
        self._count(Counter())

    async def prepare(self, destinations: Collection[str]) -> None:
        """A folder is made with its first message, so that none stands empty."""
        await asyncio.to_thread(self._check_server)
        if self._watcher:
            await self._watcher.watch(destinations)
        await self._waiting.start()

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        if outgoing:
            await asyncio.to_thread(self._publish, outgoing)

    def health(self) -> Health:
        return Health("disconnected" if self._connection.is_broken else "connected")

    async def close(self) -> None:
        self._waiting.stop()
        if self._watcher:
            await self._watcher.close()
        await asyncio.to_thread(self._connection.close)
        self._journal.close()

    def _check_server(self) -> None:
        with self._journal.exclusive(), self._targets() as targets:
            source = self._settings.input.imap
            if not (self._output.keywords_in_force and source and self._settings.moves_mail):
                return
            name = targets.folders.existing(source.location.folder, self._connection.name)
            if not Mailbox(self._connection, name, writable=True).keeps_keywords:
                raise RouterError(
                    f"output.imap: {self._connection.name} does not store keywords,"
                    " which `keywords` and `action: label` need"
                )

    def _publish(self, outgoing: Sequence[Outgoing]) -> None:
        with self._journal.exclusive(), self._targets() as targets:
            if self._settings.moves_mail:
                planned = moving.plan_moves(outgoing, targets, self._output)
                self._count(Mover(targets, self._output).file(planned))
            else:
                self._count(self._append_all(outgoing, targets))

    def _append_all(self, outgoing: Sequence[Outgoing], targets: Targets) -> Counter[Outcome]:
        """What no folder takes raises TransientError, and so is never acknowledged."""
        by_folder: dict[str, dict[str, Outgoing]] = defaultdict(dict)
        for out in outgoing:
            destination = out.destination if self._output.action == "move" else ""
            key = f"{destination}/{content_id(out.value)}"
            by_folder[moving.append_folder(out, targets, self._output)].setdefault(key, out)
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
                self._refusing_since.delete([folder])
        return outcomes

    def _is_hopeless(self, folder: str) -> bool:
        if (since := self._refusing_since.get(folder)) is None:
            self._refusing_since.put({folder: time.time()})
        return since is not None and time.time() - since > _PATIENCE_SECONDS

    def _append(self, group: dict[str, Outgoing], folder: str, targets: Targets) -> int:
        home = Location(self._connection.name, targets.home, 0, 0)
        filings, mails = [], {}
        for key, out in group.items():
            earlier = self._journal.get(key)
            if earlier is None or earlier.status == "pending":
                mails[key] = as_mail(out)
                filing = Filing(key, header_id(mails[key]), home, entry_for(out), folder=folder)
                filing.added = moving.marks_for(out.decision, self._output)
                filing.placed = earlier.placed if earlier else {}
                filings.append(filing)
        if not filings:
            return 0
        transfers = Transfers(targets)
        landed = transfers.begin(filings, folder)
        try:
            for filing in filings:
                if filing not in landed:
                    mail, arrival = mails[filing.key], _arrival(group[filing.key])
                    with self._connection.command(f"add mail to {targets.shown(folder)}") as client:
                        client.append(folder, mail, filing.added, arrival)
                filing.status = "appended"
            transfers.finish(filings, folder)
        finally:
            self._journal.save(filings)
        return len(filings)

    def _tend(self) -> None:
        """Files the mail that has waited long enough. After a start, all of it is tried at once."""
        self._pruning.run(self._journal.prune)
        with self._journal.exclusive():
            due = [
                it
                for it in self._journal.with_status("pending", "waiting")
                # What was being appended has no UID. Its source brings it again.
                if it.origin.uid and (it.retry_at <= time.time() or not self._has_started)
            ]
            if due:
                with self._targets() as targets:
                    self._count(Mover(targets, self._output).resume(due))
        self._has_started = True

    @contextmanager
    def _targets(self) -> Iterator[Targets]:
        targets = Targets(self._connection, self._settings.filing_root, self._journal, record=True)
        yield targets
        targets.remember_created()


class DryRunSink:
    def __init__(self, settings: Settings, state: State, terminal: TextIO | None) -> None:
        """Senders and subjects go to `terminal` alone. Without one, ids are logged."""
        assert settings.output.imap is not None
        if settings.input.imap is None and state.path is not None:
            raise RouterError(f"a dry run must not record this input's progress in {state.path}")
        self._output, self._moves = settings.output.imap, settings.moves_mail
        self._group = settings.kafka.group_id
        self._connection = Connection(settings.filing_account)
        self._journal = read_journal(settings)
        self._targets = partial(Targets, self._connection, settings.filing_root, self._journal)
        self._report = Report(terminal) if terminal else None
        self._totals: Counter[str] = Counter()
        self._has_begun = False
        count_outcomes(self._group, Counter())

    async def prepare(self, destinations: Collection[str]) -> None:
        await asyncio.to_thread(self._targets)
        log.warning("dry run: nothing is filed until output.imap.dry_run is false")
        self._has_begun = True

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        if outgoing:
            await asyncio.to_thread(self._tell, outgoing)
            count_outcomes(self._group, Counter({"dry_run": len(outgoing)}))

    def health(self) -> Health:
        return Health("disconnected" if self._connection.is_broken else "connected")

    async def close(self) -> None:
        if self._report and self._has_begun:
            self._report.totals(self._totals, "Dry run of {}. Nothing was changed.")
        await asyncio.to_thread(self._connection.close)
        self._journal.close()

    def _tell(self, outgoing: Sequence[Outgoing]) -> None:
        targets = self._targets()
        intents = self._would_move if self._moves else self._would_append
        for out, verb, folder, notes in list(intents(outgoing, targets)):
            shown = targets.shown(folder)
            if self._report:
                is_new = folder not in targets.folders
                self._totals[f"would {verb} {_PREPOSITIONS[verb]} {shown}{' (new)' * is_new}"] += 1
                where = f"stays in {shown}" if verb == "leave" else shown
                self._report.row(*caption(out.message), "; ".join((where, *notes)))
            if not (self._report and self._report.is_on_screen):
                log.info(
                    f"would {verb}",
                    id=out.decision and out.decision.id,
                    folder=None if verb == "leave" else shown,
                    probability=out.assignment and round(out.assignment.probability, 2),
                )

    def _would_move(self, outgoing: Sequence[Outgoing], targets: Targets) -> Iterator[_Intent]:
        filings = moving.plan_moves(outgoing, targets, self._output)
        outs = {out.envelope.source: out for out in reversed(outgoing)}
        inbox = Mailbox(self._connection, filings[0].origin.folder)
        flags = inbox.flags([it.origin.uid for it in filings])
        for filing in filings:
            out, notes = outs[filing.key], describe_marks(filing.marks)
            reason = moving.reason_to_spare(filing, flags.get(filing.origin.uid, ()), self._output)
            if self._journal.has_returned(filing):
                yield out, "leave", inbox.name, ["you moved it back"]
            elif filing.folder and reason:
                later = f"{targets.shown(filing.folder)} when no longer {reason}"
                yield out, "leave", inbox.name, [later, *notes]
            else:
                notes += [filing.reason] * bool(filing.reason)
                notes += [f"copied to {targets.shown(name)}" for name in filing.copies]
                yield out, "move" if filing.folder else "leave", filing.folder or inbox.name, notes

    def _would_append(self, outgoing: Sequence[Outgoing], targets: Targets) -> Iterator[_Intent]:
        for out in outgoing:
            notes = describe_marks(moving.marks_for(out.decision, self._output))
            yield out, "append", moving.append_folder(out, targets, self._output), notes


def probe(settings: Settings, destinations: Collection[str]) -> Iterator[str]:
    """Lines for a person, and none if IMAP is not used. Changes nothing. Raises RouterError."""
    if account := settings.input.imap:
        with connected(account) as connection:
            yield _input_line(connection, account.location.folder)
    if settings.output.imap and destinations:
        with connected(settings.filing_account) as connection, read_journal(settings) as journal:
            line = _output_line(Targets(connection, settings.filing_root, journal), destinations)
        yield line + ("; this is a dry run" if settings.is_dry_run else "")


def _input_line(connection: Connection, path: str) -> str:
    mailbox = Mailbox(connection, Folders.listed_by(connection).existing(path, connection.name))
    with connection.command("ask for capabilities") as client:
        news = "IDLE" if client.has_capability("IDLE") else "polling"
    count = len(mailbox.uids_from(1))
    return f"{connection.name}: {mailbox.shown} holds {count:,}; watched by {news}"


def _output_line(targets: Targets, destinations: Collection[str]) -> str:
    names = sorted({targets.folder_for(destination) for destination in destinations})
    new = [from_modified_utf7(name) for name in names if name not in targets.folders]
    line = f"{targets.connection.name}: {len(names) - len(new)} of {len(names)} folders exist"
    more = f" and {len(new) - _NAMES_SHOWN} more" if len(new) > _NAMES_SHOWN else ""
    return f"{line}; to create: {', '.join(new[:_NAMES_SHOWN])}{more}" if new else line
