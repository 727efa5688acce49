"""One item of RSS, Atom, JSON Feed or NewsML as a message."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from router.message import Message, content_id
from router.pipeline.read.feed.xml import (
    Element,
    element_text,
    is_foreign,
    is_news_item,
    local_name,
    namespace,
)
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
        return _news_message(item)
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
    return joined(map(element_text, own)) or joined(map(element_text, foreign))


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


# News agencies' XML is mostly metadata, so only these places are read.
# Each place is `parent/element`, with `@attribute` if the value is in one. The best comes first.
_NEWS_TITLES = (
    "contentmeta/headline newslines/headline hedline/hl1 newsitem/headline "
    "itemmeta/title head/title newsitem/title"
).split()
_NEWS_TEXTS = frozenset(
    "contentmeta/description contentset/inlinexml contentset/inlinedata "
    "newslines/subheadline contentitem/datacontent newsitem/text newsitem/body "
    "hedline/hl2 body.head/abstract body/body.content html/body".split()
)
_WRAPPERS = ("nitf", "html")  # whole documents inside an item, with metadata of their own
_NEWS_AUTHORS = (
    "contentmeta/by creator/name newslines/byline byline/person body.head/byline newsitem/byline"
).split()
_NEWS_DATES = (
    "itemmeta/versioncreated contentmeta/contentcreated newsmanagement/thisrevisioncreated "
    "newsmanagement/firstcreated docdata/date.issue@norm docdata/date.release@norm"
).split()
_NEWS_IDS = (
    "newsidentifier/publicidentifier newsidentifier/newsitemid docdata/doc-id@id-string".split()
)

_Places = list[tuple[str, Element]]


def _news_message(item: Element) -> Message:
    places = list(_places(item))
    title = _first(places, _NEWS_TITLES)
    body = joined(element_text(element) for place, element in places if place in _NEWS_TEXTS)
    own_id = item.get("guid") or item.get("itemid") or _first(places, _NEWS_IDS)
    return Message(
        own_id.strip() or content_id(f"\n{title}\n{body}".encode()),
        title,
        body,
        _first(places, _NEWS_AUTHORS),
        date=_first(places, _NEWS_DATES) or item.get("date", ""),
    )


def _places(item: Element) -> Iterator[tuple[str, Element]]:
    """The elements in order, without looking inside those that are text."""
    pending = [(local_name(item), child) for child in reversed(item)]
    while pending:
        parent, element = pending.pop()
        name = local_name(element)
        place = f"{parent}/{name}"
        is_text = place in _NEWS_TEXTS and not any(local_name(it) in _WRAPPERS for it in element)
        if is_text or place not in _NEWS_TEXTS:
            yield place, element
        if not is_text:
            pending.extend((name, child) for child in reversed(element))


def _first(places: _Places, wanted: list[str]) -> str:
    for each in wanted:
        name, _, attribute = each.partition("@")
        for place, element in places:
            if place == name:
                value = element.get(attribute, "") if attribute else element_text(element)
                if value.strip():
                    return " ".join(value.split())
    return ""
