"""A corrected item moves to its right folder and Atom feed."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import structlog

from router.connectors.base import Health, Sink
from router.connectors.directory.atom import AtomSink
from router.connectors.directory.layout import Access, FileEnvelope, all_stored, copy_mode
from router.connectors.directory.settings import Settings, addressing
from router.corrections.correction import Correction, is_alike
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.message import Message
from router.model.fit import with_current_names
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import RoutingTable
from router.retrying import Periodic
from router.storage.atomic import write_files

log = structlog.get_logger()

_POLL_SECONDS = 1.0


class _Move(NamedTuple):
    name: str  # of the file
    content: bytes
    message: Message
    old: set[str]  # folders
    new: dict[str, str]  # each folder with its topic, which is "" for the unrouted


class RefilingSink:
    """It compares the corrections with where the files are, so a kill leaves nothing to resume."""

    def __init__(self, sink: Sink, settings: Settings) -> None:
        assert settings.output.directory is not None
        assert settings.learn.corrections is not None
        self._sink, self._settings, self._root = sink, settings, settings.output.directory
        self._corrections = CorrectionsFile(settings.learn.corrections, settings.read)
        self._spelling: dict[str, str] = {}
        self._done: Standing | None = None
        self._writing = asyncio.Lock()
        self._rounds = Periodic(self._round, _POLL_SECONDS, "corrected items")

    async def prepare(self, destinations: Collection[str]) -> None:
        async with self._writing:
            await self._sink.prepare(destinations)
        self._spelling = {it.casefold(): it for it in destinations} | {
            it: it for it in destinations
        }
        await self._rounds.start()

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        async with self._writing:
            await self._sink.publish(outgoing)

    def health(self) -> Health:
        return self._sink.health()

    async def close(self) -> None:
        self._rounds.stop()
        await self._sink.close()

    async def _round(self) -> None:
        if (standing := await asyncio.to_thread(self._corrections.last_good)) is not self._done:
            for move in await asyncio.to_thread(lambda: list(self._moves(standing))):
                async with self._writing:
                    await asyncio.to_thread(self._carry_out, move)
            self._done = standing

    def _moves(self, standing: Standing) -> Iterator[_Move]:
        if not (corrections := standing.with_copies):
            return
        topics = {topic for it in corrections for topic in it.topics}
        settings = with_current_names(self._settings, [*topics], standing.changes.former_names())
        table = RoutingTable(settings, topics, addressing(self._settings))
        if table.has_tenants:  # a correction does not say whose folders are meant
            return
        folders: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for message_id, path in all_stored(self._root, {it.message.id for it in corrections}):
            folders[message_id][path.name].add(path.parent.relative_to(self._root).as_posix())
        for correction in corrections:
            for name, old in folders[correction.message.id].items():
                if (new := self._right_folders(correction, old, table)).keys() != old:
                    content = Path(self._root, min(old), name).read_bytes()
                    message = self._corrections.reader.read(content)
                    if isinstance(message, Message) and is_alike(message, correction.message):
                        yield _Move(name, content, message, old, new)

    def _right_folders(
        self, correction: Correction, present: set[str], table: RoutingTable
    ) -> dict[str, str]:
        """An item that is in its topic's folder for any band is rightly filed."""
        right = {}
        for topic in correction.topics:
            by_band = table.all_names[topic]
            names = next((it for it in by_band.values() if it[0] in present), by_band["normal"])
            for name in names:
                right[self._spelling.get(name) or self._spelling.get(name.casefold(), name)] = topic
        return right or {table.unrouted: ""}

    def _carry_out(self, move: _Move) -> None:
        """The old files go last, since they are what shows that the move is still to be made."""
        access = Access.of(self._root / min(move.old) / move.name)
        if isinstance(self._sink, AtomSink):
            stored = FileEnvelope(move.content, move.name, 0, access=access)
            self._sink.move(move.message, stored, move.old, move.new)
        for target in (self._root / name for name in move.new):
            write_files({target / move.name: move.content}, copy_mode(target, [access]))
        for folder in move.old - move.new.keys():
            (self._root / folder / move.name).unlink(missing_ok=True)
        log.info("corrected item moved", id=move.message.id, folders=sorted(move.new))
