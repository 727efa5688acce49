"""Blocking work that the sink repeats in the background."""

import asyncio
from collections.abc import Callable

import structlog

from router.errors import RouterError, TransientError

log = structlog.get_logger()


class Rounds:
    def __init__(self, work: Callable[[], None], seconds: float, name: str) -> None:
        self._work, self._seconds, self._name = work, seconds, name
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """The first round is over on return, so that a `--once` run has one."""
        if self._task is None:
            await self._try_round()
            self._task = asyncio.create_task(self._repeat())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _repeat(self) -> None:
        while True:
            await asyncio.sleep(self._seconds)
            await self._try_round()

    async def _try_round(self) -> None:
        try:
            await asyncio.to_thread(self._work)
        except Exception as error:  # nothing awaits this task, so its end would go unnoticed
            is_explained = isinstance(error, TransientError | RouterError)
            cause = str(error) if is_explained else type(error).__name__
            log.warning(f"{self._name} must wait for the next round", cause=cause)
