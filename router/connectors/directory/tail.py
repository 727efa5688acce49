"""Following a directory output by its decisions.jsonl, through rotation."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from router.connectors.base import Entry, Wanted
from router.connectors.directory.connector import Settings, addressing
from router.connectors.directory.layout import DECISIONS_FILE, all_stored
from router.connectors.tailing import Captions, entry_of
from router.decision import Decision
from router.pipeline.envelope import Envelope
from router.pipeline.route.table import RoutingTable
from router.pipeline.rules.engine import Banding

_STRIDE_BYTES = 4 << 20
_BYTES_A_LINE = 1024  # a generous guess
_decode = msgspec.json.Decoder(Decision).decode


class DirectoryFollower:
    def __init__(self, root: Path, settings: Settings, wanted: Wanted) -> None:
        self._root, self._path = root, root / DECISIONS_FILE
        self._settings, self._wanted = settings, wanted
        self._banding = Banding(settings)
        self._captions = Captions(settings)
        self._file: BinaryIO | None = None
        self._position = 0
        self._paths: dict[int, Path] = {}  # by the `id` of each entry of the latest read

    async def read(self, most: int | None) -> list[Entry]:
        most = self._wanted.backlog if most is None else most
        entries = (entry for line in self._new_lines(most) for entry in self._entries(line))
        latest = list(deque(filter(self._wanted.allows, entries), most))
        if latest:
            await self._add_captions(latest)
        return latest

    async def originals(self, entries: Sequence[Entry]) -> list[Envelope | None]:
        return [_envelope(self._paths.get(id(entry))) for entry in entries]

    async def aclose(self) -> None:
        if self._file:
            self._file.close()

    def _new_lines(self, most: int | None) -> Iterator[bytes]:
        # The name is looked at first, so that the old file's last lines cannot be missed.
        replaced = self._is_replaced()
        if self._file:
            yield from self._lines(self._file, most)
        if replaced:
            with suppress(FileNotFoundError):
                old, self._file, self._position = self._file, self._path.open("rb", 0), 0
                if old:
                    old.close()
                yield from self._lines(self._file, most)

    def _is_replaced(self) -> bool:
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return not (self._file and os.path.samestat(named, os.fstat(self._file.fileno())))

    def _lines(self, file: BinaryIO, most: int | None) -> Iterator[bytes]:
        """Whole ones only: the last may still be growing, or be cut off by the next writer."""
        size = os.fstat(file.fileno()).st_size
        if size < self._position:
            self._position = 0
        if most is not None:
            self._position = max(self._position, size - max(_STRIDE_BYTES, most * _BYTES_A_LINE))
        while self._position < size:
            file.seek(self._position)
            data = file.read(_STRIDE_BYTES)
            whole = data.rfind(b"\n") + 1
            if not whole and len(data) < _STRIDE_BYTES:
                return
            self._position += whole or len(data)
            yield from data[:whole].splitlines()

    def _entries(self, line: bytes) -> Iterator[Entry]:
        try:
            decision = _decode(line)
        except (msgspec.DecodeError, ValueError):  # such as the part of a line that a skip lands in
            return
        if not decision.topics:
            yield entry_of(decision, None, decision.band)
        for rank, it in enumerate(decision.topics[: self._settings.output.max_topics]):
            yield entry_of(decision, it, self._banding.band(it) if rank else decision.band)

    async def _add_captions(self, entries: list[Entry]) -> None:
        """A message whose file has been moved or deleted is shown by its id alone."""
        stored: dict[str, list[Path]] = defaultdict(list)
        with suppress(OSError):
            for message_id, path in all_stored(self._root, {entry.id for entry in entries}):
                stored[message_id].append(path)
        self._paths, now = {}, time.time()
        for entry in reversed(entries):
            entry.time = now
            if paths := stored.get(entry.id):
                self._paths[id(entry)] = path = self._take(paths, entry)
                with suppress(OSError):
                    entry.time = path.stat().st_mtime
                    if self._wanted.captions:
                        await self._captions.fill(entry, path.read_bytes())

    def _take(self, paths: list[Path], entry: Entry) -> Path:
        """Different messages can share an id. Each gets the newest file left in its own folder."""
        if len(paths) == 1:
            return paths[0]
        topics = [entry.topic] if entry.topic else []
        table = RoutingTable(self._settings, topics, addressing(self._settings))
        names = table.names[entry.topic].values() if entry.topic else [table.unrouted]
        folders = {self._root / name for name in names}
        path = next((it for it in reversed(paths) if it.parent in folders), paths[-1])
        paths.remove(path)
        return path


def _envelope(path: Path | None) -> Envelope | None:
    with suppress(OSError):
        if path:
            return Envelope(path.read_bytes(), path.name, int(path.stat().st_mtime * 1000))
    return None
