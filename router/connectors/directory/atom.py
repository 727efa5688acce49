"""`output.atom`: beside each folder but the dead letters', a feed of what came into it last."""

import asyncio
from collections.abc import Collection, Mapping, Sequence, Set
from pathlib import Path

from router.connectors.base import Health, Sink
from router.connectors.directory.atom_entries import (
    Entry,
    corrected_entry,
    document,
    entry,
    entry_id,
)
from router.connectors.directory.names import FOLDERS, folder_name
from router.connectors.directory.settings import Settings, addressing
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import RoutingTable
from router.storage.atomic import write_files
from router.storage.records import Records
from router.storage.state import State

ENTRIES = 500
_STEM_BYTES = 230  # leaves room for the suffix, and for that of a file being written


class AtomSink:
    """The state file keeps the entries, so a feed can be written afresh at any time."""

    def __init__(self, directory_sink: Sink, settings: Settings, state: State) -> None:
        assert settings.output.directory is not None
        self._sink, self._root, self._state = directory_sink, settings.output.directory, state
        self._entries = Records(state, f"atom {settings.kafka.group_id}", list[Entry])
        table = RoutingTable(settings, (), addressing(settings))
        self._without_feed = {"", table.dead_letter} - {table.unrouted}
        self._blocked = False

    async def prepare(self, destinations: Collection[str]) -> None:
        """Every feed exists from the start, so that a reader can subscribe to it."""
        topics = [name for name in destinations if name not in self._without_feed]
        folders = {FOLDERS.identity(name) for name in destinations}
        for name in topics:
            if FOLDERS.identity(_file(name)) in folders:
                raise RouterError(
                    f"output.atom: {_file(name)} would be both a feed and a folder;"
                    " rename one in output.routes"
                )
        await self._sink.prepare(destinations)
        await self._extend({name: [] for name in topics})

    async def publish(self, outgoing: Sequence[Outgoing]) -> None:
        # Feeds first: a retry adds no entry twice, but would add a line to decisions.jsonl.
        arrivals: dict[str, list[Outgoing]] = {}
        for out in outgoing:
            if out.decision and out.destination not in self._without_feed:
                arrivals.setdefault(out.destination, []).append(out)
        if arrivals:
            await self._extend(arrivals)
        await self._sink.publish(outgoing)

    def move(self, message: Message, file: str, old: Set[str], new: Mapping[str, str]) -> None:
        """From the feeds of the `old` folders to the `new`, each with its topic. It blocks."""
        documents: dict[Path, bytes] = {}
        with self._state.transaction():
            for name in (old ^ new.keys()) - self._without_feed:
                entries = [it for it in self._entries.get(name) or [] if it.id != entry_id(message)]
                if name in new:
                    entries = [corrected_entry(message, name, file, new[name]), *entries][:ENTRIES]
                self._entries.put({name: entries})
                documents[self._root / _file(name)] = document(name, str(self._root), entries)
        write_files(documents)

    def health(self) -> Health:
        return Health("blocked") if self._blocked else self._sink.health()

    async def close(self) -> None:
        await self._sink.close()

    async def _extend(self, arrivals: Mapping[str, Sequence[Outgoing]]) -> None:
        try:
            await asyncio.to_thread(self._write, arrivals)
        except OSError as error:
            self._blocked = True
            raise TransientError(
                f"cannot write a feed in {self._root}: {error.strerror}"
            ) from error
        self._blocked = False

    def _write(self, arrivals: Mapping[str, Sequence[Outgoing]]) -> None:
        documents: dict[Path, bytes] = {}
        with self._state.transaction():
            for name, outgoing in arrivals.items():
                path = self._root / _file(name)
                if outgoing or not path.exists():
                    documents[path] = document(name, str(self._root), self._merged(name, outgoing))
        write_files(documents)

    def _merged(self, name: str, outgoing: Sequence[Outgoing]) -> list[Entry]:
        """The latest first."""
        old = self._entries.get(name) or []
        new = filter(None, map(entry, reversed(outgoing[-ENTRIES:])))
        entries = list({each.id: each for each in (*new, *old)}.values())[:ENTRIES]
        self._entries.put({name: entries})
        return entries


def _file(destination: str) -> str:
    parent, slash, name = destination.rpartition("/")
    return f"{parent}{slash}{folder_name(name, _STEM_BYTES)}.atom"
