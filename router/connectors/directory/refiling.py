"""A corrected item moves to its right folder and Atom feed."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

import structlog

from router.connectors.directory.atom import AtomFeeds
from router.connectors.directory.layout import Access, FileEnvelope, all_stored, copy_mode
from router.connectors.directory.settings import Settings, addressing
from router.connectors.directory.sink import DirectorySink
from router.corrections.correction import Correction, is_alike
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.message import Message
from router.model.fit import with_current_names
from router.pipeline.route.table import RoutingTable
from router.retrying import Periodic
from router.storage.atomic import write_files

log = structlog.get_logger()

_POLL_SECONDS = 1.0


class RefilingSink(DirectorySink):
    """It compares the corrections with where the files are, so a kill leaves nothing to resume."""

    def __init__(self, root: Path, feeds: AtomFeeds | None, settings: Settings) -> None:
        super().__init__(root, feeds)
        assert settings.learn.corrections is not None
        self._settings = settings
        self._corrections = CorrectionsFile(settings.learn.corrections, settings.read)
        self._spelling: dict[str, str] = {}
        self._done: Standing | None = None
        self._rounds = Periodic(self._round, _POLL_SECONDS, "corrected items")

    async def prepare(self, destinations: Collection[str]) -> None:
        await super().prepare(destinations)
        self._spelling = {it.casefold(): it for it in destinations}
        self._spelling |= {it: it for it in destinations}
        await self._rounds.start()

    async def close(self) -> None:
        self._rounds.stop()

    async def _round(self) -> None:
        if (standing := await asyncio.to_thread(self._corrections.last_good)) is not self._done:
            for move in await asyncio.to_thread(lambda: list(self._moves(standing))):
                await asyncio.to_thread(self._in_turn, move)
            self._done = standing

    def _moves(self, standing: Standing) -> Iterator[Callable[[], None]]:
        if not (corrections := standing.complete):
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
                    yield partial(self._move, correction, name, old, new)

    def _right_folders(
        self, correction: Correction, present: set[str], table: RoutingTable
    ) -> dict[str, str]:
        """Each with its topic, or "" for the unrouted. A topic's folder for any band is right."""
        right = {}
        for topic in correction.topics:
            by_band = table.all_names[topic]
            names = next((it for it in by_band.values() if it[0] in present), by_band["normal"])
            for name in names:
                right[self._spelling.get(name) or self._spelling.get(name.casefold(), name)] = topic
        return right or {table.unrouted: ""}

    def _move(self, correction: Correction, name: str, old: set[str], new: dict[str, str]) -> None:
        """The old files go last, since they are what shows that the move is still to be made."""
        path = self._root / min(old) / name
        stored = FileEnvelope(path.read_bytes(), name, 0, access=Access.of(path))
        message = self._corrections.reader.read(stored.value)
        if not (isinstance(message, Message) and is_alike(message, correction.message)):
            return
        if self._feeds:
            self._feeds.move(message, stored, old, new)
        for folder in (self._root / it for it in new):
            write_files({folder / name: stored.value}, copy_mode(folder, [stored.access]))
        for former in old - new.keys():
            (self._root / former / name).unlink(missing_ok=True)
        log.info("corrected item moved", id=message.id, folders=sorted(new))
