"""What the daemon asks of a source and of a sink, and `router tail` of an output."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

import msgspec

from router.errors import TransientError
from router.pipeline.envelope import Envelope, Outgoing

Item = TypeVar("Item")
Key = TypeVar("Key")

BATCH_BYTES = 8 << 20


class Batch(msgspec.Struct):
    envelopes: list[Envelope]
    receipt: object = None  # the source's own note of what to acknowledge
    ends_window: bool = False  # a priority window must publish what it has before fetching more


def one_batch(items: Iterable[Item], size: Callable[[Item], int]) -> list[Item]:
    """The first items, up to and including the one that fills a batch."""
    taken, total = [], 0
    for item in items:
        taken.append(item)
        if (total := total + size(item)) >= BATCH_BYTES:
            break
    return taken


def grouped(items: Iterable[Item], keys: Callable[[Item], Iterable[Key]]) -> dict[Key, list[Item]]:
    """The items under each of their keys. An item may be in no group, or in several."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        for key in keys(item):
            groups.setdefault(key, []).append(item)
    return groups


class Health(msgspec.Struct):
    """What a source or sink knows of its peer. Asking for it never blocks."""

    state: Literal["connected", "disconnected", "blocked"] = "connected"
    lag: dict[str, int] = {}  # messages waiting, by partition, folder or feed
    progress: int = 0  # parts of a batch that a sink has written, to show that it is only slow


class UnfinishedError(TransientError):
    """For a sink that has published part of a batch, and can go on with the rest.

    After any other TransientError, the whole batch comes again from the source.
    """

    def __init__(self, cause: str, resume: Callable[[], Awaitable[None]]) -> None:
        super().__init__(cause)
        self.resume = resume  # publishes the rest, and may raise this error again


class Source(Protocol):
    async def start(self) -> None:
        return

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - a cancel would lose a batch
        """Wait at most `timeout` seconds. None means that a `--once` source is drained.

        A priority window fetches several batches, then settles each in the same order.
        """

    async def acknowledge(self, batch: Batch) -> None:
        """The sink holds every output of this batch, durably."""

    async def release(self, batch: Batch) -> None:
        """Publishing failed: the messages must come again."""

    def health(self) -> Health:
        return Health()

    async def close(self) -> None:
        return


class Sink(Protocol):
    async def prepare(self, destinations: Collection[str]) -> None:
        """Connect, and create what is missing. Called at start and on every reload."""

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        """Return only when all of them are durable. Each destination keeps the given order."""

    def health(self) -> Health:
        return Health()

    async def close(self) -> None:
        return


class RecordingSource(Source):
    """For a source that keeps each batch until it has recorded that the batch is done."""

    batch_limit = 1000

    def __init__(self) -> None:
        self._unsettled: deque[Batch] = deque()
        self._handed_out = 0  # of the unsettled batches
        self._unrecorded: list[Batch] = []

    @abstractmethod
    async def _next_batch(self, deadline: float) -> Batch | None:
        """As `fetch`, but always a new batch. One with no receipt is not kept for a retry."""

    @abstractmethod
    async def _record(self, receipts: list[Any]) -> None:
        """Records that these batches are done. If it fails, it is given the same ones again."""

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        await self._record_acknowledged()
        if self._handed_out == len(self._unsettled):
            batch = await self._next_batch(time.monotonic() + timeout)
            if batch is None or batch.receipt is None:
                return batch
            self._unsettled.append(batch)
        self._handed_out += 1
        return self._unsettled[self._handed_out - 1]

    async def acknowledge(self, batch: Batch) -> None:
        if batch.receipt is not None:
            self._unrecorded.append(self._unsettled.popleft())
            self._handed_out -= 1
            # Failing here would publish the batch again at every retry. The next fetch fails.
            with suppress(TransientError):
                await self._record_acknowledged()

    async def release(self, batch: Batch) -> None:
        self._handed_out = 0

    @property
    def _unsettled_messages(self) -> int:
        return sum(len(batch.envelopes) for batch in self._unsettled)

    async def _record_acknowledged(self) -> None:
        if self._unrecorded:
            await self._record([batch.receipt for batch in self._unrecorded])
            self._unrecorded = []


@runtime_checkable
class Paced(Protocol):
    """A sink that takes messages one by one, or a source that can keep its batches to that pace.

    Only whole batches are acknowledged, so a slow sink needs small ones.
    """

    batch_limit: int  # in messages; the daemon copies the sink's to the source


@runtime_checkable
class Collecting(Protocol):
    """A source whose messages do not wait for it, and which therefore stores them itself."""

    async def collect(self) -> None:
        """Called before the sink is prepared, which may take as long as an outage."""


class Replay(NamedTuple):
    """Messages that an output holds, as a source, with the sink that takes them again.

    Whoever uses it closes both.
    """

    origin: str  # where they are, for a person to read
    source: Source
    sink: Sink
    remarks: Callable[[], dict[str, int]] = dict  # afterwards: how many had some other fate


@dataclass(slots=True)
class Entry:
    """A message under one of its topics."""

    time: float  # of publishing, in seconds since 1970
    id: str
    topic: str  # empty unless it was routed
    priority: float
    band: str
    decided_by: str  # or the code of the error that made it a dead letter
    rule: str = ""
    is_dead_letter: bool = False
    sender: str = ""
    subject: str = ""
    outcome: str = ""  # what a mailbox did with it
    urgent: bool = False
    model: str = ""
    words_read: int = 0


class Wanted(NamedTuple):
    """An empty set lets everything through."""

    topics: frozenset[str] = frozenset()
    bands: frozenset[str] = frozenset()
    captions: bool = True
    backlog: int | None = None  # a `read` with no `most` skips to about so many of the latest

    def allows(self, entry: Entry) -> bool:
        return (not self.topics or entry.topic in self.topics) and (
            not self.bands or entry.band in self.bands
        )


class Follower(Protocol):
    async def read(self, most: int | None) -> list[Entry]:
        """What is new since the last call, oldest first; the first call starts from the start.

        With `most`, it skips to the latest so many. Raises TransientError, having lost nothing.
        """

    async def originals(self, entries: Sequence[Entry]) -> list[Envelope | None]:
        """For entries of the latest `read`: what the output holds of each, if it still does."""

    async def aclose(self) -> None: ...
