"""One feed: what a poll of it finds, and when the next is due."""

import asyncio
import random
import time
import zlib
from concurrent.futures import Executor
from datetime import datetime
from typing import Literal, NamedTuple

import structlog
from msgspec.structs import replace

from router.connectors.feeds.addresses import shown, state_key
from router.connectors.feeds.dedupe import find_new
from router.connectors.feeds.items import Item, Traits, digest, items_in
from router.connectors.feeds.metrics import FeedMetrics
from router.connectors.feeds.network import Guard, Network
from router.connectors.feeds.progress import PollState, Progress
from router.connectors.feeds.web import AskedToWait, Page, TooManyRequests, Web
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope

log = structlog.get_logger()

FULL_EVERY = 24  # polls: some servers answer 304 although the feed has changed
_FIRST_RETRY_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 4 * 3600.0
_LONGEST_WAIT_SECONDS = 86400.0  # whatever Retry-After says


class Shared(NamedTuple):
    """What all feeds share."""

    web: Web
    network: Network
    parsers: Executor
    progress: Progress
    metrics: FeedMetrics
    start: Literal["earliest", "latest"] | datetime


class Poll(NamedTuple):
    """What one poll found. It is saved only once the sink has the new items."""

    state: PollState
    new: tuple[Item, ...] = ()
    present: tuple[Item, ...] = ()
    remembered: list[Traits] | None = None  # None: as before


class Feed:
    def __init__(self, address: str, state: PollState, shared: Shared) -> None:
        self._address, self._shared = address, shared
        self.key, self.name = state_key(address), shown(address)
        self.state = state
        self.failures = 0
        self.cause = ""  # of the last failure
        self._is_throttled = False  # by a 429 since the last success
        self._failures_gauge = shared.metrics.failures(self.name)

    @property
    def asked_to_wait(self) -> float:
        """The seconds that are left of the server's Retry-After."""
        return min(max(0.0, self.state.not_before - time.time()), _LONGEST_WAIT_SECONDS)

    def pause(self, interval: float) -> float:
        pause = pause_after(self.failures, interval, throttled=self._is_throttled)
        return max(pause, self.asked_to_wait)

    async def poll(self) -> Poll:
        """Never raises: a failure is logged, and gives a poll with no items."""
        guard = Guard(self._shared.network, public=self.state.public)
        try:
            poll = await self._read(guard)
        except Exception as error:  # whatever one feed does, the others go on
            poll = self._failed(error)
        else:
            if self.failures:
                log.info("a feed is back", feed=self.name)
            self.failures, self._is_throttled = 0, False
        self._failures_gauge.set(self.failures)
        # A listed private feed that sent us to a public one is still private itself.
        return poll._replace(state=replace(poll.state, public=guard.began_public))

    def envelope(self, item: Item) -> Envelope:
        source = f"{self.name}#{digest(repr(item.traits)).hex()}"
        time_ms = int(1000 * (item.time or time.time()))
        return Envelope(item.raw, source, time_ms, partition=zlib.crc32(self.key.encode()))

    async def _read(self, guard: Guard) -> Poll:
        shared, state = self._shared, self.state
        count = (state.conditional_polls + 1) % FULL_EVERY if state.conditions else 0
        page = await shared.web.get(self._address, guard, state.conditions if count else {})
        state = replace(state, conditional_polls=count)
        if page is None:
            shared.metrics.polls["unchanged"].inc()
            return Poll(state)
        poll = await asyncio.get_running_loop().run_in_executor(
            shared.parsers, self._find_new_items, page
        )
        shared.metrics.polls["fetched"].inc()
        return poll._replace(state=replace(state, was_read=True, conditions=page.conditions))

    def _find_new_items(self, page: Page) -> Poll:
        items = items_in(page, self.name)
        before = self._shared.progress.remembered(self.key)
        indexes, remembered = find_new([item.traits for item in items], before)
        new = tuple(items[index] for index in indexes if not self._is_before_start(items[index]))
        self._shared.metrics.items["before_start"].inc(len(indexes) - len(new))
        changed = None if remembered == before else remembered
        return Poll(self.state, new, tuple(items) if new else (), changed)

    def _is_before_start(self, item: Item) -> bool:
        start, state = self._shared.start, self.state
        if state.was_read or start == "earliest":
            return False
        if isinstance(start, datetime):
            return item.time is not None and item.time < start.timestamp()
        # What appeared while the feed could not be read is later than `latest`.
        return not (state.has_failed and item.time and item.time > state.listed_at)

    def _failed(self, error: Exception) -> Poll:
        self.failures += 1
        self._is_throttled |= isinstance(error, TooManyRequests)
        # Any other exception's message could quote the feed's text.
        is_ours = isinstance(error, RouterError | TransientError)
        self.cause = str(error) if is_ours else f"reading failed with {type(error).__name__}"
        log.warning("cannot read a feed", feed=self.name, cause=self.cause, failures=self.failures)
        self._shared.metrics.polls["failed"].inc()
        state = replace(self.state, has_failed=True)
        if isinstance(error, AskedToWait):
            wait = min(error.seconds, _LONGEST_WAIT_SECONDS)
            state = replace(state, not_before=time.time() + wait)
        return Poll(state)


def pause_after(failures: int, interval: float, *, throttled: bool = False) -> float:
    """Up to a tenth is added at random, so that feeds that began together drift apart.

    A failure is retried early, unless the server has said that we ask too often.
    """
    if failures:
        first = 2 * interval if throttled else min(2 * interval, _FIRST_RETRY_SECONDS)
        doubled = first * 2.0 ** min(failures - 1, 30)
        interval = min(doubled, max(interval, _LONGEST_RETRY_SECONDS))
    return interval * random.uniform(1, 1.1)
