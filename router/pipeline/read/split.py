"""Cuts files and records into raw messages. A feed's items become feeds of one item."""

import codecs
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec
from lxml import etree

from router.errors import RouterError
from router.pipeline.read.binary import GZIP, gunzipped, unwrapped
from router.pipeline.read.containers import files, mailboxes, record_files, tables
from router.pipeline.read.containers.files import JSON_LINES, Clutter, File, Tree, naming_damage
from router.pipeline.read.feed import items as feeds
from router.pipeline.read.feed.items import Element, XmlFeed, absolute, item_link, parse_feed
from router.pipeline.read.html import is_page, stated_charset
from router.pipeline.read.json import parsing
from router.pipeline.read.json.fields import Paths, scalar
from router.pipeline.read.json.pages import is_one_record, page_results
from router.pipeline.read.labels import is_fasttext, labelled_lines
from router.pipeline.read.limits import MAX_BYTES, MAX_ITEMS, Unreadable
from router.storage.text import decode, encode, needs_recoding, recoded, text_of, wide_codec

if TYPE_CHECKING:
    from router.config.reading import Reading

_RECORD = "a record"  # stands for the name of a file
_COMMENT_MARKS = tuple(mark.encode() for mark in parsing.COMMENT_MARKS)
_START_BYTES = 16384
_MAX_NESTING = 3
_JSON_OPENING = re.compile(rb'\{|\[\s*+(?:[{"\[\]]|$)')
_SECOND_VALUE = re.compile(rb"\}\s*+(?:[^\s,\]}]|,\s*+(?<=\n)\{)")
_CONTAINER_START = re.compile(
    rb"\s*+(?:[\[{#`/]|__label__)|[\xef\xfe\xff]|.?\0.\0|PK\x03\x04|" + record_files.MAGIC.pattern
)


class Comment(bytes):
    """A comment or a code fence among JSON Lines. It is not a message."""


def may_hold_several(raw: bytes) -> bool:
    """A quick test, which spares ordinary mail and JSON the cost of `cut`."""
    if raw.startswith(b"{"):
        return _SECOND_VALUE.search(raw) is not None
    if raw.startswith(b"From ") and b"\nFrom " in raw:
        return True
    return _CONTAINER_START.match(raw) is not None or tables.may_be_table(raw)


def messages_of(raw: bytes, depth: int = 0) -> list[bytes]:
    """The messages in a record, as for a file with no name. Never raises, and is never empty."""
    if depth > _MAX_NESTING or len(raw) > MAX_BYTES or not may_hold_several(raw):
        return [raw]
    is_json = _JSON_OPENING.match(raw[:_START_BYTES].lstrip())
    if is_json and parsing.has_too_many_values(raw):
        return [raw]  # the reader refuses it
    try:
        pieces = list(islice(cut(io.BytesIO(raw), _RECORD), MAX_ITEMS + 1))
    except Exception:  # it goes on whole, and the reader says what it makes of it
        return [raw]
    if not 0 < len(pieces) <= MAX_ITEMS or (len(pieces) == 1 and pieces[0] in raw):
        return [raw]
    if raw.startswith(b"{") and 2 * sum(it.startswith(b"{") for it in pieces) <= len(pieces):
        return [raw]  # text that opens by quoting JSON
    # A file's pieces are records too, so what lies in a piece must be cut either way.
    return [message for piece in pieces for message in messages_of(piece, depth + 1)]


def cut(stream: IO[bytes], name: str, comments: bool = False) -> Iterator[bytes]:
    """Anything that holds one message keeps its bytes. A broken table raises `RouterError`."""
    start = stream.readline()
    while start.isspace() and len(start) < 1024 and (line := stream.readline()):
        start += line
    opening = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"\0") and not name.lower().endswith(JSON_LINES):
        data = start + stream.read()  # a record framed for a schema registry, or else UTF-16
        return iter(_in_whole(data, name, comments) if wide_codec(data) else [data])
    if not needs_recoding(opening):
        if _is_object(opening):
            return _json_lines(chain([opening], stream), comments)
        if opening.startswith(b"From ") and mailboxes.is_mbox(start := start + stream.readline()):
            return _mails(chain(io.BytesIO(start), stream))
    return iter(_in_whole(start + stream.read(), name, comments))


def _in_whole(data: bytes, name: str, comments: bool) -> Iterable[bytes]:
    if record_files.MAGIC.match(data):
        return record_files.records(data, name)
    content = recoded(data).lstrip()
    if mailboxes.is_mbox(content[:4096]):
        return _mails(io.BytesIO(content))
    opening = parsing.without_leading_comments(content).partition(b"\n")[0]
    is_named_lines = name.lower().endswith(JSON_LINES)
    if _JSON_OPENING.match(opening) and not (is_named_lines and _is_object(opening)):
        text = text_of(content, name)
        with suppress(json.JSONDecodeError):
            count = sum(1 for _ in parsing.values(text))  # a list would take 60 times the size
            is_one = opening.startswith(b"{") and count == 1
            return [data] if is_one else map(_element, parsing.values(text))
    if content and (is_named_lines or _mostly_objects(opening, content)):
        return _json_lines(io.BytesIO(content), comments)
    if content and tables.is_table(data, name, needs_proof=name == _RECORD):
        found = tables.read_tables(data, name)
        return (msgspec.json.encode(each.record(row)) for each in found for row in each.rows)
    if is_fasttext(content[:_START_BYTES]):
        lines = labelled_lines(text_of(data, name))
        return (msgspec.json.encode({"body": text}) for text, _ in lines)
    return [mailboxes.emlx_parts(data)[0]]


def _is_object(line: bytes) -> bool:
    """One that is too large to decode passes, for the reader to refuse."""
    is_too_large = line.lstrip().startswith(b"{") and parsing.has_too_many_values(line)
    return is_too_large or parsing.is_object(line)


def _is_filler(line: bytes) -> bool:
    bare = line.removeprefix(codecs.BOM_UTF8).lstrip()
    return not bare or bare.startswith(_COMMENT_MARKS)


def _element(value: parsing.Value) -> bytes:
    text = value.parsed if isinstance(value.parsed, str) else value.source
    return text.encode(errors="replace")


def _mostly_objects(opening: bytes, content: bytes) -> bool:
    """JSON Lines whose first line is broken. A mail that quotes JSON does not start with it."""
    if not opening.startswith(b"{"):
        return False
    lines = list(islice((line for line in io.BytesIO(content) if not _is_filler(line)), 20))
    objects = sum(map(_is_object, lines))
    # Markdown that quotes one object starts with what looks like a comment.
    return 2 * objects >= len(lines) and (objects > 1 or content.startswith(b"{"))


def _json_lines(lines: Iterable[bytes], comments: bool) -> Iterator[bytes]:
    for line in lines:
        line = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if line.startswith(b"{"):
            yield line
        elif line.strip(b" \t\x1a") and (comments or not _is_filler(line)):
            yield Comment(line) if _is_filler(line) else line


def _mails(lines: Iterable[bytes]) -> Iterator[bytes]:
    entries = mailboxes.entries(lines)
    first = list(islice(entries, 2))
    # A lone mail keeps its bytes: delivery agents add a From line without quoting anything.
    yield from first if len(first) == 1 else map(mailboxes.mail_in, chain(first, entries))


def raw_messages(path: str | Path, *, comments: bool = False) -> Iterator[bytes]:
    """In order. JSON Lines and mbox files are streamed; `-` is standard input.

    With `comments`, each comment line of JSON Lines is given too, as a `Comment`.
    """
    name, path = str(path), Path(path)
    if name == "-":
        yield from cut(sys.stdin.buffer, "standard input", comments)
        return
    if not name or not path.exists():
        raise RouterError(f"{name}: no such file or folder")
    found = files.folder_tree(path) if path.is_dir() else Tree("", [files.file_at(path)])
    for file in _without_clutter(found):
        yield from _in_file(file, comments)


def messages_in(data: bytes, name: str, *, comments: bool = False) -> Iterator[bytes]:
    """What `raw_messages` would give for a file of this name and content."""
    return _in_file(files.file_of(data, name), comments)


def _in_file(file: File, comments: bool) -> Iterator[bytes]:
    with ExitStack() as stack:
        members = _unpacked(file, stack) if files.SUFFIX.search(file.name) else []
        for member in members:
            with member.open() as stream:
                yield from cut(stream, member.basename, comments)
        if not members:
            yield from cut(stack.enter_context(file.open_stored()), file.name, comments)


def _unpacked(file: File, stack: ExitStack) -> list[File]:
    """Empty if the file is damaged, so that it goes on whole and gets a decision that says so."""
    try:
        members = _without_clutter(stack.enter_context(files.tree_in(file)))
        for member in members:
            with naming_damage(member), member.open() as stream:
                while stream.read(1 << 20):  # a checksum is only checked at the end
                    pass
    except RouterError:
        return []
    return members


def _without_clutter(tree: Tree) -> list[File]:
    """A lone file was asked for, whatever its name."""
    clutter = Clutter(tree)
    return [file for file in tree.files if not (tree.root and clutter.reason(file.parts))]


_ATOM = "http://www.w3.org/2005/Atom"
_FEED_STARTS = frozenset(b"<\0\t\n\r \xef\xfe\xff")
# A schema registry's prefix, a byte-order mark or white space.
_BEFORE_JSON = re.compile(rb"(?:\0.{4}|\xef\xbb\xbf|\s)\s*+(?=\{)", re.DOTALL)
_OTHER_OBJECT = re.compile(rb'\{(?<!":\{)(?<!": \{)')
_MAX_TITLE = 200
_MAX_GROWTH = 50  # what the items share is repeated in each, which a hostile feed could exploit


def split(raw: bytes | str) -> list[bytes | str]:
    """The messages in a feed, a page of results, a JSON array, JSON Lines, an mbox or a table.

    Never raises and never returns nothing: anything else gives `[raw]`.
    """
    return split_one(raw, None)


def split_one(raw: bytes | str, reading: "Reading | None") -> list[bytes | str]:
    data = encode(raw) if isinstance(raw, str) else raw
    items = split_many([data], reading).get(0) if isinstance(data, bytes) else None
    if items is None:
        return [raw]
    return [item.decode(errors="replace") for item in items] if isinstance(raw, str) else [*items]


def split_many(raws: list[bytes], reading: "Reading | None" = None) -> dict[int, list[bytes]]:
    """The messages of those that `split` divides, by their index.

    A page of results stays whole if a path of `reading` starts at the page itself.
    """
    divided = {}
    for index, raw in enumerate(raws):
        if not raw or (raw[0] == 0x7B and (_has_only_members(raw) or is_one_record(raw))):
            continue
        if (lead := _BEFORE_JSON.match(raw)) and is_one_record(raw[lead.end() :]):
            continue
        if raw.startswith(GZIP):
            # One message keeps its bytes. The reader unpacks it, or names the fault.
            with suppress(Unreadable):
                content = gunzipped(raw)
                if not content.startswith(GZIP) and (inner := split_many([content], reading)):
                    divided[index] = inner[0]
        elif may_hold_several(raw) or _may_be_feed(raw):
            paths = reading.paths() if reading else {}
            items = [item for each in messages_of(raw) for item in _feed_items(each, paths)]
            if items != [raw]:
                divided[index] = items
    return divided


def _has_only_members(raw: bytes) -> bool:
    """Whether each object after the first is a key's value, and so in no list and no series."""
    second = raw.find(0x7B, 1)
    return second < 0 or not _OTHER_OBJECT.search(raw, second)


def _may_be_feed(raw: bytes) -> bool:
    if raw[0] == 0x7B:
        return not is_one_record(raw)
    return raw[0] in _FEED_STARTS and not raw[:64].lstrip()[:1].isalnum()


def _feed_items(raw: bytes, paths: Paths) -> list[bytes]:
    data = parsing.without_leading_comments(raw)
    data = data.rstrip().removesuffix(b"```") if data.startswith(b"{") else raw
    try:
        items = _items(unwrapped(data), None, None, "", paths) if _may_be_feed(data) else None
    except Exception:  # the reader meets the same fault, and names it
        return [raw]
    return items if items and len(items) > 1 else [raw]


def split_feed(raw: bytes, address: str, charset: str | None, base: str = "") -> list[bytes]:
    """The items fetched from `address`, each naming it as its feed. An empty feed gives none.

    Links are relative to `base`, where redirects led, or else to `address`.
    """
    try:
        data = unwrapped(raw)
        items = _items(data, address, charset, base, {})
        # Servers print warnings before the document.
        head = data[:4096].decode("latin-1")
        if items is None and not is_page(head) and (root := feeds.ROOT.search(head)):
            start = data.find(b"<?xml", 0, root.start())
            items = _items(
                data[start if start >= 0 else root.start() :], address, charset, base, {}
            )
    except Unreadable as error:
        raise RouterError(f"the feed cannot be read: {error.detail}") from None
    except (etree.LxmlError, ValueError, RecursionError):
        raise RouterError("the feed cannot be read: it is too damaged") from None
    if items is None:
        found = "a web page" if is_page(decode(data[:4096])) else "something else"
        raise RouterError(f"expected an RSS, Atom or JSON feed, and got {found}")
    return items


def _items(
    data: bytes, address: str | None, charset: str | None, base: str, paths: Paths
) -> list[bytes] | None:
    first, documents = data[:4096].lstrip()[:1], None
    if first == b"{":
        value = parsing.parse_json(decode(data, charset).encode() if charset else data)
        if (records := feeds.json_feed_items(value)) is not None:
            documents = _json_documents(value, records, address, base)
        elif address is None and (results := page_results(value, paths)):
            return list(map(_encoded, results))
    elif first in b"<" and (feed := parse_feed(decode(data, stated_charset(data, charset)))):
        documents = _xml_documents(feed, address, base)
    if documents is None:
        return None
    items, room = [], _MAX_GROWTH * len(data) + 2**20
    for document in documents:
        items.append(document)
        room -= len(document)
        if room < 0:
            raise Unreadable("too_large", "its items would be far larger than the feed itself")
    return items[::-1]


def _json_documents(
    feed: dict[str, Any], items: list[dict[str, Any]], address: str | None, base: str
) -> Iterator[bytes]:
    """Last first, as for XML."""
    own = address or scalar(feed.get("feed_url"))
    shared = {"version": feeds.VERSION, "title": scalar(feed.get("title"))[:_MAX_TITLE]}
    if own:
        shared["feed_url"] = own
    for item in reversed(items):
        if address and isinstance(item.get("url"), str) and item["url"]:
            item["url"] = absolute(item["url"], base or address)
        yield _encoded({**shared, "items": [item]})


def _encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, which only an escape can carry
        return json.dumps(value).encode()


def _xml_documents(feed: XmlFeed, address: str | None, base: str) -> Iterator[bytes]:
    """Last first, so that an item that landed inside a damaged one is taken out of it."""
    own, title = address or feed.address, feed.title.strip()[:_MAX_TITLE]
    for item in feed.items:
        _settle_link(item, base or own)
    for item in reversed(feed.items):
        yield etree.tostring(_alone(item, title, own), encoding="utf-8", xml_declaration=True)


def _settle_link(item: Element, address: str) -> None:
    """Makes the link absolute while the item still has its ancestors' xml:base."""
    link = feeds.link_element(item)
    if link is not None and link.get("href"):
        link.set("href", item_link(item, address))
    elif link is not None:
        link.text = item_link(item, address)
    if item.base:
        item.set(feeds.XML_BASE, absolute(item.base, address))


def _alone(item: Element, title: str, address: str) -> Element:
    item.tail = None
    if feeds.is_news_item(item):
        return item  # a whole document in itself
    if feeds.local_name(item) == "entry":
        root = parent = etree.Element(f"{{{_ATOM}}}feed", nsmap={None: _ATOM})  # type: ignore[dict-item]  # the stubs forget the default namespace
        etree.SubElement(parent, f"{{{_ATOM}}}title").text = title
    else:
        root = etree.Element("rss", version="2.0")
        parent = etree.SubElement(root, "channel")
        etree.SubElement(parent, "title").text = title
    if address:
        etree.SubElement(parent, f"{{{_ATOM}}}link", rel="self", href=address)
    parent.append(item)
    return root
