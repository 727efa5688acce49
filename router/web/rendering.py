"""Templates, the plain words that they use, and the geometry of their charts."""

import hashlib
import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import jinja2
from aiohttp import web
from markupsafe import Markup
from yarl import URL

from router.pipeline.classify.explanation import Explanation

# The geometry of small charts. Templates draw them as SVG, in the page's own colours.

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


def line_chart(points: Sequence[Point], levels: dict[str, float], unit: str = "") -> Chart:
    x = _Scale([it[0] for it in points], _LEFT, _RIGHT, 1)
    y = _Scale([*(it[1] for it in points), *levels.values()], _BOTTOM, _TOP, 0.5)
    return Chart(
        [(x(across), y(up)) for across, up in points],
        x.ticks(unit),
        y.ticks(unit),
        [Tick(y(value), name) for name, value in levels.items()],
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


STATIC = Path(__file__).parent / "static"
# Control characters, and those that would make text read in another order than it was written.
_MISLEADING = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_DECIDERS = {
    "accumulator": "Decided from its first words",
    "random_walk": "Decided from its first words",
    "forced_choice": "The best guess from its first words",
    "svm": "Decided from all its words",
    "rule": "Decided by a rule",
    "parent": "Given the broader topic",
    "thread": "Followed its conversation",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def named(topics: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(topics[:-1]), *topics[-1:]))) or "no topic"


def ago(seconds: float) -> str:
    age = time.time() - seconds
    for unit, length in ("day", 86_400), ("hour", 3600), ("minute", 60):
        if age >= length:
            return f"{counted(int(age // length), unit)} ago"
    return "just now"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(min(seconds, 2**37), UTC):%Y-%m-%d %H:%M}Z"


def _with_query(url: str, **changes: object) -> str:
    query = {**URL(url, encoded=True).query, **changes}
    kept = {name: str(value) for name, value in query.items() if value not in (None, "")}
    return str(URL(url, encoded=True).with_query(kept))


def _shown(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return _MISLEADING.sub("\ufffd", str(value)) if is_text else value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("router.web"),
    autoescape=True,
    auto_reload=False,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.filters |= {
    "ago": ago,
    "counted": counted,
    "decider": lambda name: _DECIDERS.get(name, ""),
    "moment": _moment,
    "named": named,
    "number": "{:,}".format,
    "percent": lambda share, decimals=0: f"{share:.{decimals}%}",
    "with_query": _with_query,
}
_ENVIRONMENT.globals["edition"] = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))
).hexdigest()[:8]  # in the addresses of static files, so that a browser may keep them


def render(template: str, status: int, **values: object) -> web.Response:
    text = _ENVIRONMENT.get_template(f"{template}.html").render(values)
    return web.Response(text=text, status=status, content_type="text/html")
