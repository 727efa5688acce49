"""What a connector tells the rest of the program. It overrides the parts that it has."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import ClassVar, Generic, Protocol, TextIO, TypeVar

from router.config.mistakes import Mistake
from router.config.settings import Settings
from router.connectors.base import Follower, Replay, Sink, Source, Wanted
from router.errors import RouterError
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import Addressing
from router.storage.state import Records, State

Own = TypeVar("Own", bound=Settings, covariant=True)
OpenState = Callable[[], State]  # the first call opens the file, which locks it


class MemoryStore(Protocol):
    """Holds segments of the memory by name. None stands for a segment that is deleted."""

    def news(self) -> AsyncIterator[tuple[str, bytes | None]]:
        """What has been written since the last call, oldest first. The first call gives all."""

    async def write(self, segments: Mapping[str, bytes | None]) -> None:
        """They are durable when this returns."""

    async def close(self) -> None:
        return


class Connector(Generic[Own]):
    """Every command that reads a configuration imports this, so import clients in the methods."""

    schema: type[Own]  # the settings, extended by this connector's keys
    source_keys: ClassVar[tuple[str, ...]] = ()  # under `input`; each chooses it as the source
    sink_keys: ClassVar[tuple[str, ...]] = ()  # likewise under `output`
    reloadable_sink_keys: ClassVar[tuple[str, ...]] = ()
    fixed_output_keys: ClassVar[tuple[str, ...]] = ()  # common keys that its sink reads only once
    is_implied_sink: ClassVar[bool] = False  # when `output` chooses none
    uses_up_messages: ClassVar[bool] = False  # reading them takes them from their origin
    outlasts_outages: ClassVar[bool] = False  # even under `--once`, a failure is waited out
    shares_input: ClassVar[bool] = False  # several processes can divide it among them

    def __init__(self, settings: Settings, *, is_source: bool, is_sink: bool) -> None:
        self.settings = settings.seen_as(self.schema)
        self.is_source, self.is_sink = is_source, is_sink

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        """Called after `open_sink`. Nothing connects until the source's `start`."""
        raise NotImplementedError

    def open_sink(self, state: OpenState) -> Sink:
        """Nothing connects until the sink's `prepare`."""
        raise NotImplementedError

    def open_memory(self, state: OpenState) -> MemoryStore:
        """Where the daemons that read this source keep their memory of recent messages."""
        return StateMemoryStore(state())

    def open_dry_run(self, state: OpenState, terminal: TextIO | None) -> Sink:
        """In place of `open_sink` when `is_dry_run`. Only `terminal` may be shown messages."""
        return self.open_sink(state)

    @property
    def addressing(self) -> Addressing:
        return Addressing(self.sink_keys[0])

    @property
    def is_dry_run(self) -> bool:
        """Whether the sink only says what it would do. Its key for that is `dry_run`."""
        return False

    def mistakes(self, destinations: Sequence[str]) -> Iterable[Mistake]:
        """What is wrong beyond any one key. Asked of every connector, chosen or not."""
        return ()

    def probe(self, destinations: Sequence[str]) -> Iterable[str]:
        """Lines for `router check --connect`. Raises RouterError if the peer is not ready."""
        return ()

    def as_data(self, *, with_filed: bool) -> list[str]:
        """Its input as DATA, for training to sample. `with_filed` adds what has been filed."""
        return []

    def follower(self, wanted: Wanted) -> Follower:
        """For `router tail`."""
        raise RouterError(f"tail cannot follow output.{self.sink_keys[0]}")

    def find(self, message_ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        """The messages with these ids that it still holds, newest first. It blocks."""
        return ()

    @property
    def offers_resending(self) -> bool:
        """Whether a reviewer has a choice of sending a corrected message on."""
        return True

    async def resend(self, outgoing: Sequence[Outgoing]) -> None:
        """Puts corrected messages in their right places, from outside a running daemon."""
        raise RouterError(f"output.{self.sink_keys[0]} cannot be sent a message again")

    def open_replay(self, name: str, *, unrouted: bool) -> AbstractAsyncContextManager[Replay]:
        """For `router replay`. `name` is the destination of the dead letters or the unrouted."""
        raise RouterError(f"replay cannot read output.{self.sink_keys[0]} back")

    def forwarding_destination(self) -> str | Mistake:
        """Where `router ingest` sends messages, unread and so with no decision."""
        return Mistake(("output", self.sink_keys[0]), "ingest cannot write to this kind of output")

    def for_worker(self, number: int) -> Settings:
        """The settings for one process of `router run --workers`."""
        return self.settings


class StateMemoryStore(MemoryStore):
    """Keeps the memory in the state file, which only one process uses."""

    def __init__(self, state: State) -> None:
        self._state, self._records = state, Records(state, "memory", bytes)
        self._is_read = False

    async def news(self) -> AsyncIterator[tuple[str, bytes | None]]:
        if not self._is_read:
            for segment in (await asyncio.to_thread(self._records.all)).items():
                yield segment
            self._is_read = True

    async def write(self, segments: Mapping[str, bytes | None]) -> None:
        await asyncio.to_thread(self._write, segments)

    def _write(self, segments: Mapping[str, bytes | None]) -> None:
        with self._state.transaction():
            self._records.put({name: data for name, data in segments.items() if data is not None})
            self._records.delete(name for name, data in segments.items() if data is None)
