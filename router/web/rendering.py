"""Templates, and the plain words that they use."""

import hashlib
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from aiohttp import web
from markupsafe import Markup
from yarl import URL

from router.terminal import counted

STATIC = Path(__file__).parent / "static"
# Control characters, and the two overrides that show letters backwards, as in "gpj.exe".
_UNSHOWN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_DECIDERS = {
    "accumulator": "Decided from its first words",
    "random_walk": "Decided from its first words",
    "forced_choice": "The best guess from its first words",
    "svm": "Decided from all its words",
    "rule": "Decided by a rule",
    "parent": "Given the broader topic",
    "thread": "Followed its conversation",
}


def named(topics: Sequence[str]) -> str:
    *others, last = [it or "no topic" for it in topics or [""]]
    return f"{', '.join(others)} and {last}" if others else last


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
    return _UNSHOWN.sub("", str(value)) if is_text else value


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


def html(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render(values)


def render(template: str, status: int, **values: object) -> web.Response:
    return web.Response(text=html(template, **values), status=status, content_type="text/html")
