"""A limit on requests at one time, which those that hang cannot use up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

OVERDUE_SECONDS = 2.0
_OVERDUE_SHARE = 4


class RequestLimiter:
    """`limit` requests run at once. One that is overdue gives its turn to the next, until four
    times as many are open.
    """

    def __init__(self, limit: int, overdue: float = OVERDUE_SECONDS) -> None:
        self._prompt = asyncio.Semaphore(limit)
        self._open = asyncio.Semaphore(_OVERDUE_SHARE * limit)
        self._overdue = overdue

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        def step_aside() -> None:
            timer.cancel()
            self._prompt.release()

        async with self._open:
            await self._prompt.acquire()
            timer = asyncio.get_running_loop().call_later(self._overdue, step_aside)
            try:
                yield
            finally:
                if not timer.cancelled():
                    step_aside()
