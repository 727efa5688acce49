"""Review: the queue, one message at a time or as a list, and the spot check."""

from aiohttp import web

from router.review_store.schema import Kept
from router.web.pages.reading import question
from router.web.visit import Visit

_LISTED = 20


def queue(visit: Visit) -> web.Response:
    kept = _asked_for(visit) or next(iter(_upcoming(visit, 1)), None)
    return _ask(visit, kept, "/review")


def spot_check(visit: Visit) -> web.Response:
    kept = _asked_for(visit) or visit.workspace.queue.draw(visit.session, [*visit.session.skipped])
    return _ask(visit, kept, "/review/check")


def as_list(visit: Visit) -> web.Response:
    if not (messages := _upcoming(visit, _LISTED)):
        return _ask(visit, None, "/review/list")
    topics = visit.workspace.topics()
    return visit.show("review_list", mode="/review/list", messages=messages, topics=topics)


def again(visit: Visit) -> web.Response:
    visit.session.skipped.clear()
    return visit.go(visit.back)


def _upcoming(visit: Visit, most: int) -> list[Kept]:
    return visit.workspace.queue.upcoming(visit.session, [*visit.session.skipped], most)


def _asked_for(visit: Visit) -> Kept | None:
    """An undo leads back to its message."""
    kept = visit.workspace.kept.get(visit.number("message") or 0)
    return kept if kept and kept.has_text else None


def _ask(visit: Visit, kept: Kept | None, mode: str) -> web.Response:
    workspace = visit.workspace
    if kept:
        return visit.show("review", 200, mode=mode, **question(workspace, kept))
    is_choosing = workspace.queue.is_choosing and mode != "/review/check"
    has_messages = bool(workspace.kept.latest(1))
    return visit.show("review_done", mode=mode, is_choosing=is_choosing, has_messages=has_messages)
