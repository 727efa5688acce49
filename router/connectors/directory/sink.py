"""A folder for each destination, and one line of decisions.jsonl for each message."""

import asyncio
import fcntl
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec

from router.connectors.base import Health, Sink
from router.connectors.directory.atom import AtomFeeds
from router.connectors.directory.layout import (
    DECISIONS_FILE,
    access_to,
    copy_mode,
    file_name,
    stored_files,
)
from router.errors import TransientError
from router.pipeline.envelope import Outgoing
from router.storage.atomic import PARTIAL_SUFFIX, append_lines, make_folder, opened, write_files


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
        for entry in stored_files(self._root):
            if entry.name.endswith(PARTIAL_SUFFIX):
                Path(entry).unlink()
        if (self._root / DECISIONS_FILE).exists():
            append_lines(self._root / DECISIONS_FILE, b"")

    def _write(self, outgoing: Sequence[Outgoing]) -> None:
        # Feeds first: a retry adds no entry twice, but would add a line to decisions.jsonl.
        if self._feeds:
            self._feeds.add(outgoing)
        by_mode: dict[int, dict[str, bytes]] = defaultdict(dict)
        mode_for = cache(lambda folder, access: copy_mode(self._root / folder, [access]))
        for out in outgoing:
            name = file_name(out.decision.id if out.decision else None, out.value)
            mode = mode_for(out.destination, access_to(out.envelope))
            by_mode[mode][f"{self._root}/{out.destination}/{name}"] = out.value
        # Files first: whoever follows the lines finds what they speak of.
        for mode, contents in by_mode.items():
            write_files(contents, mode)
        # A message with several destinations has one decision, and one line.
        decisions = {id(out.decision): out.decision for out in outgoing if out.decision}
        if decisions:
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
