"""One item of RSS, Atom or JSON Feed as a message."""

from collections import defaultdict
from typing import Any
from urllib.parse import urljoin

from router.message import Message, content_id
from router.pipeline.read.feed.elements import (
    Element,
    element_text,
    is_foreign,
    local_name,
    namespace,
)
from router.pipeline.read.feed.newsml import is_news_item, news_message
from router.pipeline.read.feed.xml import XmlFeed
from router.pipeline.read.html.markup import readable
from router.pipeline.read.limits import MAX_ITEMS, Unreadable
from router.pipeline.read.mail.headers import name_and_address
from router.pipeline.read.passages import joined
from router.storage.text import fix_mojibake

SITE = "jsonfeed.org"
VERSION = f"https://{SITE}/version/1.1"


def json_feed_items(value: Any) -> list[dict[str, Any]] | None:
    """None if `value` is no feed: an order has `items` too."""
    if not isinstance(value, dict):
        return None
    listed = value.get("items")
    items = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    version = value.get("version")
    if not (isinstance(version, str) and SITE in version) and not any(
        "content_text" in item or "content_html" in item for item in items
    ):
        return None
    if len(items) > MAX_ITEMS:
        raise Unreadable("too_many_parts", f"the feed has more than {MAX_ITEMS:,} items")
    return items


XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
_MAX_ADDRESS = 2000
# Names that mean the whole story, in whatever namespace.
FULL_TEXTS = ("fulltext", "full-text", "full_text", "fullitem", "articlebody")
_TEXTS = (
    *("subtitle", "summary", "description", "abstract", "encoded", "content", "body", "text"),
    *FULL_TEXTS,
    *("article", "story"),
)
_DATES = ("pubdate", "published", "date", "issued", "updated", "modified", "created")

_Children = dict[str, list[Element]]


def item_message(item: Element, address: str) -> Message:
    if is_news_item(item):
        return news_message(item)
    children = _children(item)
    title = next(filter(None, map(element_text, children["title"])), "")
    body = _body(item, children)
    link = item_link(item, address)
    own_id = _value(children, "guid", "id") or item.get(_RDF_ABOUT, "").strip()
    name, sender = _author(children)
    return Message(
        # Not a hash of the bytes, which differ once the item is split from its document.
        own_id or content_id(f"{link}\n{title}\n{body}".encode()),
        " ".join(title.split()),
        body,
        name,
        sender,
        date=_value(children, *_DATES),
        link=link,
        feed=address,
    )


def feed_children(feed: XmlFeed) -> list[Element]:
    """The elements that describe the feed itself."""
    if feed.items[:1] == [feed.root]:
        return []
    return list(next((child for child in feed.root if local_name(child) == "channel"), feed.root))


def feed_address(feed: XmlFeed) -> str:
    links = (child for child in feed_children(feed) if local_name(child) == "link")
    own = (link.get("href", "").strip() for link in links if link.get("rel") == "self")
    return next((address for address in own if len(address) <= _MAX_ADDRESS), "")


def link_element(item: Element) -> Element | None:
    links = [child for child in item if local_name(child) == "link" and _target(child)]
    links.sort(key=lambda link: is_foreign(link, item))
    return next((link for link in links if link.get("rel", "alternate") == "alternate"), None)


def item_link(item: Element, address: str) -> str:
    link = link_element(item)
    if link is not None:
        return absolute(_target(link), link.base or "", address)
    guids = (child for child in item if local_name(child) == "guid")
    permalinks = (_target(guid) for guid in guids if guid.get("isPermaLink") != "false")
    return next((link for link in permalinks if link.startswith(("http://", "https://"))), "")


def absolute(link: str, *bases: str) -> str:
    """`bases` go from the nearest outwards."""
    try:
        for base in bases:
            link = link if "://" in link[:10] else urljoin(base, link)
    except ValueError:
        pass  # a malformed address stays as it was written
    return link


def _target(link: Element) -> str:
    return (link.get("href") or link.text or "").strip()


def is_media(element: Element) -> bool:
    return "/mrss" in element.tag or element.tag.startswith("media:")


def _children(item: Element) -> _Children:
    """By local name: the feed format's own first, then extensions, then what media groups hold."""
    children: _Children = defaultdict(list)
    elements = [child for child in item if isinstance(child.tag, str)]
    own = namespace(item)
    elements.sort(key=lambda child: (namespace(child) != own, is_foreign(child, item)))
    for child in elements:
        name = local_name(child)
        if name in ("group", "content") and is_media(child):
            elements.extend(inner for inner in child if isinstance(inner.tag, str))
        else:
            children[name].append(child)
    return children


def _body(item: Element, children: _Children) -> str:
    """An unknown extension's `description` may describe anything, so it is the last resort."""
    own: list[Element] = []
    foreign: list[Element] = []
    for name in _TEXTS:
        for element in children.get(name, ()):
            is_doubtful = name not in FULL_TEXTS and is_foreign(element, item)
            (foreign if is_doubtful else own).append(element)
    return joined(list(map(element_text, own))) or joined(list(map(element_text, foreign)))


def _value(children: _Children, *names: str) -> str:
    texts = ((element.text or "").strip() for name in names for element in children[name])
    return next(filter(None, texts), "")


def _author(children: _Children) -> tuple[str, str]:
    for author in (*children["author"], *children["creator"]):
        person = _children(author)
        written = readable(fix_mojibake(_value(person, "name") or author.text or ""))
        name, address = name_and_address(" ".join(written.split()))
        if (address := _value(person, "email").lower() or address) or name:
            return name, address
    return "", ""
