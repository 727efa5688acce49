"""A document to its messages. A feed's items become feeds of one item, in the same format."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from lxml import etree

from router.errors import RouterError
from router.pipeline.read.binary import GZIP, gunzipped, unwrapped
from router.pipeline.read.containers.cutting import may_hold_several, messages_of
from router.pipeline.read.feed.items import (
    VERSION,
    XML_BASE,
    absolute,
    item_link,
    json_feed_items,
    link_element,
)
from router.pipeline.read.feed.xml import (
    ROOT,
    Element,
    XmlFeed,
    is_news_item,
    local_name,
    parse_feed,
)
from router.pipeline.read.html.markup import is_page, stated_charset
from router.pipeline.read.json.fields import Path, scalar
from router.pipeline.read.json.pages import is_one_record, page_results
from router.pipeline.read.json.parsing import parse_json, without_leading_comments
from router.pipeline.read.limits import Unreadable
from router.storage.text import decode, encode

if TYPE_CHECKING:
    from router.config.reading import Reading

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
            if items := _gzipped_items(raw, reading):
                divided[index] = items
        elif may_hold_several(raw) or _may_be_feed(raw):
            paths = reading.paths() if reading else {}
            items = [item for each in messages_of(raw) for item in _feed_items(each, paths)]
            if items != [raw]:
                divided[index] = items
    return divided


def _gzipped_items(raw: bytes, reading: "Reading | None") -> list[bytes] | None:
    """None for one message, which keeps its bytes. The reader unpacks it, or names the fault."""
    try:
        content = gunzipped(raw)
    except Unreadable:
        return None
    return None if content.startswith(GZIP) else split_many([content], reading).get(0)


def _has_only_members(raw: bytes) -> bool:
    """Whether each object after the first is a key's value, and so in no list and no series."""
    second = raw.find(0x7B, 1)
    return second < 0 or not _OTHER_OBJECT.search(raw, second)


def _may_be_feed(raw: bytes) -> bool:
    if raw[0] == 0x7B:
        return not is_one_record(raw)
    return raw[0] in _FEED_STARTS and not raw[:64].lstrip()[:1].isalnum()


def _feed_items(raw: bytes, paths: Mapping[str, tuple[Path, ...]]) -> list[bytes]:
    data = without_leading_comments(raw)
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
        items = _items(data, address, charset, base)
        # Servers print warnings before the document.
        head = data[:4096].decode("latin-1")
        if items is None and not is_page(head) and (root := ROOT.search(head)):
            start = data.find(b"<?xml", 0, root.start())
            items = _items(data[start if start >= 0 else root.start() :], address, charset, base)
    except Unreadable as error:
        raise RouterError(f"the feed cannot be read: {error.detail}") from None
    except (etree.LxmlError, ValueError, RecursionError):
        raise RouterError("the feed cannot be read: it is too damaged") from None
    if items is None:
        found = "a web page" if is_page(decode(data[:4096])) else "something else"
        raise RouterError(f"expected an RSS, Atom or JSON feed, and got {found}")
    return items


def _items(
    data: bytes,
    address: str | None,
    charset: str | None,
    base: str = "",
    paths: Mapping[str, tuple[Path, ...]] = {},
) -> list[bytes] | None:
    first = data[:4096].lstrip()[:1]
    if first == b"{":
        value = parse_json(decode(data, charset).encode() if charset else data)
        records = json_feed_items(value)
        if records is None and address is None and (results := page_results(value, paths)):
            return list(map(_encoded, results))
        documents = None if records is None else _json_documents(value, records, address, base)
    elif first in b"<":
        feed = parse_feed(decode(data, stated_charset(data, charset)))
        documents = feed and _xml_documents(feed, address, base)
    else:
        return None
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
    shared = {"version": VERSION, "title": scalar(feed.get("title"))[:_MAX_TITLE]}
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
    link = link_element(item)
    if link is not None and link.get("href"):
        link.set("href", item_link(item, address))
    elif link is not None:
        link.text = item_link(item, address)
    if item.base:
        item.set(XML_BASE, absolute(item.base, address))


def _alone(item: Element, title: str, address: str) -> Element:
    item.tail = None
    if is_news_item(item):
        return item  # a whole document in itself
    if local_name(item) == "entry":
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
