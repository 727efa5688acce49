"""Processes that the daemon starts, and starts again when they end."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from router.retrying import Backoff

_PROGRAM = "router.cli.child"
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
