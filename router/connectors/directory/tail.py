"""Following a directory output by its decisions.jsonl, through rotation."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from router.connectors.directory.layout import find_stored
from router.connectors.directory.names import DECISIONS_FILE
from router.connectors.directory.settings import Settings
from router.connectors.tailing import Captions, Entry, Wanted
from router.decision import Decision
from router.pipeline.rules.priority import Banding

_STRIDE_BYTES = 4 << 20
_BYTES_A_LINE = 1024  # a generous guess
_decode = msgspec.json.Decoder(Decision).decode


class DirectoryFollower:
    def __init__(self, root: Path, settings: Settings, wanted: Wanted) -> None:
        self._root, self._path = root, root / DECISIONS_FILE
        self._wanted = wanted
        self._max_topics = settings.output.max_topics
        self._banding = Banding(settings)
        self._captions = Captions(settings)
        self._file: BinaryIO | None = None
        self._position = 0

    async def read(self, most: int | None) -> list[Entry]:
        entries = (entry for line in self._new_lines(most) for entry in self._entries(line))
        latest = list(deque(filter(self._wanted.allows, entries), most))
        if latest:
            await self._add_captions(latest)
        return latest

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
        except (msgspec.DecodeError, ValueError):  # as is the line that a skip lands in
            return
        now, rule = time.time(), decision.rule or ""
        how = decision.error or decision.decided_by or ""
        if not decision.topics:
            yield Entry(now, decision.id, "", 0.0, "low", how, rule, bool(decision.error))
        for rank, it in enumerate(decision.topics[: self._max_topics]):
            band = self._banding.band(it) if rank else decision.band
            yield Entry(now, decision.id, it.topic, it.priority, band, how, rule)

    async def _add_captions(self, entries: list[Entry]) -> None:
        """A message that its reader has moved or deleted is shown by its id alone."""
        stored: dict[str, Path] = {}
        with suppress(OSError):
            stored = find_stored(self._root, {entry.id for entry in entries})
        for entry in entries:
            if path := stored.get(entry.id):
                with suppress(OSError):
                    entry.time = path.stat().st_mtime
                    await self._captions.fill(entry, path.read_bytes())
