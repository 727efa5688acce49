"""A list of mail for a person to read: sender, subject and folder, then totals."""

import shutil
from collections import Counter
from contextlib import suppress
from typing import TextIO

from rich.cells import cell_len, set_cell_size

from router.terminal import printable

_PIPED_COLUMNS = 160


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
