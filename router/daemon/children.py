"""Processes that the daemon starts, and starts again when they end.

The learner of `learn.automatic` is one, so that no training code is loaded here.
"""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import structlog

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.errors import RouterError
from router.retrying import Backoff

log = structlog.get_logger()

_PROGRAM = "router.cli.child"
_LONGEST_PAUSE_SECONDS, _KILL_SECONDS = 600.0, 3.0  # for the learner
_STEADY_SECONDS = 30.0  # a child that lived this long starts again without a long pause


@asynccontextmanager
async def run_child(
    role: str, *arguments: object, kill_seconds: float, pass_fds: Sequence[int] = ()
) -> AsyncIterator[asyncio.subprocess.Process]:
    """On the way out, a child that still runs is asked to stop, and then killed."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", _PROGRAM, role, *map(str, arguments)),
        stdin=asyncio.subprocess.PIPE,  # see `stop_with_parent`
        pass_fds=pass_fds,
        start_new_session=True,  # Ctrl-C reaches the parent alone, which then stops it
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), kill_seconds)
            except TimeoutError:
                process.kill()
                await process.wait()


async def restarting(run: Callable[[], Awaitable[int]], longest_pause: float) -> AsyncIterator[int]:
    """Runs a child again and again, and yields each exit status."""
    backoff = Backoff(longest=longest_pause)
    while True:
        began = time.monotonic()
        yield await run()
        if time.monotonic() - began > _STEADY_SECONDS:
            backoff.succeeded()
        await asyncio.sleep(backoff.failed())


def wants_learner(settings: Settings) -> bool:
    """A model that is fetched is taught where it is served."""
    is_dry_run = Connectors(settings).sink.is_dry_run
    return settings.learn.automatic and not (is_dry_run or settings.model_url)


def learn_once(config: Path, settings: Settings) -> None:
    """After `router run --once`, so that the next run has learned."""
    stored = settings.learn.corrections
    has_work = settings.learn.feedback_topic or settings.llm or (stored and stored.exists())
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
