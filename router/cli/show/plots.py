"""Matplotlib figures, drawn without a display."""

import io
from typing import Any

from matplotlib.figure import Figure


def side_by_side(count: int) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def inline_svg(figure: Figure) -> str:
    drawing = io.StringIO()
    figure.savefig(
        drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return drawing.getvalue()[drawing.getvalue().index("<svg") :]
