"""The routes, and what wraps them all."""

import asyncio

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from multidict import MultiDict

from router.errors import RouterError
from router.storage.corrections.correction import BadCorrection
from router.web import guards
from router.web.access import Access
from router.web.api import Api
from router.web.pages import answers, messages, models, review, thresholds, topics
from router.web.problems import Problem
from router.web.rendering import STATIC, render
from router.web.signin import Door, read_form
from router.web.visit import View, Visit, own_path
from router.web.workspace import Workspace

log = structlog.get_logger()

PAGES: dict[str, View] = {
    "/": messages.listing,
    "/messages/{number}": messages.one,
    "/review": review.queue,
    "/review/list": review.as_list,
    "/review/check": review.spot_check,
    "/topics": topics.overview,
    "/topic": topics.one,
    "/models": models.overview,
    "/job": models.progress,
    "/thresholds": thresholds.overview,
}
FORMS: dict[str, View] = {
    "/answer": answers.answer,
    "/skip": answers.skip,
    "/undo": answers.undo,
    "/withdraw": answers.withdraw,
    "/name": answers.give_name,
    "/review/again": review.again,
    "/topics/change": topics.change,
    "/topics/discover": topics.find_groups,
    "/topics/adopt": topics.adopt_group,
    "/models/learn": models.learn,
    "/models/approve": models.approve,
    "/models/reject": models.reject,
    "/models/roll-back": models.roll_back,
    "/thresholds/measure": thresholds.measure,
    "/thresholds": thresholds.overview,
}


def build_app(workspace: Workspace, token: str) -> web.Application:
    access = Access(token)
    door = Door(access, workspace.serve)

    def signed_in(view: View) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            is_form = request.method == "POST"
            if "token" in request.query and not is_form:
                return door.by_link(request)
            url = own_path(request.raw_path)
            if (session := door.session(request)) is None:
                return door.ask("/" if is_form else url)
            given = await read_form(request, session) if is_form else request.query
            fields = MultiDict([*request.match_info.items(), *given.items()])
            response = await asyncio.to_thread(view, Visit(workspace, session, url, fields))
            door.remember(request, session, response)
            return response

        return handle

    app = web.Application(middlewares=[_guarded(workspace)])
    app.add_routes(web.get(path, signed_in(view)) for path, view in PAGES.items())
    app.add_routes(web.post(path, signed_in(view)) for path, view in FORMS.items())
    app.add_routes([web.post("/signin", door.by_form), web.post("/signout", door.leave)])
    app.add_routes([*Api(workspace, access, door).routes(), web.static("/static", STATIC)])
    app.on_response_prepare.append(_add_headers)
    return app


def _guarded(workspace: Workspace) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guards.check_host(request, workspace.serve)
            guards.check_origin(request, workspace.serve)
            return await handler(request)
        except Exception as error:
            problem = _as_problem(error)
        detail = workspace.conceal(str(problem))
        if request.path.startswith("/api/"):
            response = web.json_response({"error": detail}, status=problem.status)
        else:
            response = render("problem", problem.status, detail=detail, code=problem.status)
        response.headers.update(problem.headers)
        return response

    return guarded


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case web.HTTPMethodNotAllowed():
            return Problem(405, "That method does not work here.", Allow=error.headers["Allow"])
        case web.HTTPException():
            return Problem(error.status, "There is nothing at this address.")
        case HttpProcessingError() | web.RequestPayloadError() | ConnectionError():
            return Problem(400, "The request's body is damaged or cut short.")
        case BadCorrection():
            return Problem(422, f"Nothing was stored: {error}.")
        case RouterError():
            log.error("cannot answer a request", cause=str(error))
            return Problem(503, str(error))
    log.error("a request failed", exc_info=error)
    return Problem(500, "Something went wrong in the router. Its log says what.")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guards.HEADERS)
    is_static = request.path.startswith("/static/") and response.status < 400
    response.headers["Cache-Control"] = "max-age=86400" if is_static else "no-store"
