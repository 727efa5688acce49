"""What `router tune` shows: two tables, a plot and the YAML."""

from matplotlib.figure import Figure

from router.cli.show.console import print_table, scores
from router.cli.show.plots import side_by_side
from router.model.contents import Quality
from router.training.train.tradeoff import Tradeoff


def show(found: Tradeoff) -> None:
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


def draw(found: Tradeoff) -> Figure:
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
