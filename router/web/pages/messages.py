"""Messages: what was routed."""

import time

from aiohttp import web

from router.review_store.search import Filter
from router.web.pages.reading import question
from router.web.problems import Problem, not_kept
from router.web.visit import Visit

PAGE_SIZE = 40
KINDS = {
    "urgent": "Urgent",
    "high": "High priority",
    "normal": "Normal priority",
    "low": "Low priority",
    "unrouted": "Not routed",
    "unreadable": "Unreadable",
    "unreviewed": "Not reviewed",
    "confirmed": "Confirmed",
    "corrected": "Corrected",
    "unsent": "Not sent on",
}
PERIODS = {"hour": "Past hour", "day": "Past day", "week": "Past week"}
_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}
_SEARCH_CHARACTERS = 300


def listing(visit: Visit) -> web.Response:
    kept, wanted = visit.workspace.kept, _filter(visit)
    after = visit.number("after")
    volume = kept.volume()
    topics = visit.workspace.topics.names()
    return visit.show(
        "messages",
        page=kept.page(wanted, PAGE_SIZE, -1 if after is None else after, visit.number("before")),
        total=volume.total,
        topics=topics,
        seen_topics=[(it, it) for it in sorted({*topics, *volume.by_topic}, key=str.casefold)],
        kinds=KINDS,
        periods=PERIODS,
        retention=kept.retention,
    )


def one(visit: Visit) -> web.Response:
    if (kept := visit.workspace.kept.get(visit.number("number") or 0)) is None:
        raise not_kept()
    return visit.show("message", 200, back=visit.back, **question(visit.workspace, kept))


def _filter(visit: Visit) -> Filter:
    fields, now = visit.fields, time.time()
    kind, period = fields.get("kind", ""), fields.get("period", "")
    if kind not in ("", *KINDS) or period not in ("", *PERIODS):
        raise Problem(400, "The address asks for a filter that does not exist.")
    seen = visit.workspace.kept.volume().by_topic if fields.get("topic") else {}
    return Filter(
        fields.get("q", "").strip()[:_SEARCH_CHARACTERS],
        fields.get("topic", ""),
        (kind,) if kind else (),
        (now - _SECONDS[period], now) if period else None,
        tuple(it for it in seen if visit.workspace.topics.named_now(it) == fields.get("topic")),
    )
