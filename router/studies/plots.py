"""Figures drawn without a display. Each of the report's is the address of an SVG image."""

from base64 import b64encode
from io import BytesIO
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from router.model.contents import MACHINES
from router.studies.published import DUMAIS_METHODS, TITLES, USUAL_THRESHOLD, Results

# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000")
_LABELLED_THRESHOLDS = ("0", "2", "5", "10", "25")
_LABELLED_WORDS = 4
_EFFORT_TICKS = (0.25, 0.5, 1, 2, 5, 10, 20, 50, 100)


def grain(dumais: Results) -> str:
    figure, (axes,) = panels(("Recall", "Precision"))
    for name in DUMAIS_METHODS:
        axes.plot(dumais["grain_recall"], dumais[name]["grain_precision"], label=TITLES[name])
    axes.legend(loc="lower left")
    return _data_url(figure)


def evidence(lee: Results) -> str:
    figure, (axes,) = panels(("Place in the text, %", "Mean absolute evidence"))
    for name, sizes in lee["evidence"].items():
        positions = (np.arange(len(sizes)) + 0.5) * 100 / len(sizes)
        axes.plot(positions, sizes, marker="o", label=name.replace("_", " ").capitalize())
    axes.set(ylim=(0, 1.05 * axes.get_ylim()[1]))
    axes.legend(loc="lower left")
    return _data_url(figure)


def precision_and_recall(lee: Results) -> str:
    figure, (plane, f1) = panels(("Recall", "Precision"), ("Threshold", "F1"))
    for machine, colour in zip(MACHINES, _COLOURS, strict=False):
        runs = lee[machine]
        recall, precision, micro, macro = (
            [run[key] for run in runs.values()]
            for key in ("recall", "precision", "micro_f1", "macro_f1")
        )
        plane.plot(recall, precision, marker=".", label=TITLES[machine])
        f1.plot(list(runs), micro, color=colour, label=f"{TITLES[machine]}, micro")
        f1.plot(list(runs), macro, "--", color=colour, label=f"{TITLES[machine]}, macro")
        for name in _LABELLED_THRESHOLDS:
            _label(plane, name, (runs[name]["recall"], runs[name]["precision"]), colour)
    for (name, it), marker in zip(lee["baselines"].items(), cycle("s^vDx")):
        plane.scatter(it["recall"], it["precision"], 22, "#444", marker=marker, label=TITLES[name])
    plane.set(xlim=(0, 1), ylim=(0, 1))
    f1.set(ylim=(0, 1))
    plane.legend(fontsize=7.5, loc="lower left")
    f1.legend(fontsize=7.5, loc="upper left", ncols=2, columnspacing=0.8)
    return _data_url(figure)


def effort(lee: Results) -> str:
    figure, (axes,) = panels(("Share of the list read, %", "Relevant pairs found, %"))
    for machine, curve in lee["effort"].items():
        axes.plot(curve["effort"], curve["found"], label=TITLES[machine])
    axes.set(xscale="log", xlim=(_EFFORT_TICKS[0], 100))
    axes.set_xticks(_EFFORT_TICKS, [f"{tick:g}" for tick in _EFFORT_TICKS])
    axes.legend(loc="lower right")
    return _data_url(figure)


def story(told: Results) -> str:
    figure, (walk, totals) = panels(("Words read", "Random walk"), ("Words read", "Accumulator"))
    for_, against = np.r_[0, told["for"]], np.r_[0, told["against"]]
    position = told["start"]["random_walk"] + for_ - against
    start = told["start"]["accumulator"]
    for_, against = for_ + max(start, 0), against + max(-start, 0)
    walk.plot(position)
    totals.plot(for_, label="for")
    totals.plot(against, label="against")
    totals.legend(loc="upper left")
    for axes, level in ((walk, 1), (walk, -1), (totals, 1)):
        axes.axhline(level * USUAL_THRESHOLD, color="#666", linestyle=":")
    for at in np.argsort(-np.abs(np.diff(position)))[:_LABELLED_WORDS]:
        _label(walk, told["words"][at], (at + 1, position[at + 1]), "#222")
    return _data_url(figure)


def panels(*labels: tuple[str, str]) -> tuple[Figure, list[Axes]]:
    """Side by side, each with the labels of its two axes."""
    figure = Figure(figsize=(8.4, 3.5), layout="constrained")
    found = list(figure.subplots(1, len(labels), squeeze=False)[0])
    for axes, (across, up) in zip(found, labels, strict=True):
        axes.set(xlabel=across, ylabel=up)
        axes.set_prop_cycle(color=_COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, found


def _label(axes: Axes, text: str, at: tuple[float, float], colour: str) -> None:
    axes.annotate(text, at, xytext=(4, -8), textcoords="offset points", size=8, color=colour)


def _data_url(figure: Figure) -> str:
    drawn, unsaid = BytesIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    with rc_context({"svg.hashsalt": "report"}):  # the same results give the same bytes
        figure.savefig(drawn, format="svg", metadata=unsaid)
    svg = drawn.getvalue()[drawn.getvalue().index(b"<svg") :]
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
