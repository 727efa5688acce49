"""What the daemon asks of a source and of a sink."""

from collections.abc import Collection, Sequence
from typing import Literal, Protocol

import msgspec

from router.decision import Assignment, Band, Decision
from router.read.message import Message, Refusal


class Envelope(msgspec.Struct, gc=False):
    """One input as it arrived."""

    value: bytes
    source: str  # for Kafka, topic/partition/offset
    timestamp_ms: int
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    partition: int = 0  # envelopes that share it keep their order


class Batch(msgspec.Struct):
    envelopes: list[Envelope]
    receipt: object = None  # the source's own note of what to acknowledge


class Outgoing(msgspec.Struct, gc=False):
    """One message on its way to one destination."""

    destination: str
    envelope: Envelope
    value: bytes  # the envelope's value, one item of it, or the decision's JSON
    decision: Decision | None  # None when a message is only forwarded
    assignment: Assignment | None  # None unless it is routed
    band: Band = "low"  # of this assignment, by the edges in force now
    message: Message | Refusal | None = None  # as it was read, for a sink that shows it


class Health(msgspec.Struct):
    """What a source or sink knows of its peer. Asking for it never blocks."""

    state: Literal["connected", "disconnected", "blocked"] = "connected"
    lag: dict[str, int] = {}  # messages waiting, by partition, folder or feed


class TransientError(Exception):
    """The step failed and lost nothing. The daemon waits, then tries the batch again."""


class Source(Protocol):
    async def start(self) -> None: ...

    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - a cancel would lose a batch
        """Wait at most `timeout` seconds. None means that a `--once` source is drained.

        A priority window fetches several batches, then settles each in the same order.
        """

    async def acknowledge(self, batch: Batch) -> None:
        """The sink holds every output of this batch, durably."""

    async def release(self, batch: Batch) -> None:
        """Publishing failed: the messages must come again."""

    def health(self) -> Health: ...

    async def close(self) -> None: ...


class Sink(Protocol):
    async def prepare(self, destinations: Collection[str]) -> None:
        """Connect, and create what is missing. Called at start and on every reload."""

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        """Return only when all of them are durable. Each destination keeps the given order."""

    def health(self) -> Health: ...

    async def close(self) -> None: ...
