"""`learn.automatic`: the learner as a child process, so that no training code is loaded here."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from router.config.settings import Settings
from router.connectors.backoff import Backoff
from router.connectors.registry import Connectors
from router.errors import RouterError

if TYPE_CHECKING:
    from router.model.contents import StoredModel

log = structlog.get_logger()

_PROGRAM = "router.cli.learner_child"
_STEADY_SECONDS = 60.0  # a learner that lived this long starts again without a pause
_LONGEST_PAUSE_SECONDS = 600.0
_KILL_SECONDS = 3.0


def check_learning(settings: Settings, model: "StoredModel") -> None:
    if settings.learn.automatic and model.sources is None:
        raise RouterError(
            f"learn.automatic: {settings.model} does not record what it was trained on;"
            " `router train` writes a model that does"
        )


def wants_learner(settings: Settings) -> bool:
    return settings.learn.automatic and not Connectors(settings).sink.is_dry_run


def learn_once(config: Path, settings: Settings) -> None:
    """After `router run --once`, so that the next run has learned."""
    stored = settings.learn.corrections
    has_work = settings.learn.feedback_topic or (stored and stored.exists())
    if has_work and asyncio.run(_one_life(config, "once")):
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
    backoff = Backoff(longest=_LONGEST_PAUSE_SECONDS)
    while True:
        began = time.monotonic()
        try:
            log.error("the learner ended, and will start again", status=await _one_life(config))
        except OSError as error:
            log.error("cannot start the learner", cause=error.strerror)
        if time.monotonic() - began > _STEADY_SECONDS:
            backoff.succeeded()
        await asyncio.sleep(backoff.failed())


async def _one_life(config: Path, mode: str = "forever") -> int:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", _PROGRAM, str(config), mode),
        stdin=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C reaches the daemon alone, which then stops it
    )
    log.info("learner started", pid=process.pid)
    try:
        return await process.wait()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), _KILL_SECONDS)
            except TimeoutError:
                process.kill()
                await process.wait()
