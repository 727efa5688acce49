"""What would be done, with nothing changed: the dry run, and `router check --connect`."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TextIO

import structlog
from rich.cells import cell_len, set_cell_size

from router.connectors.base import Health
from router.connectors.imap.connection import Connection, connected
from router.connectors.imap.folders import Folders, Targets
from router.connectors.imap.journal import describe_marks, read_journal
from router.connectors.imap.mailbox import Mailbox
from router.connectors.imap.moving import (
    append_folder,
    count_outcomes,
    marks_for,
    plan_moves,
    reason_to_spare,
)
from router.connectors.imap.settings import (
    Settings,
    filing_account,
    is_dry_run,
    moves_mail,
)
from router.connectors.tailing import caption
from router.errors import RouterError
from router.pipeline.envelope import Outgoing
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.storage.state import State
from router.terminal import printable

log = structlog.get_logger()

_PIPED_COLUMNS = 160

_PREPOSITIONS = {"move": "to", "append": "to", "leave": "in"}

_NAMES_SHOWN = 8


class Report:
    """Rows are printed as they come, so the columns have fixed widths."""

    def __init__(self, stream: TextIO, heading: str = "Folder", noun: str = "mail") -> None:
        self._stream, self._heading, self._noun = stream, heading, noun
        self.is_on_screen = stream.isatty()
        columns = shutil.get_terminal_size().columns if self.is_on_screen else _PIPED_COLUMNS
        self._widths = max(columns // 4, 12), max(columns * 2 // 5, 20)

    def row(self, sender: str, subject: str, outcome: str) -> None:
        if heading := self._heading:
            self._heading = ""
            self.row("From", "Subject", heading)
        cells = map(_fitted, (sender, subject or "(no subject)"), self._widths)
        self._print("  ".join((*cells, printable(outcome))))

    def totals(self, counts: Counter[str], title: str) -> None:
        """`title` has a {} for the number of mails."""
        self._print("\n" * (not self._heading) + title.format(mails(counts.total(), self._noun)))
        for what, count in counts.most_common():
            self._print(f"{count:>7,}  {printable(what)}")

    def _print(self, line: str) -> None:
        with suppress(BrokenPipeError):  # as after `| head`
            print(line, file=self._stream, flush=True)


def mails(count: int, noun: str = "mail") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _fitted(text: str, width: int) -> str:
    text = printable(text)
    if cell_len(text) > width:
        text = f"{set_cell_size(text, width - 1)}…"
    return set_cell_size(text, width)


class _Intent(NamedTuple):
    out: Outgoing
    verb: str
    folder: str  # where it would be afterwards
    notes: list[str]


class DryRunSink:
    def __init__(self, settings: Settings, state: State, terminal: TextIO | None) -> None:
        """Senders and subjects go to `terminal` alone. Without one, ids are logged."""
        assert settings.output.imap is not None
        if settings.input.imap is None and state.path is not None:
            raise RouterError(f"a dry run must not record this input's progress in {state.path}")
        account, self._parent = filing_account(settings)
        self._output, self._moves = settings.output.imap, moves_mail(settings)
        self._group = settings.kafka.group_id
        self._connection = Connection(account)
        self._journal = read_journal(settings)
        self._report = Report(terminal) if terminal else None
        self._totals: Counter[str] = Counter()
        self._has_begun = False
        count_outcomes(self._group, Counter())

    async def prepare(self, destinations: Collection[str]) -> None:
        await asyncio.to_thread(Targets, self._connection, self._parent, self._journal)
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
        targets = Targets(self._connection, self._parent, self._journal)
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
        filings = plan_moves(outgoing, targets, self._output)
        outs = {out.envelope.source: out for out in reversed(outgoing)}
        inbox = Mailbox(self._connection, filings[0].origin.folder)
        flags = inbox.flags([it.origin.uid for it in filings])
        for filing in filings:
            out, notes = outs[filing.key], describe_marks(filing.marks)
            if self._journal.has_returned(filing):
                yield _Intent(out, "leave", inbox.name, ["you moved it back"])
                continue
            reason = reason_to_spare(filing, flags.get(filing.origin.uid, ()), self._output)
            if filing.folder and reason:
                later = f"{targets.shown(filing.folder)} when no longer {reason}"
                yield _Intent(out, "leave", inbox.name, [later, *notes])
                continue
            notes += [filing.reason] * bool(filing.reason)
            notes += [f"copied to {targets.shown(name)}" for name in filing.copies]
            verb = "move" if filing.folder else "leave"
            yield _Intent(out, verb, filing.folder or inbox.name, notes)

    def _would_append(self, outgoing: Sequence[Outgoing], targets: Targets) -> Iterator[_Intent]:
        for out in outgoing:
            notes = describe_marks(marks_for(out.decision, self._output))
            yield _Intent(out, "append", append_folder(out, targets, self._output), notes)


def probe(settings: Settings, destinations: Collection[str]) -> Iterator[str]:
    """Lines for a person, and none if IMAP is not used. Changes nothing. Raises RouterError."""
    if account := settings.input.imap:
        with connected(account) as connection:
            yield _input_line(connection, account.location.folder)
    if settings.output.imap and destinations:
        output, parent = filing_account(settings)
        with connected(output) as connection, read_journal(settings) as journal:
            line = _output_line(Targets(connection, parent, journal), destinations)
        yield line + ("; this is a dry run" if is_dry_run(settings) else "")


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
    if new:
        line += f"; to create: {', '.join(new[:_NAMES_SHOWN])}"
        line += f" and {len(new) - _NAMES_SHOWN} more" if len(new) > _NAMES_SHOWN else ""
    return line
