"""A folder for each destination, and a line for each decision."""

import asyncio
import fcntl
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec
import structlog

from router.connectors.base import Health, Sink
from router.connectors.directory import layout
from router.connectors.directory.atom import AtomFeeds
from router.connectors.directory.connector import Settings, addressing
from router.connectors.directory.layout import DECISIONS_FILE, Access, FileEnvelope
from router.corrections.correction import Correction, is_alike
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.errors import TransientError
from router.message import Message
from router.model.fit import with_current_names
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import RoutingTable
from router.retrying import Periodic
from router.storage.atomic import PARTIAL_SUFFIX, append_lines, make_folder, opened, write_files

log = structlog.get_logger()

_POLL_SECONDS = 1.0  # for corrections


class DirectorySink(Sink):
    """Several processes may write to one directory: they take turns, a batch at a time.

    Nothing stays open between batches, so decisions.jsonl can be rotated by renaming.
    """

    def __init__(self, root: Path, feeds: AtomFeeds | None = None) -> None:
        self._root, self._feeds = root, feeds
        self._one_thread = threading.Lock()
        self._is_blocked = self._is_tidied = False

    async def prepare(self, destinations: Collection[str]) -> None:
        """A destination's folder is made with its first message, so that none stands empty."""
        if not self._is_tidied:
            await self._in_thread(self._tidy)
            self._is_tidied = True
        if self._feeds:
            await self._in_thread(partial(self._feeds.create, destinations))

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        if outgoing:
            await self._in_thread(partial(self._write, outgoing))

    def health(self) -> Health:
        return Health("blocked" if self._is_blocked else "connected")

    def _tidy(self) -> None:
        """Undo what a killed process left half done."""
        for entry in layout.stored_files(self._root):
            if entry.name.endswith(PARTIAL_SUFFIX):
                Path(entry).unlink()
        if (self._root / DECISIONS_FILE).exists():
            append_lines(self._root / DECISIONS_FILE, b"")

    def _write(self, outgoing: Sequence[Outgoing]) -> None:
        # Feeds first: a retry adds no entry twice, but would add a line to decisions.jsonl.
        if self._feeds:
            self._feeds.add(outgoing)
        by_mode: dict[int, dict[str, bytes]] = defaultdict(dict)
        mode_for = cache(lambda folder, access: layout.copy_mode(self._root / folder, [access]))
        for out in outgoing:
            name = layout.file_name(out.decision.id if out.decision else None, out.value)
            mode = mode_for(out.destination, layout.access_to(out.envelope))
            by_mode[mode][f"{self._root}/{out.destination}/{name}"] = out.value
        # Files come before lines, so that a reader of decisions.jsonl finds each file.
        for mode, contents in by_mode.items():
            write_files(contents, mode)
        # A message with several destinations has one decision, and one line.
        if decisions := {id(out.decision): out.decision for out in outgoing if out.decision}:
            lines = msgspec.json.Encoder().encode_lines(decisions.values())
            append_lines(self._root / DECISIONS_FILE, lines)

    def _in_turn(self, step: Callable[[], None]) -> None:
        make_folder(self._root)
        with self._one_thread, opened(self._root) as descriptor:
            # NFS cannot lock a directory. There, each daemon needs one of its own.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            step()

    async def _in_thread(self, step: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(self._in_turn, step)
        except OSError as error:
            self._is_blocked = True
            path = error.filename2 or self._root  # the target, if a rename has failed
            raise TransientError(f"cannot write to {path}: {error.strerror}") from error
        self._is_blocked = False


class RefilingSink(DirectorySink):
    """Moves each corrected item to its right folder and Atom feed.

    It compares the corrections with where the files are, so a kill leaves nothing to resume.
    """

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
        ids = {it.message.id for it in corrections}
        for message_id, path in layout.all_stored(self._root, ids):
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
        """The old files are deleted last, so that an interrupted move is tried again."""
        path = self._root / min(old) / name
        stored = FileEnvelope(path.read_bytes(), name, 0, access=Access.of(path))
        message = self._corrections.reader.read(stored.value)
        if not (isinstance(message, Message) and is_alike(message, correction.message)):
            return
        if self._feeds:
            self._feeds.move(message, stored, old, new)
        for folder in (self._root / it for it in new):
            write_files({folder / name: stored.value}, layout.copy_mode(folder, [stored.access]))
        for former in old - new.keys():
            (self._root / former / name).unlink(missing_ok=True)
        log.info("corrected item moved", id=message.id, folders=sorted(new))
