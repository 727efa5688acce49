"""One request for a page, by someone who is signed in, and the ways to answer it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web
from multidict import MultiDict

from router.web.problems import Problem
from router.web.rendering import render
from router.web.sessions import Session
from router.web.workspace import Workspace

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")


def own_path(path: str | None, otherwise: str = "/") -> str:
    """A redirect must not lead to another site."""
    return path if path and _OWN_PATH.fullmatch(path) else otherwise


def redirect(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})


def whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise Problem(400, "The address or the form holds something that should be a number.")
    return int(text)


@dataclass
class Visit:
    workspace: Workspace
    session: Session
    url: str  # the path and the query, or for a form those of the page that sent it
    fields: MultiDict[str]  # of the path, and of the form or else the query

    def number(self, name: str) -> int | None:
        return whole_number(text) if (text := self.fields.get(name)) else None

    def show(self, template: str, status: int = 200, **values: object) -> web.Response:
        session, workspace = self.session, self.workspace
        notice, can_undo = session.notice, session.can_undo_notice
        session.notice, session.can_undo_notice = "", False
        return render(
            template,
            status,
            session=session,
            here=self.url,
            fields=self.fields,
            notice=notice,
            can_undo=can_undo,
            can_correct=bool(workspace.reviews.store),
            can_send=bool(workspace.reviews.store) and workspace.resender.is_offered,
            unsent=[it for it in workspace.kept.several([*session.unsent]) if it.delivery.failure],
            kept_file=workspace.kept.identity,
            job=workspace.jobs.latest,
            has_candidate=workspace.live.candidate() is not None,
            output_trouble=workspace.intake.trouble,
            reload_trouble=workspace.conceal(workspace.live.trouble),
            **values,
        )

    def go(self, path: str, notice: str = "", *, can_undo: bool = False) -> web.Response:
        self.session.notice, self.session.can_undo_notice = notice, can_undo
        return redirect(path)

    @property
    def back(self) -> str:
        return own_path(self.fields.get("back"))


View = Callable[[Visit], web.Response]  # it runs in a thread, and may block
