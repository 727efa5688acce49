"""The geometry of small charts. Templates draw them as SVG, in the page's own colours."""

import math
from collections.abc import Callable, Sequence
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


def _axis(
    values: Sequence[float], first: int, last: int, least_step: float, unit: str
) -> tuple[Callable[[float], float], list[Tick]]:
    """The pixel of any value, and the ticks. The axis is widened to round numbers."""
    rough = max((max(values) - min(values)) / _TICKS, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step: float = next(it * power for it in (1, 2, 5, 10) if it * power >= rough)
    top = math.ceil(max(values) / step - 1e-9)
    bottom = min(math.floor(min(values) / step + 1e-9), top - 1)

    def pixel(value: float) -> float:
        return round(first + (value / step - bottom) / (top - bottom) * (last - first), 1)

    return pixel, [Tick(pixel(step * it), f"{step * it:g}{unit}") for it in range(bottom, top + 1)]


def line_chart(
    points: Sequence[Point], levels: dict[str, float], unit: str = "", today: Point | None = None
) -> Chart:
    shown = [*points, *filter(None, [today])]
    x, x_ticks = _axis([it[0] for it in shown], _LEFT, _RIGHT, 1, unit)
    y, y_ticks = _axis([*(it[1] for it in shown), *levels.values()], _BOTTOM, _TOP, 0.5, unit)
    placed = [(x(across), y(up)) for across, up in points]
    lines = [Tick(y(value), name) for name, value in levels.items()]
    return Chart(placed, x_ticks, y_ticks, lines, today and (x(today[0]), y(today[1])))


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
