"""A comparison, as a person reads it."""

from router.cli.show.console import console, print_table, scores
from router.studies.compare import Comparison
from router.studies.methods import TITLES

_ANSWERS = {"yes": "Yes.", "little": "Little.", "unclear": "These messages cannot tell."}


def show(comparison: Comparison) -> None:
    out = console()
    folds = f" in {comparison.folds} folds" if comparison.folds > 1 else ""
    out.print(
        f"Trained on up to {comparison.examples:,} examples, and measured on "
        f"{comparison.held_out:,} held-out messages{folds}."
    )
    if comparison.examples < comparison.available:
        out.print(f"That is a sample of {comparison.available:,}; --max-examples changes it.")
    names = _show_quality(comparison)
    _show_curves(comparison, names)
    out.print(f"Would more examples help? {_outlook(comparison)}")


def _show_quality(comparison: Comparison) -> list[str]:
    """Return the methods, the best first."""
    points = {
        name: point
        for name, curve in comparison.curves.items()
        for point in curve
        if point.examples == comparison.examples
    }
    names = sorted(points, key=lambda name: -points[name].micro_f1)
    rows = []
    for name in names:
        it = points[name]
        costs = f"{it.training_seconds:.2f} s", f"{it.messages_a_second:,.0f}"
        rows.append((TITLES[name], *scores(it.micro_f1, it.macro_f1), *costs))
    print_table(("Method", "Micro-F1", "Macro-F1", "Training", "Messages/s"), *rows)
    console().print("Times are processor time, and the router's training includes its tuning.")
    if failed := [name for name in comparison.curves if name not in points]:
        console().print(f"Too little to learn from: {', '.join(map(TITLES.__getitem__, failed))}.")
    return names + failed


def _show_curves(comparison: Comparison, names: list[str]) -> None:
    sizes = sorted({point.examples for curve in comparison.curves.values() for point in curve})
    rows = []
    for name in names:
        figures = {point.examples: f"{point.micro_f1:.3f}" for point in comparison.curves[name]}
        rows.append((TITLES[name], *(figures.get(size, "-") for size in sizes)))
    console().print("Learning curve: micro-F1 by the number of training examples.")
    print_table(("Method", *(f"{size:,}" for size in sizes)), *rows)


def _outlook(comparison: Comparison) -> str:
    if not (more := comparison.more_examples):
        return "Yes. Half of these are too few to train on."
    return (
        f"{_ANSWERS[more.answer]} From half of the {comparison.available:,} examples to all, the "
        f"router's micro-F1 changed by {more.gain:+.3f} (90% interval {more.low:+.3f} to "
        f"{more.high:+.3f}). Another doubling usually gains less than the last."
    )
