"""The geometry of small charts. Templates draw them as SVG, in the page's own colours."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from router.pipeline.classify.explanation import Explanation

WIDTH, HEIGHT = 400, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 384, 12, 168
_TICKS = 4
_MOST_POINTS = 300

Point = tuple[float, float]


class Tick(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    points: list[Point]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    levels: list[Tick]  # named horizontal lines
    today: Point | None = None  # where the settings in use lie
    frame: tuple[int, ...] = _LEFT, _RIGHT, _TOP, _BOTTOM, WIDTH, HEIGHT


class _Scale:
    """From values to pixels, widened to round numbers."""

    def __init__(self, values: Sequence[float], first: int, last: int, least_step: float) -> None:
        low, high = min(values), max(values)
        rough = max((high - low) / _TICKS, least_step)
        unit = 10 ** math.floor(math.log10(rough))
        self._step: float = next(it * unit for it in (1, 2, 5, 10) if it * unit >= rough)
        self._last_step = math.ceil(high / self._step - 1e-9)
        self._first_step = min(math.floor(low / self._step + 1e-9), self._last_step - 1)
        self._first, self._last = first, last

    def __call__(self, value: float) -> float:
        share: float = (value / self._step - self._first_step) / (
            self._last_step - self._first_step
        )
        return round(self._first + share * (self._last - self._first), 1)

    def ticks(self, unit: str) -> list[Tick]:
        values = (self._step * it for it in range(self._first_step, self._last_step + 1))
        return [Tick(self(value), f"{value:g}{unit}") for value in values]


def line_chart(
    points: Sequence[Point], levels: dict[str, float], unit: str = "", today: Point | None = None
) -> Chart:
    shown = [*points, *filter(None, [today])]
    x = _Scale([it[0] for it in shown], _LEFT, _RIGHT, 1)
    y = _Scale([*(it[1] for it in shown), *levels.values()], _BOTTOM, _TOP, 0.5)
    return Chart(
        [(x(across), y(up)) for across, up in points],
        x.ticks(unit),
        y.ticks(unit),
        [Tick(y(value), name) for name, value in levels.items()],
        today and (x(today[0]), y(today[1])),
    )


def walk_chart(explanation: Explanation) -> Chart | None:
    """The total that the leading topic's machine compares with its threshold, word by word."""
    leader, walk = explanation.leader, explanation.walk
    if len(walk) < 2:
        return None
    if leader.machine == "random_walk":
        totals = [for_ - against + leader.prior for for_, against in walk]
        levels = {"enough to decide": leader.accept, "ruled out": -leader.reject}
    else:
        totals, levels = [for_ for for_, _ in walk], {"enough to decide": leader.accept}
    reach = 10 * max(*map(abs, totals), 1)  # a threshold beyond it stands for "never"
    points: list[Point] = list(enumerate(totals))
    thinned = [*points[: -1 : 1 + len(points) // _MOST_POINTS], points[-1]]
    return line_chart(thinned, {name: it for name, it in levels.items() if 0 < abs(it) < reach})
