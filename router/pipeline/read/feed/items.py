"""One RSS item or Atom entry as a message."""

from collections import defaultdict
from collections.abc import Iterable
from html import escape
from urllib.parse import urljoin

from lxml import etree

from router.message import Message
from router.pipeline.read.feed.xml import Element, XmlFeed, local_name
from router.pipeline.read.html.markup import readable
from router.pipeline.read.identity import content_id
from router.pipeline.read.mail.addresses import name_and_address
from router.pipeline.read.mail.transfer import loose_base64
from router.pipeline.read.passages import joined
from router.pipeline.read.text.charsets import decode

XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
_MAX_ADDRESS = 2000
_TEXTS = (
    *("subtitle", "summary", "description", "abstract", "encoded", "content", "body", "text"),
    *("fulltext", "full-text", "full_text", "articlebody", "article", "story"),
)
_DATES = ("pubdate", "published", "date", "issued", "updated", "modified", "created")

_Children = dict[str, list[Element]]


def item_message(item: Element, address: str) -> Message:
    children = _children(item)
    title = next(filter(None, map(_text, children["title"])), "")
    body = joined([_text(element) for name in _TEXTS for element in children[name]])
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


def _is_media(element: Element) -> bool:
    return "/mrss" in element.tag or element.tag.startswith("media:")


def _children(item: Element) -> _Children:
    """By local name: the feed format's own first, then extensions, then what media groups hold."""
    children: _Children = defaultdict(list)
    elements = [child for child in item if isinstance(child.tag, str)]
    elements.sort(key=lambda child: child.prefix != item.prefix or ":" in child.tag.split("}")[-1])
    for child in elements:
        name = local_name(child)
        if name in ("group", "content") and _is_media(child):
            elements.extend(inner for inner in child if isinstance(inner.tag, str))
        else:
            children[name].append(child)
    return children


def _value(children: _Children, *names: str) -> str:
    texts = ((element.text or "").strip() for name in names for element in children[name])
    return next(filter(None, texts), "")


def _author(children: _Children) -> tuple[str, str]:
    for author in (*children["author"], *children["creator"]):
        person = _children(author)
        written = " ".join(readable(_value(person, "name") or author.text or "").split())
        name, address = name_and_address(written)
        if (address := _value(person, "email").lower() or address) or name:
            return name, address
    return "", ""


def _text(element: Element) -> str:
    kind = element.get("type", "").lower()
    if "/" in kind and not kind.startswith("text/") and "xml" not in kind:
        return ""  # an image or the like, in base64
    if len(element):
        return readable(
            "".join(_inner_html(element, "html" in kind or "xml" not in kind)), is_html=True
        )
    text = element.text or ""
    if element.get("mode") == "base64":
        text = decode(loose_base64(text.encode()))
    return readable(text, is_html="html" in kind and "<" in text)


def _inner_html(parent: Element, is_html: bool) -> Iterable[str]:
    """Child elements as HTML, without the namespace prefixes that would disguise their tags."""
    for event, element in etree.iterwalk(parent, events=("start", "end", "comment", "pi")):
        name = local_name(element)
        tag = name if is_html and element is not parent else "div"
        if event == "start":
            attributes = "".join(
                f' {key}="{escape(value)}"'
                for key in ("style", "class", "id", "hidden")
                if (value := element.get(key)) is not None
            )
            yield f"<{tag}{attributes}>{escape(element.text or '', quote=False)}"
        elif element is not parent:
            yield f"</{tag}>" if name else ""
            yield escape(element.tail or "", quote=False)
