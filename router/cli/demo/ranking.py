"""The table of routed messages."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.table import Column, Table
from rich.text import Text

from router.cli.demo.outcome import Outcome

_BAND_STYLES = {"high": "green", "normal": "yellow", "low": "red"}
_DECIDER_STYLES = {"svm": "magenta"}


def ranking(outcomes: Iterable[Outcome], captions: Mapping[str, str]) -> Table:
    table = Table(
        Column("Priority", no_wrap=True),
        Column("Topic", no_wrap=True),
        Column("Decided by", no_wrap=True),
        Column("Words", justify="right", no_wrap=True),
        Column("Message", no_wrap=True, ratio=1),
        box=box.SIMPLE_HEAD,
        expand=True,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for it in sorted(outcomes, key=lambda it: (-it.priority, bool(it.error), not it.topics, it.id)):
        caption = captions[it.id]
        if it.error:
            table.add_row("", "unreadable", "", "", f"{caption} ({it.error})", style="dim")
            continue
        table.add_row(
            Text(f"{it.priority:.2f} {it.band}", _BAND_STYLES[it.band]) if it.topics else "",
            Text("\n".join(it.topics), "bold") if it.topics else Text("unrouted", "dim"),
            Text(it.decided_by or "", _DECIDER_STYLES.get(it.decided_by or "", "cyan")),
            str(it.words_read),
            Text(caption),
        )
    return table
