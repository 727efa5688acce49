"""The routes, and the server that listens, follows the output and runs the learner."""

import asyncio
import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from multidict import MultiDict
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from yarl import URL

from router.connectors.configuration import ConfigFile
from router.corrections.correction import BadCorrection
from router.daemon.children import learner_running, wants_learner
from router.daemon.metrics import Metrics
from router.errors import RouterError
from router.training.learn.versions import Versions
from router.web.api import Api
from router.web.authentication import HEADERS, Authenticator, check_host, check_origin
from router.web.pages import messages, models, review, thresholds, topics
from router.web.problems import Problem
from router.web.rendering import STATIC, render
from router.web.sessions import Session, Sessions
from router.web.visit import View, Visit, own_path
from router.web.workspace import Workspace

log = structlog.get_logger()

_MIRROR_SECONDS = 1.0
_MIRROR_REST = 10  # it rests this many times as long as mirroring took
_SHORTEST_SAFE_TOKEN = 16
_STOP_SECONDS = 3.0
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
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
    "/signin": lambda visit: visit.go(visit.back),
    "/answer": review.answer,
    "/send": review.send,
    "/skip": review.skip,
    "/undo": review.undo,
    "/withdraw": review.withdraw,
    "/name": review.give_name,
    "/review/again": review.again,
    "/topics/change": topics.change,
    "/topics/discover": topics.find_groups,
    "/topics/adopt": topics.adopt_group,
    "/models/learn": models.learn,
    "/models/withdraw-llm": models.withdraw_llm,
    "/models/approve": partial(models.switch, "Approved", Versions.approve),
    "/models/reject": models.reject,
    "/models/use": partial(models.switch, "It is in use", Versions.use),
    "/models/roll-back": partial(models.switch, "Rolled back", Versions.roll_back),
    "/thresholds/measure": thresholds.measure,
    "/thresholds": thresholds.overview,
}


def build_app(workspace: Workspace, token: str) -> web.Application:
    sessions = Sessions(token)
    authenticator = Authenticator(sessions, workspace.serve)

    def signed_in(view: View) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            async def page(session: Session, given: MultiDict[str]) -> web.Response:
                fields = MultiDict([*request.match_info.items(), *given.items()])
                sent_from = given.get("back") if request.method == "POST" else None
                url = own_path(sent_from or request.raw_path)
                return await asyncio.to_thread(view, Visit(workspace, session, url, fields))

            return await authenticator.answer(request, page)

        return handle

    app = web.Application(middlewares=[_guarded(workspace)])
    app.add_routes(web.get(path, signed_in(view)) for path, view in PAGES.items())
    app.add_routes(web.post(path, signed_in(view)) for path, view in FORMS.items())
    app.add_routes(Api(workspace, sessions, authenticator).routes())
    app.add_routes([web.post("/signout", authenticator.leave), web.static("/static", STATIC)])
    app.on_response_prepare.append(_add_headers)
    return app


def _guarded(workspace: Workspace) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            check_host(request, workspace.serve)
            check_origin(request, workspace.serve)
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
    response.headers.update(HEADERS)
    is_static = request.path.startswith("/static/") and response.status < 400
    response.headers["Cache-Control"] = "max-age=86400" if is_static else "no-store"


def serve(file: ConfigFile, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT. `announce` is given the link, with the token if it was made here."""
    workspace = Workspace(file.path, file.settings, file.variables.conceal)
    # Its complaints about malformed requests quote them, and they may hold a token or a message.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    asyncio.run(_serve(workspace, file.path, announce))


async def _serve(workspace: Workspace, config: Path, announce: Callable[[str], None]) -> None:
    keys = workspace.serve
    token = keys.token.get_secret_value() if keys.token else secrets.token_urlsafe(24)
    if len(token) < _SHORTEST_SAFE_TOKEN:
        log.warning(f"serve.token is easy to guess; use {_SHORTEST_SAFE_TOKEN} characters or more")
    stopping = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    app = build_app(workspace, token)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_STOP_SECONDS)
    await runner.setup()
    try:
        link = await _listen(runner, keys.host, keys.port)
        announce(str(link if keys.token else link.with_query(token=token)))
        # These are daemon threads, since neither holds anything that a sudden end could lose.
        for work in lambda: asyncio.run(workspace.intake.follow()), lambda: _mirror(workspace):
            threading.Thread(target=work, daemon=True).start()
        settings = workspace.live.current().settings
        if port := keys.metrics_port:
            _serve_metrics(workspace, settings.metrics.host, port)
        async with AsyncExitStack() as stack:
            if wants_learner(settings):
                await stack.enter_async_context(learner_running(config))
            elif (topic := settings.learn.feedback_topic) and (store := workspace.reviews.store):
                from router.training.learn.feedback import Feedback

                following = Feedback(settings, topic, store, once=False).follow()
                stack.callback(asyncio.create_task(following).cancel)
            await stopping.wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> URL:
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise RouterError(
            f"cannot listen on {host}:{port}: {cause}; see serve.host and serve.port"
        ) from None
    shown = _EVERY_ADDRESS.get(host, host)
    return URL.build(scheme="http", host=shown, port=runner.addresses[0][1], path="/")


def _mirror(workspace: Workspace) -> None:
    trouble = ""
    while True:
        began = time.monotonic()
        try:
            workspace.reviews.mirror()
            trouble = ""
        except RouterError as error:
            if str(error) != trouble:
                log.warning("cannot read the corrections; trying again", cause=str(error))
            trouble = str(error)
        time.sleep(max(_MIRROR_SECONDS, _MIRROR_REST * (time.monotonic() - began)))


class _TeachingMetrics(Collector):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def collect(self) -> Iterable[Metric]:
        loaded, reviews = self._workspace.live.current(), self._workspace.reviews
        if reviews.store:
            metrics = Metrics(loaded.settings.kafka.group_id)
            yield from metrics.teaching(reviews.store, loaded.decider.topics, loaded.settings)


def _serve_metrics(workspace: Workspace, host: str, port: int) -> None:
    registry = CollectorRegistry()
    registry.register(_TeachingMetrics(workspace))
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise RouterError(f"serve.metrics_port: {error.strerror}") from None
