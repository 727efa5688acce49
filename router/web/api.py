"""The HTTP API. static/openapi.yaml describes it."""

import asyncio
from collections.abc import Callable
from typing import Annotated

import msgspec
import yaml
from aiohttp import web

from router.corrections.correction import BadCorrection
from router.model.store import entity_tag
from router.pipeline.read.split import split_one
from router.training.learn import by_id
from router.web.authentication import Authenticator, bearer_token, read_body
from router.web.problems import Problem
from router.web.rendering import STATIC
from router.web.reviews import Answer
from router.web.sessions import Sessions, as_name
from router.web.workspace import Workspace

MOST_INPUT_BYTES = 32 << 20
MOST_MESSAGES = 10_000
_DESCRIPTION = yaml.safe_load((STATIC / "openapi.yaml").read_bytes())
_MOST_JSON_BYTES = 1 << 20
_INPUTS_AT_ONCE = 4  # bounds the memory that bodies take

_Topic = Annotated[str, msgspec.Meta(max_length=200)]
_Topics = Annotated[tuple[_Topic, ...], msgspec.Meta(max_length=100)]


class NewCorrection(msgspec.Struct, forbid_unknown_fields=True):
    id: str | int
    topics: _Topics
    judged: _Topics | None = None
    by: str = ""
    resend: bool = False


class Api:
    def __init__(
        self, workspace: Workspace, sessions: Sessions, authenticator: Authenticator
    ) -> None:
        self._workspace, self._sessions, self._authenticator = workspace, sessions, authenticator
        self._turns = asyncio.Semaphore(_INPUTS_AT_ONCE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/classify", self._classify),
            web.post("/api/corrections", self._correct),
            web.delete("/api/corrections/{id:.+}", self._withdraw),
            web.get("/api/model", self._model),
            web.get("/api/openapi.json", _describe),
        ]

    async def _classify(self, request: web.Request) -> web.Response:
        def decide(raw: bytes) -> object:
            loaded = self._workspace.live.current()
            content = loaded.records.from_file(raw)
            if len(items := split_one(content, loaded.settings.read)) > MOST_MESSAGES:
                raise Problem(413, f"The input holds over {MOST_MESSAGES:,} messages.")
            return loaded.decider.decide(items).decisions

        self._admit(request)
        async with self._turns:
            raw = await read_body(request, MOST_INPUT_BYTES)
            return await _answer(decide, raw)

    async def _model(self, request: web.Request) -> web.Response:
        self._admit(request)
        content = (await asyncio.to_thread(self._workspace.live.current)).content
        headers = {"ETag": (tag := entity_tag(content))}
        if tag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        return web.Response(body=content, headers=headers, content_type="application/octet-stream")

    async def _correct(self, request: web.Request) -> web.Response:
        user = self._admit(request)
        body = await read_body(request, _MOST_JSON_BYTES)
        try:
            given = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=NewCorrection)
        except (msgspec.DecodeError, ValueError) as error:
            raise Problem(400, f'Send {{"id": ..., "topics": [...]}} as JSON: {error}') from None
        return await _answer(self._store, given, user or as_name(given.by))

    async def _withdraw(self, request: web.Request) -> web.Response:
        def withdraw() -> object:
            number, *_ = self._find(request.match_info["id"])
            return {"id": self._workspace.reviews.withdraw(number, user).after.id}

        user = self._admit(request)
        return await _answer(withdraw)

    def _store(self, given: NewCorrection, by: str) -> object:
        workspace = self._workspace
        topics, found = workspace.topics.checked(given.topics), self._find(str(given.id))
        judged = given.judged and workspace.topics.checked(given.judged)
        answers = [Answer(it, topics, judged=judged) for it in found]
        (_, kept), *_ = workspace.reviews.record(answers, by, "api")
        tried = workspace.resender.send(found) if given.resend else []
        if cause := next((it.delivery.failure for it in tried if it.delivery.failure), ""):
            detail = f"The correction is stored, but the message was not sent on: {cause}"
            raise Problem(502, detail)
        by = kept.review.by if kept.review else by
        return {"id": kept.id, "topics": kept.topics, "by": by, "resent": bool(tried)}

    def _find(self, message_id: str) -> list[int]:
        """The numbers of its latest version: one for each Kafka key that has this same text."""
        store = self._workspace.kept
        found = store.with_id(message_id) or store.with_id(by_id.bare(message_id))
        if not (texts := store.with_texts(found)):
            raise Problem(404, "No message with that id is kept. A new one takes a few seconds.")
        try:
            latest = by_id.the_one(message_id, [*texts.values()])
        except BadCorrection:
            raise Problem(409, "Different messages have that id. Correct it on the page.") from None
        return [kept.number for kept, text in texts.items() if text == latest]

    def _admit(self, request: web.Request) -> str:
        """Returns the name that a proxy gives. A cookie is never enough here."""
        if not (token := bearer_token(request)):
            raise Problem(401, "Send Authorization: Bearer TOKEN.", WWW_Authenticate="Bearer")
        self._sessions.check(token, request.remote)
        return self._authenticator.proxy_user(request)


async def _answer(work: Callable[..., object], *arguments: object) -> web.Response:
    body = await asyncio.to_thread(lambda: msgspec.json.encode(work(*arguments)))
    return web.Response(body=body, content_type="application/json")


async def _describe(_: web.Request) -> web.Response:
    return web.json_response(_DESCRIPTION)
