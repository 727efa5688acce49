"""Polled feeds. Each has a task of its own, which waits for no other, nor for the output."""

import asyncio
import itertools
import random
import time
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
import structlog
from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from router.connectors.base import Batch, Health, RecordingSource
from router.connectors.feeds.dedupe import Appearance, Stories, find_new
from router.connectors.feeds.fetching import AskedToWait, Guard, Network, Page, TooManyRequests, Web
from router.connectors.feeds.items import Item, Traits, digest, items_in
from router.connectors.feeds.opml import read_opml
from router.connectors.feeds.settings import Feeds, Settings, shown, state_key
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope
from router.retrying import doubled
from router.storage.state import Records, State

log = structlog.get_logger()

_POLLS = Counter("router_feed_polls", "Polls by how they ended", ["group", "outcome"])
_ITEMS = Counter("router_feed_items", "New items by what became of them", ["group", "outcome"])
_FAILURES = Gauge("router_feed_failures", "Polls of a feed that failed in a row", ["group", "feed"])


FULL_EVERY = 24  # polls: some servers answer 304 although the feed has changed
_FIRST_RETRY_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 4 * 3600.0
_LONGEST_WAIT_SECONDS = 86400.0  # whatever Retry-After says

_BATCH_BYTES = 8 << 20
_PARSERS = 4
_SAVING_RETRY_SECONDS = 1.0


class FeedMetrics:
    def __init__(self, group: str) -> None:
        self._group = group
        self.polls = {it: _POLLS.labels(group, it) for it in ("fetched", "unchanged", "failed")}
        self.items = {it: _ITEMS.labels(group, it) for it in ("taken", "collapsed", "before_start")}

    def failures(self, feed: str) -> Gauge:
        return _FAILURES.labels(self._group, feed)


class PollState(msgspec.Struct, frozen=True):
    """What one poll of a feed leaves for the next."""

    listed_at: float
    was_read: bool = False
    has_failed: bool = False  # before it was first read
    conditions: dict[str, str] = {}
    conditional_polls: int = 0  # since the last full one
    not_before: float = 0.0  # from Retry-After
    public: bool = False


class Progress:
    def __init__(self, state: State, group: str) -> None:
        self._polls = Records(state, f"feeds {group}", PollState)
        self._items = Records(state, f"feed items {group}", list[Traits])

    def resume(self, feeds: Collection[str], now: float) -> dict[str, PollState]:
        """A feed that is off the list may return as a private one. Its items stay known."""
        polls = self._polls.all()
        changed = {feed: PollState(now) for feed in feeds if feed not in polls}
        changed |= {
            feed: msgspec.structs.replace(poll, public=False)
            for feed, poll in polls.items()
            if poll.public and feed not in feeds
        }
        self._polls.put(changed)
        return polls | changed

    def remembered(self, feed: str) -> list[Traits]:
        return self._items.get(feed) or []

    def record(self, feed: str, poll: PollState, remembered: Sequence[Traits] | None) -> None:
        self._polls.put({feed: poll})
        if remembered is not None:
            self._items.put({feed: list(remembered)})


class Shared(NamedTuple):
    """What all feeds share."""

    web: Web
    network: Network
    parsers: Executor
    progress: Progress
    metrics: FeedMetrics
    start: Literal["earliest", "latest"] | datetime


class Poll(NamedTuple):
    """What one poll found. It is saved together with the new items."""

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
        interval = doubled(first, max(interval, _LONGEST_RETRY_SECONDS), failures)
    return interval * random.uniform(1, 1.1)


class Backlog:
    """The items that the output does not have yet. They wait in the state file, oldest first."""

    def __init__(self, state: State, group: str) -> None:
        namespace = f"feed backlog {group}"
        self._records = Records(state, namespace, Envelope)  # so its fields' names are stored
        self._sizes = state.sizes(namespace)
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
        keys, size = [], 0
        for key in itertools.islice(self._sizes, after, after + most):
            keys.append(key)
            if (size := size + self._sizes[key]) >= _BATCH_BYTES:
                break
        return keys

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
        self._backlog = Backlog(state, group)
        self._saving = asyncio.Lock()
        self._saving_failure: TransientError | None = None
        self._changed, self._shrunk = asyncio.Event(), asyncio.Event()

    async def start(self) -> None:
        if not self._feeds:
            await self.collect()

    async def collect(self) -> None:
        resume = self._shared.progress.resume
        states = await asyncio.to_thread(resume, self._addresses, time.time())
        self._feeds = [Feed(it, states[key], self._shared) for key, it in self._addresses.items()]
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
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), deadline - time.monotonic())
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
        self._shared.parsers.shutdown(wait=False, cancel_futures=True)

    async def _follow(self, feed: Feed) -> None:
        if wait := feed.asked_to_wait:
            log.info("a feed's server asked us to wait", feed=feed.name, seconds=round(wait))
            if self._once:
                return
            await asyncio.sleep(wait)
        while True:
            await self._wait_for_room(feed)
            poll = await feed.poll()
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
        items = list(poll.new)
        claims: dict[str, Appearance] = {}
        if self._stories:
            items, claims = self._stories.claim(feed.key, poll.new, poll.present)
        self._shared.metrics.items["taken"].inc(len(items))
        self._shared.metrics.items["collapsed"].inc(len(poll.new) - len(items))
        expired = self._stories.expire() if self._stories else []

        def write() -> dict[str, int]:
            with self._state.transaction():
                self._shared.progress.record(feed.key, poll.state, poll.remembered)
                if self._stories:
                    self._stories.record(claims, expired)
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
