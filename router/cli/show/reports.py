"""Quality and progress, as a person reads them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from router.cli.show.console import console, table
from router.model.contents import Manifest, Quality
from router.terminal import printable

if TYPE_CHECKING:
    from router.training.train.trainer import Trained

FEW_EXAMPLES = 20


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


def show_training(trained: "Trained", path: Path, model_id: str) -> None:
    manifest = trained.model.manifest
    size = f"{len(manifest.topics)} topics, {len(trained.model.weighting.terms):,} words"
    print(f"Wrote {printable(str(path))}: model {model_id}, {size}")
    if manifest.held_out:
        how = "folds forward in time" if trained.forward else "cross-validated"
        print(f"Held-out quality ({manifest.held_out.messages:,} messages, {how}):")
        show_overall(manifest.held_out)
    else:
        print("There are too few messages to hold any out, so the SVM decides them all.")
    _warn_of_small_topics(manifest)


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
    for name, figure in rows.items():
        print(f"  {name:<18}{figure:>7}")


def show_topics(quality: Quality) -> None:
    rows = table("Topic", "Messages", "Precision", "Recall", "F1")
    for name, it in sorted(quality.topics.items(), key=lambda pair: -pair[1].examples):
        figures = (f"{figure:.3f}" for figure in (it.precision, it.recall, it.f1))
        rows.add_row(printable(name), f"{it.examples:,}", *figures)
    console().print(rows)


def _warn_of_small_topics(manifest: Manifest) -> None:
    sizes = zip(manifest.topics, manifest.examples, strict=True)
    if small := [f"{printable(topic)} ({size})" for topic, size in sizes if size < FEW_EXAMPLES]:
        warning = f"warning: topics with under {FEW_EXAMPLES} examples are unreliable: "
        console(stderr=True).print(warning + ", ".join(small), style="yellow", soft_wrap=True)
