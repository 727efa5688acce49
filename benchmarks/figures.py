"""A measured figure beside its target."""

from pathlib import Path
from typing import NamedTuple

IMAGES = Path(__file__).parents[1] / "docs" / "images"


class Figure(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool | None = None  # None where there is no target
    beside: str = ""  # the peers' figures, or what it is made of


def at_least(name: str, value: float, target: float, form: str, beside: str = "") -> Figure:
    return Figure(
        name, form.format(value), f"≥ {form.format(target)}", bool(value >= target), beside
    )


def at_most(name: str, value: float, target: float, form: str, beside: str = "") -> Figure:
    return Figure(
        name, form.format(value), f"≤ {form.format(target)}", bool(value <= target), beside
    )


SCORE, SHARE, TIMES, MEGABYTES = "{:.4f}", "{:.1%}", "{:.2f}x", "{:.0f} MB"
