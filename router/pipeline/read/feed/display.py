"""What a feed reader shows of an item besides its text: its markup, its media, its feed's name."""

from html import escape
from typing import Any, NamedTuple

from lxml import etree

from router.pipeline.read.feed import items as feeds
from router.pipeline.read.feed.items import Element, XmlFeed, is_foreign, is_media, local_name
from router.pipeline.read.json.fields import scalar
from router.pipeline.read.json.parsing import parse_json
from router.pipeline.read.limits import Unreadable
from router.storage.text import decode

_CONTENTS = ("encoded", "content", "description", "summary", *feeds.FULL_TEXTS)


class Media(NamedTuple):
    address: str
    type: str = ""
    length: str = ""


class Display(NamedTuple):
    feed_title: str
    html: str  # as the feed wrote it, and so not safe to show
    image: str
    enclosures: list[Media]


def display_of(raw: bytes) -> Display | None:
    """None unless `raw` is a feed of one item."""
    try:
        if raw.lstrip().startswith(b"{"):
            items = feeds.json_feed_items(value := parse_json(raw))
            return _json_display(value, items[0]) if items and len(items) == 1 else None
        feed = feeds.parse_feed(decode(raw))
        return _xml_display(feed, feed.items[0]) if feed and len(feed.items) == 1 else None
    except (Unreadable, etree.LxmlError, ValueError, RecursionError):
        return None


def _xml_display(feed: XmlFeed, item: Element) -> Display:
    images, enclosures = [], []
    for element in item.iter(etree.Element):
        name, address = local_name(element), element.get("url") or element.get("href") or ""
        media = Media(address, element.get("type", ""), element.get("length", ""))
        is_image = "image" in (name, element.get("medium")) or media.type.startswith("image/")
        if address and (is_image or name == "thumbnail"):
            images.append(address)
        is_attached = name == "content" and is_media(element) and not is_image
        if address and (is_attached or "enclosure" in (name, element.get("rel"))):
            enclosures.append(media)
    own = [it for it in item if local_name(it) in _CONTENTS and not is_foreign(it, item)]
    html = max((_html(it, item) for it in own), key=len, default="")
    return Display(feed.title, html, next(iter(images), ""), enclosures)


def _html(element: Element, item: Element) -> str:
    """Empty for plain text."""
    if not len(element):
        kind = element.get("type", "text" if local_name(item) == "entry" else "html")
        return element.text if element.text and "html" in kind and "<" in element.text else ""
    for inner in element.iter(etree.Element):
        inner.tag = local_name(inner)  # a prefix would disguise it
    children = (etree.tostring(it, encoding="unicode", method="html") for it in element)
    return escape(element.text or "") + "".join(children)


def _json_display(feed: dict[str, Any], item: dict[str, Any]) -> Display:
    listed = item.get("attachments")
    enclosures = [
        Media(*(scalar(it.get(key)) for key in ("url", "mime_type", "size_in_bytes")))
        for it in (listed if isinstance(listed, list) else ())
        if isinstance(it, dict)
    ]
    title, html, image = feed.get("title"), item.get("content_html"), item.get("image")
    return Display(scalar(title), scalar(html), scalar(image), enclosures)
