"""`output.atom`: beside each folder but the dead letters', a feed of what came into it last."""

import asyncio
import re
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

from router.connectors.base import Health, Sink
from router.connectors.directory.layout import FOLDERS, file_name, folder_name
from router.connectors.directory.settings import Settings, addressing
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.envelope import Outgoing
from router.pipeline.read.dates import seconds
from router.pipeline.route.table import RoutingTable
from router.storage.atomic import write_files
from router.storage.state import Records, State

_NAMESPACES = 'xmlns="http://www.w3.org/2005/Atom" xmlns:router="urn:skim-router:1"'
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WEB_LINK = re.compile(r"https?://", re.IGNORECASE)
_TITLE_CHARACTERS, _BODY_CHARACTERS, _LINK_CHARACTERS = 300, 500, 4000

ENTRIES = 500
_STEM_BYTES = 230  # leaves room for the suffix, and for that of a file being written


class Entry(NamedTuple):
    id: str
    xml: str


def entry(out: Outgoing) -> Entry | None:
    """None for a message that could not be read."""
    message, assignment = out.message, out.assignment
    if not isinstance(message, Message):
        return None
    file = file_name(out.decision.id if out.decision else None, out.value)
    if assignment is None:
        return _entry(message, out.destination, file, "unrouted", [])
    details = [
        f"<category term={quoteattr(assignment.topic)}/>",
        f'<category scheme="urn:skim-router:band" term="{out.band}"/>',
        f"<router:priority>{assignment.priority}</router:priority>",
    ]
    return _entry(message, out.destination, file, f"{out.band} {assignment.priority:.2f}", details)


def corrected_entry(message: Message, folder: str, file: str, topic: str) -> Entry:
    details = [f"<category term={quoteattr(topic)}/>"] if topic else []
    return _entry(message, folder, file, "corrected", details)


def entry_id(message: Message) -> str:
    """Readers hide an entry whose id they know, and the messages' own ids may be shared."""
    return _urn(message.feed, message.id, message.link, message.title, message.date, message.body)


def _entry(message: Message, folder: str, file: str, note: str, details: list[str]) -> Entry:
    name = entry_id(message)
    title = _cut(message.title, _TITLE_CHARACTERS) or _cut(message.body, 80) or "(no title)"
    # Few readers show an extension's elements, so the text says it too.
    text = f"[{note}] {_cut(message.body, _BODY_CHARACTERS)}"
    author = _cut(message.sender_name or message.sender, _TITLE_CHARACTERS)
    dated = seconds(message.date)
    lines = [
        "<entry>",
        f"<id>{name}</id>",
        f"<title>{escape(title)}</title>",
        f"<link href={quoteattr(_link(message, folder, file))}/>",
        f"<published>{_written(dated)}</published>" if dated else "",
        f"<updated>{_written(dated or time.time())}</updated>",
        f"<author><name>{escape(author)}</name></author>" if author else "",
        *details,
        f"<summary>{escape(text.strip())}</summary>",
    ]
    return Entry(name, "\n  ".join(filter(None, lines)) + "\n</entry>")


def document(title: str, root: str, entries: Iterable[Entry]) -> bytes:
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f"<feed {_NAMESPACES}>",
        f"<id>{_urn(root, title)}</id>",
        f"<title>{escape(title)}</title>",
        f"<updated>{_written(time.time())}</updated>",
        "<author><name>skim-router</name></author>",
        *(each.xml for each in entries),
        "</feed>\n",
    ]
    return _NOT_XML.sub(" ", "\n".join(lines)).encode()


def _link(message: Message, folder: str, file: str) -> str:
    """A reader would run a javascript: link, so any but a web page gives way to the stored file."""
    if _WEB_LINK.match(message.link) and len(message.link) <= _LINK_CHARACTERS:
        return message.link
    return quote(f"{folder.rpartition('/')[2]}/{file}")


def _cut(text: str, length: int) -> str:
    line = " ".join(text[: 8 * length].split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def _urn(*parts: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, ascii(parts)).urn


def _written(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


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
