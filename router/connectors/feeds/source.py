"""Polled feeds. Each has a task of its own, which waits for no other, nor for the output."""

import asyncio
import itertools
import random
import time
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

import msgspec
import structlog
from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from router.connectors.base import Batch, Health, RecordingSource, one_batch
from router.connectors.feeds.connector import Feeds, Settings, shown, state_key
from router.connectors.feeds.dedupe import Item, Stories, Traits, digest, find_new, items_in
from router.connectors.feeds.fetching import AskedToWait, Guard, Network, Page, Web
from router.connectors.feeds.opml import read_opml
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope
from router.retrying import doubled, wait_at_most
from router.storage.state import Records, State

log = structlog.get_logger()

_POLLS = Counter("router_feed_polls", "Polls by how they ended", ["group", "outcome"])
_ITEMS = Counter("router_feed_items", "New items by what became of them", ["group", "outcome"])
_FAILURES = Gauge("router_feed_failures", "Polls of a feed that failed in a row", ["group", "feed"])

FULL_EVERY = 24  # polls: some servers answer 304 although the feed has changed
_FIRST_RETRY_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 4 * 3600.0
_LONGEST_WAIT_SECONDS = 86400.0  # whatever Retry-After says
_PARSERS = 4
_SAVING_RETRY_SECONDS = 1.0


class PollState(msgspec.Struct, frozen=True):
    """What one poll of a feed leaves for the next."""

    listed_at: float
    was_read: bool = False
    has_failed: bool = False  # before it was first read
    conditions: dict[str, str] = {}
    conditional_polls: int = 0  # since the last full one
    not_before: float = 0.0  # from Retry-After
    public: bool = False


class Poll(NamedTuple):
    """What one poll found. It is saved together with the new items."""

    state: PollState
    new: Sequence[Item] = ()
    present: Sequence[Item] = ()
    remembered: list[Traits] | None = None  # None: as before


class Feed:
    def __init__(self, address: str, state: PollState) -> None:
        self.address, self.key, self.name = address, state_key(address), shown(address)
        self.state = state
        self.failures = 0
        self.cause = ""  # of the last failure
        self.is_throttled = False  # by a 429 since the last success

    @property
    def asked_to_wait(self) -> float:
        """The seconds that are left of the server's Retry-After."""
        return min(max(0.0, self.state.not_before - time.time()), _LONGEST_WAIT_SECONDS)

    def pause(self, interval: float) -> float:
        pause = pause_after(self.failures, interval, throttled=self.is_throttled)
        return max(pause, self.asked_to_wait)

    def envelope(self, item: Item) -> Envelope:
        source = f"{self.name}#{digest(repr(item.traits)).hex()}"
        time_ms = int(1000 * (item.time or time.time()))
        return Envelope(item.raw, source, time_ms, partition=zlib.crc32(self.key.encode()))


class Poller:
    """Fetches a feed, and finds its new items."""

    def __init__(self, settings: Settings, web: Web, network: Network, state: State) -> None:
        self._web, self._network, self._start = web, network, settings.input.start
        self._group = group = settings.kafka.group_id
        self._polls = Records(state, f"feeds {group}", PollState)
        self._items = Records(state, f"feed items {group}", list[Traits])
        # The default pool is left to the classifier and the sink.
        self.parsers = ThreadPoolExecutor(_PARSERS)

    def resume(self, addresses: Mapping[str, str]) -> list[Feed]:
        """A feed that leaves the list keeps its items, but may come back at a private address."""
        polls = self._polls.all()
        changed = {key: PollState(time.time()) for key in addresses if key not in polls}
        dropped = {key: poll for key, poll in polls.items() if key not in addresses}
        changed |= {key: replace(it, public=False) for key, it in dropped.items() if it.public}
        self._polls.put(changed)
        polls |= changed
        return [Feed(address, polls[key]) for key, address in addresses.items()]

    async def poll(self, feed: Feed) -> Poll:
        """Never raises: a failure is logged, and gives a poll with no items."""
        guard = Guard(self._network, public=feed.state.public)
        try:
            poll = await self._read(feed, guard)
        except Exception as error:  # whatever one feed does, the others go on
            poll = self._failed(feed, error)
        else:
            if feed.failures:
                log.info("a feed is back", feed=feed.name)
            feed.failures, feed.is_throttled = 0, False
        _FAILURES.labels(self._group, feed.name).set(feed.failures)
        # A private feed that redirects to a public one is still private itself.
        return poll._replace(state=replace(poll.state, public=guard.began_public))

    def save(self, feed: Feed, poll: Poll) -> None:
        self._polls.put({feed.key: poll.state})
        if poll.remembered is not None:
            self._items.put({feed.key: poll.remembered})

    async def _read(self, feed: Feed, guard: Guard) -> Poll:
        state = feed.state
        count = (state.conditional_polls + 1) % FULL_EVERY if state.conditions else 0
        page = await self._web.get(feed.address, guard, state.conditions if count else {})
        state = replace(state, conditional_polls=count)
        if page is None:
            _POLLS.labels(self._group, "unchanged").inc()
            return Poll(state)
        poll = await asyncio.wrap_future(self.parsers.submit(self._find_new_items, feed, page))
        _POLLS.labels(self._group, "fetched").inc()
        return poll._replace(state=replace(state, was_read=True, conditions=page.conditions))

    def _find_new_items(self, feed: Feed, page: Page) -> Poll:
        items, before = items_in(page, feed.name), self._items.get(feed.key) or []
        indexes, remembered = find_new([item.traits for item in items], before)
        new = [items[it] for it in indexes if not self._is_before_start(items[it], feed.state)]
        _ITEMS.labels(self._group, "before_start").inc(len(indexes) - len(new))
        changed = None if remembered == before else remembered
        return Poll(feed.state, new, items if new else (), changed)

    def _is_before_start(self, item: Item, state: PollState) -> bool:
        if state.was_read or self._start == "earliest":
            return False
        if isinstance(self._start, datetime):
            return item.time is not None and item.time < self._start.timestamp()
        # What appeared while the feed could not be read is later than `latest`.
        return not (state.has_failed and item.time and item.time > state.listed_at)

    def _failed(self, feed: Feed, error: Exception) -> Poll:
        feed.failures += 1
        # Any other exception's message could quote the feed's text.
        is_ours = isinstance(error, RouterError | TransientError)
        feed.cause = str(error) if is_ours else f"reading failed with {type(error).__name__}"
        log.warning("cannot read a feed", feed=feed.name, cause=feed.cause, failures=feed.failures)
        _POLLS.labels(self._group, "failed").inc()
        state = replace(feed.state, has_failed=True)
        if isinstance(error, AskedToWait):
            feed.is_throttled |= error.is_throttled
            wait = min(error.seconds, _LONGEST_WAIT_SECONDS)
            state = replace(state, not_before=time.time() + wait)
        return Poll(state)


def pause_after(failures: int, interval: float, *, throttled: bool = False) -> float:
    """Up to a tenth is added at random, so that feeds that began together drift apart.

    A failure is retried early, unless the server has said that we ask too often.
    """
    if failures:
        first = 2 * interval if throttled else min(2 * interval, _FIRST_RETRY_SECONDS)
        interval = doubled(first, max(interval, _LONGEST_RETRY_SECONDS), failures)
    return interval * random.uniform(1, 1.1)


class Backlog:
    """The items that the output does not have yet. They wait in the state file, oldest first."""

    def __init__(self, state: State, group: str) -> None:
        self._records = Records(state, f"feed backlog {group}", Envelope)  # by its fields' names
        self._sizes = self._records.sizes()
        self._numbers = itertools.count(1 + int(max(self._sizes, default=0)))
        self.bytes = sum(self._sizes.values())

    def __len__(self) -> int:
        return len(self._sizes)

    def write(self, envelopes: Sequence[Envelope]) -> dict[str, int]:
        """It blocks. Once the transaction is committed, give the result to `admit`."""
        numbered = {f"{next(self._numbers):020}": it for it in envelopes}
        self._records.put(numbered)
        return {key: len(it.value) for key, it in numbered.items()}

    def admit(self, sizes: dict[str, int]) -> None:
        self._sizes |= sizes
        self.bytes += sum(sizes.values())

    def next_keys(self, after: int, most: int) -> list[str]:
        keys = itertools.islice(self._sizes, after, after + most)
        return one_batch(keys, lambda key: self._sizes[key])

    async def read(self, keys: list[str]) -> list[Envelope]:
        return await asyncio.to_thread(lambda: list(filter(None, map(self._records.get, keys))))

    async def remove(self, keys: list[str]) -> None:
        await asyncio.to_thread(self._records.delete, keys)
        self.bytes -= sum(map(self._sizes.pop, keys))


def listed_addresses(options: Feeds) -> list[str]:
    """Raises RouterError if the OPML file is of no use."""
    addresses = list(options.addresses)
    if options.opml_file:
        subscriptions, unusable = read_opml(options.opml_file)
        addresses += [each.address for each in subscriptions]
        if unusable:
            log.warning("passed over OPML entries that are not http or https", lines=unusable)
    return addresses


class FeedSource(RecordingSource):
    def __init__(
        self, settings: Settings, state: State, *, once: bool, network: Network | None = None
    ) -> None:
        super().__init__()
        assert settings.input.feeds is not None
        self._options = options = settings.input.feeds
        self._addresses = {state_key(address): address for address in listed_addresses(options)}
        self._state, self._once = state, once
        self._group = group = settings.kafka.group_id
        self._poller = Poller(settings, Web(options), network or Network(), state)
        self._stories = Stories(state, group) if options.collapse else None
        self._feeds: list[Feed] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._backlog = Backlog(state, group)
        self._saving = asyncio.Lock()
        self._saving_failure: TransientError | None = None
        self._changed, self._shrunk = asyncio.Event(), asyncio.Event()
        for outcome in "fetched", "unchanged", "failed":  # so that an alert sees the first
            _POLLS.labels(group, outcome)
        for outcome in "taken", "collapsed", "before_start":
            _ITEMS.labels(group, outcome)

    async def start(self) -> None:
        if not self._feeds:
            await self.collect()

    async def collect(self) -> None:
        self._feeds = await asyncio.to_thread(self._poller.resume, self._addresses)
        self._tasks = {asyncio.create_task(self._follow(feed)) for feed in self._feeds}
        for task in self._tasks:
            task.add_done_callback(lambda _: self._changed.set())
        log.info("polling feeds", feeds=len(self._feeds))

    async def _next_batch(self, deadline: float) -> Batch | None:
        if self._unsettled_messages == len(self._backlog):
            self._changed.clear()
            if self._saving_failure:
                raise TransientError(str(self._saving_failure))
            if self._is_drained():
                return None
            await wait_at_most(deadline - time.monotonic(), self._changed)
        keys = self._backlog.next_keys(self._unsettled_messages, self.batch_limit)
        return Batch(await self._backlog.read(keys), keys) if keys else Batch([])

    async def _record(self, receipts: list[list[str]]) -> None:
        await self._backlog.remove([key for keys in receipts for key in keys])
        self._shrunk.set()

    def health(self) -> Health:
        lag = {"feeds": len(self._backlog)}
        return Health("disconnected" if self._all_fail() else "connected", lag)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._poller.parsers.shutdown(wait=False, cancel_futures=True)

    async def _follow(self, feed: Feed) -> None:
        _FAILURES.labels(self._group, feed.name)
        if wait := feed.asked_to_wait:
            log.info("a feed's server asked us to wait", feed=feed.name, seconds=round(wait))
            if self._once:
                return
            await asyncio.sleep(wait)
        while True:
            await self._wait_for_room(feed)
            poll = await self._poller.poll(feed)
            async with self._saving:
                await self._save(feed, poll)
            if self._once:
                return
            await asyncio.sleep(feed.pause(self._options.interval_seconds))

    async def _wait_for_room(self, feed: Feed) -> None:
        """Nothing that is stored is dropped to make room."""
        if self._backlog.bytes >= self._options.max_waiting_bytes:
            log.warning("a feed is not polled while max_waiting_bytes are waiting", feed=feed.name)
        while self._backlog.bytes >= self._options.max_waiting_bytes:
            self._shrunk.clear()
            await self._shrunk.wait()

    async def _save(self, feed: Feed, poll: Poll) -> None:
        """Returns when the state file has both the items and the note that they were seen."""
        stories = self._stories
        items = stories.claim(feed.key, poll.new, poll.present) if stories else poll.new
        _ITEMS.labels(self._group, "taken").inc(len(items))
        _ITEMS.labels(self._group, "collapsed").inc(len(poll.new) - len(items))

        def write() -> dict[str, int]:
            with self._state.transaction():
                self._poller.save(feed, poll)
                if stories:
                    stories.save()
                return self._backlog.write(list(map(feed.envelope, items)))

        while True:
            try:
                self._backlog.admit(await asyncio.to_thread(write))
                break
            except TransientError as error:  # such as a full disk
                self._saving_failure = error
                await asyncio.sleep(_SAVING_RETRY_SECONDS)
        feed.state, self._saving_failure = poll.state, None
        self._changed.set()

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
