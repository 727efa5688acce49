"""What `router undo` shows and asks."""

import re
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import typer

from router.config.settings import Settings
from router.connectors.imap import connector as imap
from router.connectors.imap.filed_mail import Step, Undo
from router.connectors.imap.folders import Targets, open_targets
from router.connectors.imap.journal import journal_path
from router.connectors.tailing import Report
from router.errors import RouterError
from router.terminal import counted

_AGO = re.compile(
    r"(\d{1,6}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?: ago)?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_BACK = {"today": 0, "yesterday": 1}
_START = datetime(1970, 1, 2, tzinfo=UTC)

_TOUCHED = "not changed: you have moved or deleted it since"


def past_time(text: str) -> datetime:
    """A time with no zone is local, as `router tail` shows it."""
    now, words = datetime.now().astimezone(), text.strip().lower()
    if words == "earliest":
        return _START
    if words in _DAYS_BACK:
        day = now.date() - timedelta(days=_DAYS_BACK[words])
        return datetime(day.year, day.month, day.day).astimezone()
    if ago := _AGO.fullmatch(words):
        seconds = float(ago[1]) * _SECONDS[ago[2][0]]
        return now - min(timedelta(seconds=seconds), now - _START)
    try:
        time = datetime.fromisoformat(text.strip().upper())
        return time.astimezone() if time.year > _START.year else _START
    except (ValueError, OverflowError):
        raise RouterError(
            f"--since: {text} is not a time; write 2h, 3d, today, earliest,"
            " 2026-03-01 or 2026-03-01T08:00"
        ) from None


def undo(configured: Settings, since: datetime, *, confirmed: bool) -> None:
    settings = configured.seen_as(imap.Settings)
    if settings.output.imap is None:
        raise RouterError("undo is for a configuration with output.imap")
    if not ((path := journal_path(settings.state)) and path.exists()):
        print(f"Nothing to undo: there is no journal at {path}.")
        return
    with open_targets(settings) as targets:
        work = Undo(targets, since.timestamp())
        if not _preview(work, since):
            work.forget_missing()
            return
        if not (confirmed or (sys.stdin.isatty() and typer.confirm("Undo this?"))):
            print("Nothing was changed. Add --yes to undo it.")
            return
        refusals = Counter(step.refusal for step in work.carry_out() if step.at)
    print(f"Undone for {counted(refusals.pop('', 0), 'mail')}.")
    if lines := [f"not undone for {counted(n, 'mail')}: {cause}" for cause, n in refusals.items()]:
        raise RouterError("\n".join(lines))


def _preview(work: Undo, since: datetime) -> bool:
    """Returns whether there is anything to do."""
    report, totals = Report(sys.stdout, "Undo"), Counter[str]()
    for step in work.preview():
        entry, change = step.filing.entry, _change(step, work.targets)
        report.row(entry.sender if entry else "", entry.subject if entry else "", change)
        totals[change] += 1
    when = f"{since.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    if totals:
        report.totals(totals, f"The journal has {{}} since {when}.")
    if not (has_work := bool(totals.keys() - {_TOUCHED})):
        print(f"Nothing to undo since {when}.")
    return has_work


def _change(step: Step, targets: Targets) -> str:
    if step.at is None:
        return _TOUCHED
    home = targets.shown(step.filing.origin.folder)
    parts = [f"{targets.shown(step.at.folder)} -> {home}" if step.moves else f"stays in {home}"]
    parts += [f"copy in {targets.shown(copy.folder)} removed" for copy in step.copies]
    return "; ".join(parts + ["marks off"] * bool(step.filing.added))
