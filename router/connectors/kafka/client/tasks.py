"""Running several requests at once, and leaving no task behind."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, TypeVar

from router.connectors.kafka.client.errors import UnreachableError

Result = TypeVar("Result")

_HEAD_START_SECONDS = 0.5


async def together(steps: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run them at once. A failure is raised only when none is running any more."""
    listed = list(steps)
    if len(listed) == 1:  # a task would add two turns of the event loop to the latency
        return [await listed[0]]
    results = []
    for result in await asyncio.gather(*listed, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def first_answer(attempts: Iterable[Coroutine[Any, Any, Result]]) -> Result:
    """Start each attempt when the one before is slow or cannot reach its broker."""
    waiting, started = iter(attempts), list[asyncio.Task[Result]]()
    running: set[asyncio.Task[Result]] = set()
    try:
        while (attempt := next(waiting, None)) or running:
            if attempt:
                started.append(asyncio.create_task(attempt))
                running.add(started[-1])
            done, running = await asyncio.wait(
                running, timeout=_HEAD_START_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                if not isinstance(task.exception(), UnreachableError):
                    return task.result()
        return started[0].result()  # raises
    finally:
        await cancel(*started)


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    """Return when they have ended, however that was."""
    given = [task for task in tasks if task]
    for task in given:
        task.cancel()
    await asyncio.gather(*given, return_exceptions=True)
