"""Polled feeds. Each has a task of its own, which waits for no other."""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, cast

import structlog

from router.connectors.base import Batch, Health
from router.connectors.feeds.addresses import state_key
from router.connectors.feeds.feed import Feed, Poll, Shared
from router.connectors.feeds.metrics import FeedMetrics
from router.connectors.feeds.network import Network
from router.connectors.feeds.opml import read_opml
from router.connectors.feeds.progress import Progress
from router.connectors.feeds.settings import Feeds, Settings
from router.connectors.feeds.stories import Appearance, Stories
from router.connectors.feeds.web import Web
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope
from router.storage.state import State

log = structlog.get_logger()

_BATCH_MESSAGES, _BATCH_BYTES = 1000, 8 << 20  # a poll is never split, so a batch may pass these
_PARSERS = 4


class _Delivery(NamedTuple):
    feed: Feed
    poll: Poll
    envelopes: list[Envelope]
    claims: dict[str, Appearance]
    recorded: asyncio.Event


def listed_addresses(options: Feeds) -> list[str]:
    """Raises RouterError if the OPML file is of no use."""
    addresses = list(options.addresses)
    if options.opml_file:
        subscriptions, unusable = read_opml(options.opml_file)
        addresses += [each.address for each in subscriptions]
        if unusable:
            log.warning("passed over OPML entries that are not http or https", lines=unusable)
    return addresses


class FeedSource:
    def __init__(
        self, settings: Settings, state: State, *, once: bool, network: Network | None = None
    ) -> None:
        assert settings.input.feeds is not None
        self._options = options = settings.input.feeds
        self._addresses = {state_key(address): address for address in listed_addresses(options)}
        self._state, self._once, group = state, once, settings.kafka.group_id
        self._shared = Shared(
            Web(options),
            network or Network(),
            ThreadPoolExecutor(_PARSERS),  # the default pool is left to the classifier and the sink
            Progress(state, group),
            FeedMetrics(group),
            settings.input.start,
        )
        self._stories = Stories(state, group) if options.collapse else None
        self._feeds: list[Feed] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._unacknowledged: deque[_Delivery] = deque()
        self._handed_out = 0  # of the unacknowledged deliveries
        self._unrecorded: list[_Delivery] = []
        self._changed = asyncio.Event()

    async def start(self) -> None:
        resume = self._shared.progress.resume
        states = await asyncio.to_thread(resume, self._addresses, time.time())
        self._feeds = [Feed(it, states[key], self._shared) for key, it in self._addresses.items()]
        self._tasks = {asyncio.create_task(self._follow(feed)) for feed in self._feeds}
        for task in self._tasks:
            task.add_done_callback(lambda _: self._changed.set())
        log.info("polling feeds", feeds=len(self._feeds))

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        await self._record()
        if self._handed_out == len(self._unacknowledged):
            self._changed.clear()
            if self._is_drained():
                return None
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), timeout)
        envelopes: list[Envelope] = []
        taken = size = 0
        for delivery in list(self._unacknowledged)[self._handed_out :]:
            taken += 1
            envelopes += delivery.envelopes
            size += sum(len(envelope.value) for envelope in delivery.envelopes)
            if len(envelopes) >= _BATCH_MESSAGES or size >= _BATCH_BYTES:
                break
        self._handed_out += taken
        return Batch(envelopes, taken or None)

    async def acknowledge(self, batch: Batch) -> None:
        count = cast(int, batch.receipt or 0)
        self._unrecorded += [self._unacknowledged.popleft() for _ in range(count)]
        self._handed_out -= count
        # Failing here would publish the batch again at every retry. The next fetch fails.
        with suppress(TransientError):
            await self._record()

    async def release(self, batch: Batch) -> None:
        self._handed_out = 0

    def health(self) -> Health:
        lag = {"feeds": sum(len(delivery.envelopes) for delivery in self._unacknowledged)}
        return Health("disconnected" if self._all_fail() else "connected", lag)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._shared.parsers.shutdown(wait=False, cancel_futures=True)

    async def _follow(self, feed: Feed) -> None:
        if wait := feed.asked_to_wait:
            log.info("a feed's server asked us to wait", feed=feed.name, seconds=round(wait))
            if self._once:
                return
            await asyncio.sleep(wait)
        while True:
            await self._deliver(feed, await feed.poll())
            if self._once:
                return
            await asyncio.sleep(feed.pause(self._options.interval_seconds))

    async def _deliver(self, feed: Feed, poll: Poll) -> None:
        """Returns when the sink has the items and the state file knows it."""
        items = list(poll.new)
        claims: dict[str, Appearance] = {}
        if self._stories:
            items, claims = self._stories.claim(feed.key, poll.new, poll.present)
        self._shared.metrics.items["taken"].inc(len(items))
        self._shared.metrics.items["collapsed"].inc(len(poll.new) - len(items))
        delivery = _Delivery(feed, poll, list(map(feed.envelope, items)), claims, asyncio.Event())
        self._unacknowledged.append(delivery)
        self._changed.set()
        await delivery.recorded.wait()
        feed.state = poll.state

    async def _record(self) -> None:
        def write(expired: list[str]) -> None:
            with self._state.transaction():
                if self._stories:
                    self._stories.forget(expired)
                for feed, poll, _, claims, _ in self._unrecorded:
                    self._shared.progress.record(feed.key, poll.state, poll.remembered)
                    if self._stories:
                        self._stories.record(claims)

        if self._unrecorded:
            await asyncio.to_thread(write, self._stories.expire() if self._stories else [])
            while self._unrecorded:
                self._unrecorded.pop().recorded.set()

    def _all_fail(self) -> bool:
        return bool(self._feeds) and all(feed.failures for feed in self._feeds)

    def _is_drained(self) -> bool:
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()  # a fault of our own must not silence a feed
        if not self._tasks and self._all_fail():
            first = self._feeds[0]
            raise RouterError(f"no feed could be read; {first.name}: {first.cause}")
        return not self._tasks
