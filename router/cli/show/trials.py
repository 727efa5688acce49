"""What `router tune` and `router compare` show."""

from matplotlib.figure import Figure

from router.cli.show.console import console, print_table, scores
from router.cli.show.plots import side_by_side
from router.model.contents import Quality
from router.studies.compare import Comparison
from router.studies.methods import TITLES
from router.training.train.tradeoff import Tradeoff


def show_tradeoff(found: Tradeoff) -> None:
    named = [("", it.quality) for it in found.frontier if it.keys != found.chosen.keys]
    named += [("chosen", found.chosen.quality), ("SVM alone", found.svm_alone)]
    rows = []
    for name, it in sorted(named, key=lambda pair: pair[1].words_share):
        figures = scores(it.micro_f1, found.svm_alone.micro_f1 - it.micro_f1, it.precision)
        rows.append((name, f"{it.words_share:.1%}", f"{it.early_share:.1%}", *figures))
    print_table(("", "Words read", "Halted early", "Micro-F1", "Loss", "Precision"), *rows)
    rows = []
    for keys, it in found.by_probability:
        level, figures = str(keys["fallback"]["min_probability"]), scores(it.precision, it.recall)
        rows.append((level, f"{it.coverage:.1%}", *figures, f"{it.words_share:.1%}"))
    print_table(("min_probability", "Routed", "Precision", "Recall", "Words read"), *rows)


def draw_tradeoff(found: Tradeoff) -> Figure:
    figure, (speed, caution) = side_by_side(2)
    speed.plot(
        *zip(*(_effort(it.quality) for it in found.frontier), strict=True),
        "o-",
        label="skim, then SVM",
    )
    speed.plot(*_effort(found.chosen.quality), "*", markersize=14, label="chosen")
    speed.axhline(found.svm_alone.micro_f1, color="grey", linestyle=":", label="SVM alone")
    speed.set(
        title="Quality against words read", xlabel="words read, %", ylabel="micro-F1", xlim=(0, 102)
    )
    speed.legend(frameon=False)
    routed = [it.quality for it in found.by_probability if it.quality.coverage]
    caution.plot([100 * it.coverage for it in routed], [it.precision for it in routed], "o-")
    caution.set(title="As min_probability rises", xlabel="messages routed, %", ylabel="precision")
    return figure


def _effort(quality: Quality) -> tuple[float, float]:
    return 100 * quality.words_share, quality.micro_f1


_ANSWERS = {"yes": "Yes.", "little": "Little.", "unclear": "These messages cannot tell."}


def show_comparison(comparison: Comparison) -> None:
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
