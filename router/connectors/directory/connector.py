"""A watched directory as a source, and a folder for each topic as a sink."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import Field

from router.config import endpoints, settings
from router.config.mistakes import Mistake
from router.connectors.base import Follower, Replay, Sink, Source, Wanted
from router.connectors.connector import Connector, OpenState
from router.connectors.directory.layout import FOLDERS, Access, FileEnvelope, all_stored
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import Addressing
from router.storage.state import State


class Input(endpoints.Input):
    directory: Path | None = None


class Output(endpoints.Output):
    directory: Path | None = None
    atom: bool = False


class Settings(settings.Settings):
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)


def addressing(settings: Settings) -> Addressing:
    return Addressing("directory", FOLDERS, shows_messages=settings.output.atom)


def follows_corrections(settings: Settings) -> bool:
    """Only where people read the output. A program would take a moved file for a new message."""
    is_for_reading = settings.output.atom or "feeds" in settings.input.model_fields_set
    return is_for_reading and settings.learn.corrections is not None


def directory_loops(settings: Settings, destinations: Sequence[str]) -> Iterator[Mistake]:
    if (source := settings.input.directory) is None:
        return
    output = settings.output
    for key, value in output:
        if isinstance(value, Path) and _holds(source, value):
            yield Mistake(("output", key), "is inside input.directory, so it would be read again")
    if (root := output.directory) and not _holds(source, root):
        for name in destinations:
            if _holds(source, root / name) or _holds(root / name, source):
                complaint = f"its folder {name} overlaps input.directory, so it would be read again"
                yield Mistake(("output", "directory"), complaint)


def _holds(outer: Path, inner: Path) -> bool:
    try:
        return inner.resolve().is_relative_to(outer.resolve())
    except (OSError, RuntimeError, ValueError):  # a loop of links, or a name that is refused anyway
        return False


def _output_fault(folder: Path) -> str | None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):  # noqa: PTH112 - Path's raises where there is no permission
        return f"{nearest} is not a directory"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"cannot write in {nearest}"


def _move_files(origin: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in list(origin.glob("[!.]*")):
        if path.is_file():
            path.replace(target / path.name)


class DirectoryConnector(Connector[Settings]):
    schema = Settings
    source_keys = sink_keys = ("directory",)

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.directory.source import DirectorySource

        return DirectorySource(self.settings, state(), once=once)

    def open_sink(self, state: OpenState) -> Sink:
        from router.connectors.directory.atom import AtomFeeds
        from router.connectors.directory.sink import DirectorySink, RefilingSink

        root, settings = self._root, self.settings
        feeds = AtomFeeds(root, settings, state()) if settings.output.atom else None
        if follows_corrections(settings):
            return RefilingSink(root, feeds, settings)
        return DirectorySink(root, feeds)

    @property
    def _root(self) -> Path:
        assert self.settings.output.directory is not None
        return self.settings.output.directory

    @asynccontextmanager
    async def open_replay(self, name: str, *, unrouted: bool) -> AsyncIterator[Replay]:
        """The files are moved aside first, so that one that fails again is not read twice."""
        from router.connectors.directory.source import DirectorySource

        folder = self._root / name
        aside = folder.with_name(f".{folder.name}.replaying")  # an interrupted replay leaves it
        _move_files(folder, aside)
        aimed = self.settings.model_copy(update={"input": Input(directory=aside)})
        with State(None) as state:  # the daemon has the state file locked
            source = DirectorySource(aimed, state, once=True)
            yield Replay(name, source, self.open_sink(lambda: state))
        _move_files(aside, folder.with_name(f".{folder.name}.replayed"))

    @property
    def addressing(self) -> Addressing:
        return addressing(self.settings)

    def mistakes(self, destinations: Sequence[str]) -> Iterable[Mistake]:
        source, output = self.settings.input, self.settings.output
        if output.atom and output.directory is None:
            yield Mistake(("output", "atom"), "needs output.directory")
        if folder := source.directory:
            try:
                os.scandir(folder).close()
            except OSError as error:
                yield Mistake(("input", "directory"), f"cannot read {folder}: {error.strerror}")
        if output.directory and (fault := _output_fault(output.directory)):
            yield Mistake(("output", "directory"), fault)
        yield from directory_loops(self.settings, destinations)

    def as_data(self, *, with_filed: bool) -> list[str]:
        return [str(self.settings.input.directory)]

    def follower(self, wanted: Wanted) -> Follower:
        from router.connectors.directory.tail import DirectoryFollower

        return DirectoryFollower(self._root, self.settings, wanted)

    def find(self, message_ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        root = self.settings.output.directory
        if root is None or self.settings.output.value == "decision" or not root.is_dir():
            return ()
        return [(it, path.read_bytes()) for it, path in reversed(all_stored(root, message_ids))]

    @property
    def offers_resending(self) -> bool:
        return not follows_corrections(self.settings)  # or else the daemon moves every one

    async def resend(self, outgoing: Sequence[Outgoing]) -> None:
        from router.connectors.directory.sink import DirectorySink

        if not self.offers_resending:
            return
        root, ids = self._root, [out.decision.id for out in outgoing if out.decision]
        stored = dict(await asyncio.to_thread(all_stored, root, ids)) if root.is_dir() else {}
        for out in outgoing:
            if out.decision and (path := stored.get(out.decision.id)):  # it stays as private
                out.envelope = FileEnvelope(out.value, path.name, 0, access=Access.of(path))
        await DirectorySink(root).publish(outgoing)

    def forwarding_destination(self) -> str:
        return ""  # the directory itself


CONNECTOR = DirectoryConnector
