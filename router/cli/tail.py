"""`router tail`: a ranked screen for people, or lines for programs."""

import asyncio
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, aclosing, suppress
from datetime import datetime

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.table import Table
from rich.text import Text

from router.config.mistakes import suggestion
from router.connectors.base import Entry, Follower, Wanted
from router.connectors.configuration import ConfigFile
from router.connectors.registry import Connectors
from router.connectors.tailing import known_topics
from router.errors import RouterError, TransientError
from router.terminal import printable, say

_BAND_STYLES = {"high": "bold green", "low": "dim"}
_PAUSE_SECONDS = 0.5
_RANKED = 100  # the fewest entries that the screen ranks
_LAST_MOMENT = 4e9  # a record's timestamp can be any number
_WIDE = 100  # columns, from which there is room for the sender and the decider


def watch(file: ConfigFile, topics: list[str], bands: list[str], last: int, *, once: bool) -> None:
    # The terminal is put back after a kill, too. A background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with file.concealing(), suppress(KeyboardInterrupt), ExitStack() as screen:
        known = known_topics(file.settings) if topics else None
        if known and (unknown := next((it for it in topics if it not in known), None)):
            raise RouterError(f"--topic: there is no topic {unknown}{suggestion(unknown, known)}")
        wanted = Wanted(frozenset(topics), frozenset(bands))
        follower, console = Connectors(file.settings).sink.follower(wanted), Console()
        view: Lines | Board = Lines()
        if sys.stdout.isatty() and not (once or console.is_dumb_terminal):
            live = screen.enter_context(Live(console=console, screen=True, auto_refresh=False))
            title = "  ".join(filter(None, (str(file.path), ", ".join(topics), ", ".join(bands))))
            view = Board(title, max(last, _RANKED), live)
        asyncio.run(follow(follower, view, last, once=once, conceal=file.variables.conceal))


class Lines:
    """Tab-separated. What arrives together is ranked."""

    most = None  # it shows every entry, not only the latest

    def show(self, entries: Sequence[Entry]) -> None:
        for it in ranked(entries):
            time = _moment(it).isoformat(timespec="seconds")
            fields = time, f"{it.priority:.4f}", it.band, _topic(it), _decider(it)
            outcome = [it.outcome] if it.outcome else []
            print("\t".join(map(printable, (*fields, it.id, it.sender, it.subject, *outcome))))
        sys.stdout.flush()

    def report(self, trouble: str) -> None:
        say(f"router: {trouble or 'following again'}")


class Board:
    """The latest entries, as many of the highest as fit on the screen."""

    def __init__(self, title: str, most: int, live: Live) -> None:
        self.most = most
        self._title, self._live = title, live
        self._entries: dict[tuple[str, str], Entry] = {}  # oldest first
        self._trouble = ""
        self._drawn_size = live.console.size
        self._draw()

    def show(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            # Delivery is at least once, so a message may come again.
            self._entries.pop((entry.id, entry.topic), None)
            self._entries[entry.id, entry.topic] = entry
        self._entries = dict(list(self._entries.items())[-self.most :])
        if entries or self._drawn_size != self._live.console.size:
            self._draw()

    def report(self, trouble: str) -> None:
        self._trouble = trouble
        self._draw()

    def _draw(self) -> None:
        self._drawn_size = self._live.console.size
        self._live.update(self, refresh=True)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        entries = ranked(reversed(self._entries.values()))
        shown = entries[: max(1, console.height - 3)]
        yield _line(self._title, "bold")
        yield _table(shown, options.max_width)
        if self._trouble:
            yield _line(f"{self._trouble}; trying again", "bold red")
        else:
            count = f"The highest {len(shown)} of the latest {len(entries)}."
            yield _line(f"{count if entries else 'Waiting for messages.'} Ctrl-C quits.", "dim")


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.priority)


def _table(entries: Sequence[Entry], columns: int) -> Table:
    wide, share = columns >= _WIDE, max(columns // 7, 12)
    table = Table(box=None, expand=True, pad_edge=False, header_style="reverse")
    widths = {"Time": 8, "Priority": 8, "Band": 6, "Topic": share}
    for name, width in (widths | ({"By": share, "From": share} if wide else {})).items():
        table.add_column(name, max_width=width, no_wrap=True)
    table.add_column("Subject", ratio=1, no_wrap=True)
    if has_outcomes := any(it.outcome for it in entries):
        table.add_column("Outcome", ratio=1, no_wrap=True)
    today = datetime.now().astimezone().date()
    for it in entries:
        moment = _moment(it)
        time = f"{moment:%H:%M:%S}" if moment.date() == today else f"{moment:%b %d}"
        style = _BAND_STYLES.get(it.band, "")
        cells = [_line(time), _line(f"{it.priority:.2f}", style), _line(it.band, style)]
        texts = _topic(it), *((_decider(it), it.sender) if wide else ()), it.subject or it.id
        table.add_row(*cells, *map(_line, (*texts, *[it.outcome] * has_outcomes)))
    return table


def _line(text: str, style: str = "") -> Text:
    """A Text, so that Rich does not read users' text as markup."""
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


def _moment(entry: Entry) -> datetime:
    return datetime.fromtimestamp(min(max(entry.time, 0), _LAST_MOMENT)).astimezone()


def _topic(entry: Entry) -> str:
    return entry.topic or ("(unreadable)" if entry.is_dead_letter else "(unrouted)")


def _decider(entry: Entry) -> str:
    return f"rule: {entry.rule}" if entry.rule else entry.decided_by


async def follow(
    follower: Follower, view: Lines | Board, last: int, *, once: bool, conceal: Callable[[str], str]
) -> None:
    """An output that cannot be read at the start is an error. A later outage is waited out."""
    async with aclosing(follower):
        view.show(await follower.read(last))
        trouble = ""
        while not once:
            before, entries = trouble, []
            try:
                entries, trouble = await follower.read(view.most), ""
            except TransientError as error:
                trouble = trouble or conceal(str(error))
            if trouble != before:
                view.report(trouble)
            view.show(entries)
            # A view that takes everything must keep up with a busy stream.
            await asyncio.sleep(0.05 if entries and view.most is None else _PAUSE_SECONDS)
