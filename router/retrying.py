"""When to try again: after a failure, when a server says, or every so often."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import structlog

from router.errors import RouterError, TransientError

log = structlog.get_logger()


def doubled(first: float, longest: float, failures: int) -> float:
    """The pause after so many failures in a row."""
    return min(first * 2.0 ** min(failures - 1, 64), longest)


class Backoff:
    def __init__(self, first: float = 0.1, longest: float = 5.0) -> None:
        self._first, self._longest = first, longest
        self._failures, self._since = 0, 0.0

    @property
    def failing_for(self) -> float:
        return time.monotonic() - self._since if self._failures else 0.0

    def failed(self) -> float:
        """The pause, spread so that daemons that failed together do not return together."""
        if not self._failures:
            self._since = time.monotonic()
        self._failures += 1
        return doubled(self._first, self._longest, self._failures) * random.uniform(0.5, 1)

    def succeeded(self) -> None:
        self._failures = 0


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that an HTTP reply asks for, or 0. A date is read by the server's own clock."""

    def moment(name: str) -> float | None:
        try:
            date = parsedate_to_datetime(headers.get(name, ""))
        except (ValueError, OverflowError):
            return None
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()

    written = headers.get("Retry-After", "").strip()
    if written.isascii() and written.replace(".", "", 1).isdigit():
        return float(written)
    return max(0.0, (moment("Retry-After") or 0) - (moment("Date") or time.time()))


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Periodic:
    """Work in the background, in rounds. A round that fails is logged, and the next one follows."""

    def __init__(self, work: Callable[[], Awaitable[object]], seconds: float, name: str) -> None:
        self._work, self._seconds, self._name = work, seconds, name
        self._backoff = Backoff(2 * seconds, max(seconds, 30.0))
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """The first round is over on return, so that a `--once` run has one."""
        if self._task is None:
            self._task = asyncio.create_task(self._repeat(await self._round()))

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _repeat(self, pause: float) -> None:
        while True:
            await asyncio.sleep(pause)
            pause = await self._round()

    async def _round(self) -> float:
        """Returns the pause before the next."""
        try:
            await self._work()
        except Exception as error:  # nothing awaits this task, so its end would go unnoticed
            # Another error's words might quote a message.
            kind = getattr(error, "strerror", None) or type(error).__name__
            cause = str(error) if isinstance(error, TransientError | RouterError) else kind
            log.warning(f"{self._name} must wait for the next round", cause=cause)
            return max(self._seconds, self._backoff.failed())
        self._backoff.succeeded()
        return self._seconds
