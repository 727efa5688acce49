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
from router.connectors.feeds.dedupe import sight
from router.connectors.feeds.items import Item, Traits, digest, items_in
from router.connectors.feeds.metrics import FeedMetrics
from router.connectors.feeds.network import Guard, Network
from router.connectors.feeds.progress import PollState, Progress
from router.connectors.feeds.web import AskedToWait, Page, Web
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope

log = structlog.get_logger()

FULL_EVERY = 24  # polls: some servers answer 304 although the feed has changed
_FIRST_RETRY_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 4 * 3600.0
_LONGEST_WAIT_SECONDS = 86400.0  # whatever Retry-After says


class Surroundings(NamedTuple):
    """What all feeds share."""

    web: Web
    network: Network
    parsers: Executor
    progress: Progress
    metrics: FeedMetrics
    start: Literal["earliest", "latest"] | datetime


class Poll(NamedTuple):
    """Nothing of it counts until the sink has the new items."""

    standing: PollState
    new: tuple[Item, ...] = ()
    present: tuple[Item, ...] = ()
    remembered: list[Traits] | None = None  # None: as before


class Feed:
    def __init__(self, address: str, standing: PollState, surroundings: Surroundings) -> None:
        self._address, self._around = address, surroundings
        self.key, self.name = state_key(address), shown(address)
        self.standing = standing
        self.failures = 0
        self.cause = ""  # of the last failure
        self._failures_gauge = surroundings.metrics.failures(self.name)

    @property
    def asked_to_wait(self) -> float:
        """The seconds that are left of the server's Retry-After."""
        return min(max(0.0, self.standing.not_before - time.time()), _LONGEST_WAIT_SECONDS)

    def pause(self, interval: float) -> float:
        return max(pause_after(self.failures, interval), self.asked_to_wait)

    async def poll(self) -> Poll:
        """Never raises: a failure is logged, and gives a poll with no items."""
        guard = Guard(self._around.network, public=self.standing.public)
        try:
            poll = await self._read(guard)
        except Exception as error:  # whatever one feed does, the others go on
            poll = self._failed(error)
        else:
            if self.failures:
                log.info("a feed is back", feed=self.name)
            self.failures = 0
        self._failures_gauge.set(self.failures)
        # A listed private feed that sent us to a public one is still private itself.
        return poll._replace(standing=replace(poll.standing, public=guard.began_public))

    def envelope(self, item: Item) -> Envelope:
        source = f"{self.name}#{digest(repr(item.traits)).hex()}"
        time_ms = int(1000 * (item.time or time.time()))
        return Envelope(item.raw, source, time_ms, partition=zlib.crc32(self.key.encode()))

    async def _read(self, guard: Guard) -> Poll:
        around, standing = self._around, self.standing
        count = (standing.conditional_polls + 1) % FULL_EVERY if standing.conditions else 0
        page = await around.web.get(self._address, guard, standing.conditions if count else {})
        standing = replace(standing, conditional_polls=count)
        if page is None:
            around.metrics.polls["unchanged"].inc()
            return Poll(standing)
        poll = await asyncio.get_running_loop().run_in_executor(around.parsers, self._sift, page)
        around.metrics.polls["fetched"].inc()
        return poll._replace(standing=replace(standing, was_read=True, conditions=page.conditions))

    def _sift(self, page: Page) -> Poll:
        items = items_in(page, self.name)
        before = self._around.progress.remembered(self.key)
        places, remembered = sight([item.traits for item in items], before)
        new = tuple(items[place] for place in places if not self._is_before_start(items[place]))
        self._around.metrics.items["before_start"].inc(len(places) - len(new))
        changed = None if remembered == before else remembered
        return Poll(self.standing, new, tuple(items) if new else (), changed)

    def _is_before_start(self, item: Item) -> bool:
        start, standing = self._around.start, self.standing
        if standing.was_read or start == "earliest":
            return False
        if isinstance(start, datetime):
            return item.time is not None and item.time < start.timestamp()
        # What appeared while the feed could not be read is later than `latest`.
        return not (standing.has_failed and item.time and item.time > standing.listed_at)

    def _failed(self, error: Exception) -> Poll:
        self.failures += 1
        # Another exception's own words could quote the feed.
        is_ours = isinstance(error, RouterError | TransientError)
        self.cause = str(error) if is_ours else f"reading failed with {type(error).__name__}"
        log.warning("cannot read a feed", feed=self.name, cause=self.cause, failures=self.failures)
        self._around.metrics.polls["failed"].inc()
        standing = replace(self.standing, has_failed=True)
        if isinstance(error, AskedToWait):
            wait = min(error.seconds, _LONGEST_WAIT_SECONDS)
            standing = replace(standing, not_before=time.time() + wait)
        return Poll(standing)


def pause_after(failures: int, interval: float) -> float:
    """Spread by a tenth, so that feeds that began together drift apart."""
    if failures:
        doubled = min(2 * interval, _FIRST_RETRY_SECONDS) * 2.0 ** min(failures - 1, 30)
        interval = min(doubled, max(interval, _LONGEST_RETRY_SECONDS))
    return interval * random.uniform(1, 1.1)
