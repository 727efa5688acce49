"""Routed messages, written as Atom."""

import re
import time
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

from router.connectors.directory.layout import file_name
from router.message import Message
from router.pipeline.envelope import Outgoing
from router.pipeline.read.dates import seconds

_NAMESPACES = 'xmlns="http://www.w3.org/2005/Atom" xmlns:router="urn:skim-router:1"'
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WEB_LINK = re.compile(r"https?://", re.IGNORECASE)
_TITLE_CHARACTERS, _BODY_CHARACTERS, _LINK_CHARACTERS = 300, 500, 4000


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
