"""What `router tune` and `router compare` show."""

from matplotlib.figure import Figure

from router.cli.show.console import console, print_table, scores
from router.studies.compare import Comparison
from router.studies.plots import panels
from router.studies.published import TITLES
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
    figure, (speed, caution) = panels(("Words read, %", "Micro-F1"), ("Routed, %", "Precision"))
    tried, chosen = [it.quality for it in found.frontier], found.chosen.quality
    words = [100 * it.words_share for it in tried]
    speed.plot(words, [it.micro_f1 for it in tried], "o-", label="skim, then SVM")
    speed.plot(100 * chosen.words_share, chosen.micro_f1, "*", markersize=14, label="chosen")
    speed.axhline(found.svm_alone.micro_f1, color="grey", linestyle=":", label="SVM alone")
    speed.set(title="Quality against words read", xlim=(0, 102))
    speed.legend(frameon=False)
    routed = [it.quality for it in found.by_probability if it.quality.coverage]
    caution.plot([100 * it.coverage for it in routed], [it.precision for it in routed], "o-")
    caution.set(title="As min_probability rises")
    return figure


_ANSWERS = {"yes": "Yes.", "little": "Little.", "unclear": "These messages cannot tell."}


def show_comparison(found: Comparison) -> None:
    out, size = console(), found.examples
    folds = f" in {found.folds} folds" if found.folds > 1 else ""
    measured = f"measured on {found.held_out:,} held-out messages{folds}"
    out.print(f"Trained on up to {size:,} examples, and {measured}.")
    if size < found.available:
        out.print(f"That is a sample of {found.available:,}; --max-examples changes it.")

    curves = {TITLES[name]: {it.examples: it for it in own} for name, own in found.curves.items()}
    failed = [name for name, curve in curves.items() if size not in curve]
    ranked = [name for name in curves if name not in failed]
    ranked.sort(key=lambda name: -curves[name][size].micro_f1)
    rows = []
    for name in ranked:
        it = curves[name][size]
        costs = f"{it.training_seconds:.2f} s", f"{it.messages_a_second:,.0f}"
        rows.append((name, *scores(it.micro_f1, it.macro_f1), *costs))
    print_table(("Method", "Micro-F1", "Macro-F1", "Training", "Messages/s"), *rows)
    out.print("Times are processor time, and the router's training includes its tuning.")
    if failed:
        out.print(f"Too little to learn from: {', '.join(failed)}.")

    sizes, rows = sorted(set().union(*curves.values())), []
    for name in ranked + failed:
        curve = curves[name]
        rows.append((name, *(f"{curve[at].micro_f1:.3f}" if at in curve else "-" for at in sizes)))
    out.print("Learning curve: micro-F1 by the number of training examples.")
    print_table(("Method", *(f"{at:,}" for at in sizes)), *rows)

    outlook = "Yes. Half of these are too few to train on."
    if more := found.more_examples:
        outlook = (
            f"{_ANSWERS[more.answer]} From half of the {found.available:,} examples to all, the "
            f"router's micro-F1 changed by {more.gain:+.3f} (90% interval {more.low:+.3f} to "
            f"{more.high:+.3f}). Another doubling usually gains less than the last."
        )
    out.print(f"Would more examples help? {outlook}")
