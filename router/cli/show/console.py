"""The terminal: tables, a progress bar and a model's quality."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import asdict
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table

from router.model.contents import Quality, StoredModel
from router.terminal import printable
from router.training.evaluate import likely_range

_FEW_MESSAGES = 1000  # a figure from fewer is shown with its range


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so that users' text is printed as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_table(headings: Sequence[str], *rows: Sequence[str], words_last: bool = False) -> None:
    """A column of names, then columns of figures. The cells may hold users' text."""
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[0].overflow = table.columns[-1].overflow = "fold"
    for column in table.columns[1 : -1 if words_last else None]:
        column.justify = "right"
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)


def scores(*figures: float) -> list[str]:
    return [f"{figure:.3f}" for figure in figures]


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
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
    rows = [
        (name, f"{it.examples:,}", *scores(it.precision, it.recall, it.f1))
        for name, it in sorted(quality.topics.items(), key=lambda pair: -pair[1].examples)
    ]
    print_table(("Topic", "Messages", "Precision", "Recall", "F1"), *rows)


def show_model(stored: StoredModel, strongest: list[list[str]]) -> None:
    manifest, held_out = stored.manifest, stored.manifest.held_out
    print(
        f"Model {stored.id}: {len(stored.topics)} topics, {len(stored.weighting.terms):,} words, "
        f"{manifest.evidence} evidence, {manifest.svm} SVM, "
        + ("one topic a message" if manifest.exclusive else "several topics a message")
        + ", each judged alone" * manifest.independent
    )
    measured = held_out.topics if held_out else {}
    f1 = {topic: f"{it.f1:.3f}" for topic, it in measured.items() if it.examples}
    topics = zip(manifest.topics, manifest.examples, strongest, strict=True)
    rows = [
        (topic, f"{count:,}", f1.get(topic, "-"), " ".join(words))
        for topic, count, words in sorted(topics, key=lambda row: -row[1])
    ]
    print_table(("Topic", "Examples", "Held-out F1", "Strongest words"), *rows, words_last=True)
    for topic, description in manifest.descriptions.items():
        print(printable(f"described, {topic}: {description}"))
    for machine, tuned in manifest.machines.items():
        levels = ", ".join(f"{key} {value:g}" for key, value in asdict(tuned.levels).items())
        print(f"auto, {machine}: {levels}")
    if held_out:
        print(f"\nHeld-out quality ({held_out.messages:,} messages):")
        show_overall(held_out)
