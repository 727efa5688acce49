"""`learn.automatic`: the learner as a child process, so that no training code is loaded here."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.daemon.children import restarting, run_child
from router.errors import RouterError

if TYPE_CHECKING:
    from router.model.contents import StoredModel

log = structlog.get_logger()

_LONGEST_PAUSE_SECONDS = 600.0
_KILL_SECONDS = 3.0


def check_learning(settings: Settings, model: "StoredModel") -> None:
    if settings.learn.automatic and not settings.model_url and model.sources is None:
        raise RouterError(
            f"learn.automatic: {settings.model} does not record what it was trained on;"
            " `router train` writes a model that does"
        )


def wants_learner(settings: Settings) -> bool:
    """A model that is fetched is taught where it is served."""
    is_dry_run = Connectors(settings).sink.is_dry_run
    return settings.learn.automatic and not (is_dry_run or settings.model_url)


def learn_once(config: Path, settings: Settings) -> None:
    """After `router run --once`, so that the next run has learned."""
    stored = settings.learn.corrections
    has_work = settings.learn.feedback_topic or (stored and stored.exists())
    if has_work and asyncio.run(_run_learner(config, "once")):
        raise RouterError("every message was routed, but the learner failed; its log says why")


@asynccontextmanager
async def learner_running(config: Path) -> AsyncIterator[None]:
    task = asyncio.create_task(_keep_running(config))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_running(config: Path) -> None:
    """Whatever becomes of the learner, routing goes on."""
    async for status in restarting(lambda: _run_learner(config), _LONGEST_PAUSE_SECONDS):
        log.error("the learner ended, and will start again", status=status)


async def _run_learner(config: Path, mode: str = "forever") -> int:
    try:
        async with run_child("learner", config, mode, kill_seconds=_KILL_SECONDS) as process:
            log.info("learner started", pid=process.pid)
            return await process.wait()
    except OSError as error:
        log.error("cannot start the learner", cause=error.strerror)
        return 1
