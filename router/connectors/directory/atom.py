"""Routed messages as Atom feeds, one for each destination."""

import dataclasses
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

from turbohtml import parse_fragment
from turbohtml.clean import OnDisallowed, Policy, sanitize

from router.connectors.base import grouped
from router.connectors.directory import layout
from router.connectors.directory.connector import Settings, addressing
from router.connectors.directory.layout import FOLDERS, Access, FileEnvelope
from router.connectors.tailing import shortened
from router.errors import RouterError
from router.message import Message
from router.pipeline.envelope import Outgoing
from router.pipeline.read.dates import seconds
from router.pipeline.read.feed.display import Display, display_of
from router.pipeline.read.feed.items import absolute
from router.pipeline.route.table import RoutingTable
from router.storage.atomic import write_files
from router.storage.state import Records, State

_NAMESPACES = 'xmlns="http://www.w3.org/2005/Atom" xmlns:router="urn:skim-router:1"'
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WEB_LINK = re.compile(r"https?://", re.IGNORECASE)
_TITLE_CHARACTERS, _BODY_CHARACTERS, _LINK_CHARACTERS = 300, 500, 4000

ENTRIES, MOST_ENTRIES = 500, 5000  # between these, a feed holds what is recent
RECENT_SECONDS = 3 * 86_400
CONTENT_BYTES = 8 << 20  # in one feed; readers refuse documents not much larger
_STEM_BYTES = 230  # leaves room for the suffix, and for that of a file being written
_CONTENT_CHARACTERS = 200_000
_POLICY = dataclasses.replace(
    Policy.relaxed(),
    on_disallowed_tag=OnDisallowed.STRIP,
    remove_with_content=frozenset({"script", "style", "template", "title", "svg"}),
    allow_relative_urls=False,
)


class Entry(NamedTuple):
    """As the state file keeps it."""

    id: str
    xml: str  # without its content
    added_ns: int
    content: str  # an element, or nothing
    access: Access | None  # to the file that the message came from


def routed_entry(out: Outgoing) -> Entry | None:
    """None for a message that could not be read."""
    message, assignment = out.message, out.assignment
    if not (out.decision and isinstance(message, Message)):
        return None
    note, details = "unrouted", []
    if assignment:
        note = f"{out.band} {assignment.priority:.2f}"
        details = [
            f"<category term={quoteattr(assignment.topic)}/>",
            f'<category scheme="urn:skim-router:band" term="{out.band}"/>',
            f"<router:priority>{assignment.priority}</router:priority>",
        ]
    link = _link(message, out.destination, layout.file_name(out.decision.id, out.value))
    # Under another `output.value`, only the envelope has the item.
    display = display_of(out.value) or (None if out.part else display_of(out.envelope.value))
    return _entry(message, display, link, note, details, layout.access_to(out.envelope))


def entry_id(message: Message) -> str:
    """Readers hide an entry whose id they know, and the messages' own ids may be shared."""
    return _urn(message.feed, message.id, message.link, message.title, message.date, message.body)


def _entry(
    message: Message,
    display: Display | None,
    link: str,
    note: str,
    details: list[str],
    access: Access | None,
) -> Entry:
    display = display or Display("", "", "", [])
    feed_title = shortened(display.feed_title, _TITLE_CHARACTERS)
    name = entry_id(message)
    title = shortened(message.title, _TITLE_CHARACTERS) or shortened(message.body, 80)
    # Few readers show an extension's elements, so the text says it too.
    text = f"[{note}] {shortened(message.body, _BODY_CHARACTERS)}"
    author = shortened(message.sender_name or message.sender, _TITLE_CHARACTERS) or feed_title
    dated = seconds(message.date)
    lines = [
        "<entry>",
        f"<id>{name}</id>",
        f"<title>{escape(title) or '(no title)'}</title>",
        f"<link href={quoteattr(link)}/>",
        f"<published>{_written(dated)}</published>" if dated else "",
        f"<updated>{_written(dated or time.time())}</updated>",
        f"<author><name>{escape(author)}</name></author>" if author else "",
        f"<source><title>{escape(feed_title)}</title></source>" if feed_title else "",
        *_enclosures(display, message),
        *details,
        f"<summary>{escape(text.strip())}</summary>",
    ]
    xml = "\n  ".join(filter(None, lines)) + "\n</entry>"
    return Entry(name, xml, time.time_ns(), _content(display, message, note), access)


def _content(display: Display, message: Message, note: str) -> str:
    if not (display.html or display.image or len(message.body) > _BODY_CHARACTERS):
        return ""  # the summary has it all
    html = display.html or "<br>".join(map(escape, message.body.splitlines()))
    if display.image and "<img" not in html:
        html = f"<p><img src={quoteattr(display.image)}></p>{html}"
    page = parse_fragment(f"<p>[{note}]</p>{html[:_CONTENT_CHARACTERS]}")
    for name in "href", "src":
        for element in page.select(f"[{name}]"):
            element.attrs[name] = _absolute(element.attr(name) or "", message)
    return f'<content type="html">{escape(sanitize(page, _POLICY))}</content>'


def _enclosures(display: Display, message: Message) -> Iterator[str]:
    by_address = {_absolute(it.address, message): it for it in reversed(display.enclosures[:20])}
    for address, media in reversed(by_address.items()):
        if media.address and _is_web_link(address):
            kind = f" type={quoteattr(media.type[:100])}" * bool(media.type)
            length = f' length="{media.length[:20]}"' * media.length.isdecimal()
            yield f'<link rel="enclosure" href={quoteattr(address)}{kind}{length}/>'


def _absolute(link: str, message: Message) -> str:
    return absolute(link.strip(), message.link, message.feed)


def _is_web_link(link: str) -> bool:
    return bool(_WEB_LINK.match(link)) and len(link) <= _LINK_CHARACTERS


def document(title: str, root: str, entries: Iterable[Entry]) -> bytes:
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f"<feed {_NAMESPACES}>",
        f"<id>{_urn(root, title)}</id>",
        f"<title>{escape(title)}</title>",
        f"<updated>{_written(time.time())}</updated>",
        "<author><name>skim-router</name></author>",
        *(f"{it.xml.removesuffix('</entry>')}{it.content}</entry>" for it in entries),
        "</feed>\n",
    ]
    return _NOT_XML.sub(" ", "\n".join(lines)).encode()


def _link(message: Message, folder: str, file: str) -> str:
    """A reader would run a javascript: link, so any but a web page gives way to the stored file."""
    if _is_web_link(message.link):
        return message.link
    return quote(f"{folder.rpartition('/')[2]}/{file}")


def _urn(*parts: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, ascii(parts)).urn


def _written(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class AtomFeeds:
    """The state file keeps the entries, so a feed can be written afresh at any time. It blocks."""

    def __init__(self, root: Path, settings: Settings, state: State) -> None:
        self._root, self._state, self._group = root, state, settings.kafka.group_id
        table = RoutingTable(settings, (), addressing(settings))
        self._without_feed = {"", table.dead_letter} - {table.unrouted}

    def create(self, destinations: Collection[str]) -> None:
        """Every feed exists from the start, so that a reader can subscribe to it."""
        files = {name: _file(name) for name in destinations if name not in self._without_feed}
        folders = set(map(FOLDERS.identity, destinations))
        if clash := next((it for it in files.values() if FOLDERS.identity(it) in folders), None):
            cause = f"{clash} would be both a feed and a folder"
            raise RouterError(f"output.atom: {cause}; rename one in output.routes")
        for name, file in files.items():
            if not (self._root / file).exists():
                self._write(name, [])

    def add(self, outgoing: Sequence[Outgoing]) -> None:
        wanted = (it for it in outgoing if it.decision and it.destination not in self._without_feed)
        for name, own in grouped(wanted, lambda it: [it.destination]).items():
            self._write(name, filter(None, map(routed_entry, own[-MOST_ENTRIES:])))

    def move(
        self, message: Message, stored: FileEnvelope, old: Set[str], new: Mapping[str, str]
    ) -> None:
        """From the feeds of the `old` folders to the `new`, each with its topic."""
        key, display = entry_id(message), display_of(stored.value)
        earlier = next(filter(None, (self._entries(name).get(key) for name in old)), None)
        access = earlier.access if earlier else stored.access
        for name in new.keys() - old - self._without_feed:
            details = [f"<category term={quoteattr(new[name])}/>"] if new[name] else []
            link = _link(message, name, stored.source)
            self._write(name, [_entry(message, display, link, "corrected", details, access)])
        for name in old - new.keys() - self._without_feed:
            self._entries(name).delete([key])
            self._write(name, [])

    def _entries(self, name: str) -> Records[Entry]:
        return Records(self._state, f"feed entries {self._group}/{name}", Entry)  # by id

    def _write(self, name: str, new: Iterable[Entry]) -> None:
        records, path = self._entries(name), self._root / _file(name)
        added = {it.id: it for it in new}
        with self._state.transaction():
            stored = records.all()
            kept = {it.id: it for it in _kept((stored | added).values())}
            records.put({key: it for key, it in kept.items() if it != stored.get(key)})
            records.delete(stored.keys() - kept.keys())
        mode = layout.copy_mode(path.parent, (it.access for it in kept.values()))
        write_files({path: document(name, str(self._root), kept.values())}, mode)


def _kept(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The latest first. When the feed is full, the older ones keep only their summary."""
    recent, size = time.time_ns() - RECENT_SECONDS * 10**9, 0
    for count, entry in enumerate(sorted(entries, key=lambda it: -it.added_ns)[:MOST_ENTRIES]):
        size += len(entry.content.encode())
        if count < ENTRIES or entry.added_ns > recent:
            yield entry if size <= CONTENT_BYTES else entry._replace(content="")


def _file(destination: str) -> str:
    parent, slash, name = destination.rpartition("/")
    return f"{parent}{slash}{layout.folder_name(name, _STEM_BYTES)}.atom"
