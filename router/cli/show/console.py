"""The terminal: tables, a progress bar and a model's quality."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from router.model.contents import Quality
from router.terminal import printable
from router.training.evaluate.quality import likely_range

_FEW_MESSAGES = 1000  # a figure from fewer is shown with its range


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so that users' text is printed as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(first: str, *figures: str) -> Table:
    columns = (Column(name, justify="right") for name in figures)
    return Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console(stderr=True)) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, share: bar.update(task, description=stage, advance=share)
        bar.update(task, description="Done", completed=1)


def show_overall(quality: Quality) -> None:
    rows = {
        "micro-F1": f"{quality.micro_f1:.3f}",
        "macro-F1": f"{quality.macro_f1:.3f}",
        "precision": f"{quality.precision:.3f}",
        "recall": f"{quality.recall:.3f}",
        "first topic right": f"{quality.accuracy:.1%}",
        "routed": f"{quality.coverage:.1%}",
        "halted early": f"{quality.early_share:.1%}",
        "words read": f"{quality.words_share:.1%}",
    }
    ranges = {}
    if quality.messages < _FEW_MESSAGES:
        low, high = likely_range(quality.micro_f1, quality.messages)
        ranges["micro-F1"] = f"  likely {low:.2f} to {high:.2f}, from {quality.messages} messages"
        low, high = likely_range(quality.accuracy, quality.messages)
        ranges["first topic right"] = f"  likely {low:.0%} to {high:.0%}"
    for name, figure in rows.items():
        print(f"  {name:<18}{figure:>7}{ranges.get(name, '')}")


def show_topics(quality: Quality) -> None:
    rows = table("Topic", "Messages", "Precision", "Recall", "F1")
    for name, it in sorted(quality.topics.items(), key=lambda pair: -pair[1].examples):
        figures = (f"{figure:.3f}" for figure in (it.precision, it.recall, it.f1))
        rows.add_row(printable(name), f"{it.examples:,}", *figures)
    console().print(rows)
