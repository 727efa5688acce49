"""Messages as rows for a person to read: in `router tail`, a dry run and `router undo`."""

import shutil
from collections import Counter
from contextlib import suppress
from typing import TextIO

from rich.cells import cell_len, set_cell_size

from router.config.settings import Settings
from router.connectors.base import Entry
from router.decision import Assignment, Decision
from router.message import Message, Refusal
from router.model import store
from router.model.fit import for_model
from router.pipeline.read.limits import Undecodable
from router.pipeline.read.reader import Reader
from router.schemas.decoders import Headers, RecordDecoder
from router.terminal import counted, printable

_MOST_CHARACTERS = 300
_PIPED_COLUMNS = 160


class Captions:
    """Gives entries their sender and subject."""

    def __init__(self, settings: Settings) -> None:
        self._reader, self._records = Reader(settings.read), RecordDecoder(settings)
        self._holds_decisions = settings.output.value == "decision"

    def holds_decision(self, entry: Entry) -> bool:
        """Whether the output has its decision in place of the message."""
        return self._holds_decisions and bool(entry.topic)

    async def fill(self, entry: Entry, value: bytes, headers: Headers = ()) -> None:
        content = await self._records.content(value, headers)
        if isinstance(content, Undecodable):
            entry.subject = f"({content.refusal.detail})"
        elif not self.holds_decision(entry):
            entry.sender, entry.subject = caption(self._reader.read(content))


def entry_of(decision: Decision, assignment: Assignment | None, band: str) -> Entry:
    """With no time or caption yet."""
    return Entry(
        0.0,
        decision.id,
        assignment.topic if assignment else "",
        (assignment or decision).priority,
        band if assignment else decision.band,
        decision.error or decision.decided_by or "",
        decision.rule or "",
        is_dead_letter=decision.status == "unreadable",
        urgent=decision.urgent,
        model=decision.model,
        words_read=decision.words_read,
    )


def caption(message: Message | Refusal | None) -> tuple[str, str]:
    """The sender, and the subject or else the start of the body."""
    if not isinstance(message, Message):
        return "", ""
    sender = message.sender or message.sender_name or message.feed
    subject = message.title.strip() or message.body.lstrip()
    return shortened(sender, _MOST_CHARACTERS), shortened(subject, _MOST_CHARACTERS)


def known_topics(settings: Settings) -> list[str] | None:
    """None where the model is not at hand, as on an operator's own machine."""
    if settings.model is None or not settings.model.exists():
        return None
    model = store.load(settings.model)
    return sorted(for_model(settings, model).all_topics(model.topics))


def shortened(text: str, most: int) -> str:
    """As one line of at most so many characters."""
    line = " ".join(text[: 20 * most].split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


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
        self._print("\n" * (not self._heading) + title.format(counted(counts.total(), self._noun)))
        for what, count in counts.most_common():
            self._print(f"{count:>7,}  {printable(what)}")

    def _print(self, line: str) -> None:
        with suppress(BrokenPipeError):  # as after `| head`
            print(line, file=self._stream, flush=True)


def _fitted(text: str, width: int) -> str:
    text = printable(text)
    if cell_len(text) > width:
        text = f"{set_cell_size(text, width - 1)}…"
    return set_cell_size(text, width)
