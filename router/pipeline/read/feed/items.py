"""Parses feeds as they are published, which is often not well-formed, and reads their items."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from html import escape, unescape
from html.entities import html5
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import urljoin

from lxml import etree

from router.message import Message, content_id
from router.pipeline.read.html import TERMINAL_CODE, readable
from router.pipeline.read.limits import MAX_ITEMS, Unreadable, check_count, too_deep
from router.pipeline.read.mail.headers import name_and_address
from router.pipeline.read.mail.transfer import loose_base64
from router.pipeline.read.passages import joined
from router.storage.text import decode, fix_mojibake

Element: TypeAlias = etree._Element

_XML_DEPTH = 2048  # libxml2's own limit
_SUBSET = r"""\[(?:[^\]"'<]++|<!--.*?(?:-->|\Z)|"[^"]*+"|'[^']*+'|[^\]]|)*+\]?"""
_DOCTYPE = rf"<!DOCTYPE[^\[>]*+(?:{_SUBSET}|)[^>]*+>?"
_PROLOG = re.compile(
    rf"(?:[\s\ufeff\0]++|<\?[^>]*+>?|<!--.*?(?:-->|\Z)|{_DOCTYPE}|)*+", re.DOTALL | re.IGNORECASE
)
_MAX_ADDRESS = 2000
_NEWS_ITEMS = ("newsitem", "packageitem", "planningitem", "nitf")
_NEWS_ROOTS = ("newsmessage", "newsml", *_NEWS_ITEMS)
_NEWS_PARTS = frozenset("itemmeta contentmeta contentset newscomponent body text".split())
_ROOTS = ("rss", "feed", "rdf", "channel", "item", "entry", *_NEWS_ROOTS)
ROOT = re.compile(rf"<(?:[\w-]{{1,20}}:)?({'|'.join(_ROOTS)})[\s>/]", re.IGNORECASE)
_DECLARED_ENTITY = re.compile(r"<!ENTITY\s+([\w.:-]+)")
# XML forbids both kinds. The first are breaks, and the others stray into the middle of words.
_ILLEGAL_SPACE = re.compile("[\x0b\x0c\x1c-\x1e]")
_ILLEGAL = re.compile("[\0-\x08\x0e-\x1b\x1f\ufffe\uffff]")
_ILLEGAL_SPACE_REFERENCE = re.compile(r"&#0*(?:1[12]|2[89]|30|x0*(?:[bc]|1[c-e]));", re.IGNORECASE)
_LITERAL_OR_REFERENCE = re.compile(
    r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<\?xml\s[^<>]*+>"
    r"|&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[\w.:-]{1,40};|)",
    re.DOTALL,
)
_TEXT_FIELD = re.compile(
    r"(<((?:\w{1,20}:)?(?:title|description|encoded|summary)|content)(?:\s[^<>]*+|)(?<!/)>)"
    r"(.*?)(?:</\2\s*>|(?=</(?:item|entry)>)|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_ENDLESS_ADDRESS = re.compile(
    r"""xml(?:ns[\w:.-]{0,99}+|:base)\s*+=\s*+(?:"[^"<]{2001}|'[^'<]{2001})"""
)
_parser = partial(
    etree.XMLParser, resolve_entities=False, no_network=True, huge_tree=True, collect_ids=False
)
_STRICT_PARSER = _parser()  # threads take turns with it
_STRAY_BRACKET = re.compile(r"<(?![A-Za-z_/])")


class XmlFeed(NamedTuple):
    items: list[Element]
    title: str
    address: str  # its own, if it states one


def after_prolog(text: str) -> int:
    found = _PROLOG.match(text)
    return found.end() if found else 0


def parse_feed(text: str) -> XmlFeed | None:
    """None if `text` is no feed. The DOCTYPE is cut off unread, so no entity is ever defined."""
    start = after_prolog(text)
    opening = ROOT.match(text, start)
    if not opening:
        return None
    if _ENDLESS_ADDRESS.search(text):  # it would be copied for every element
        raise Unreadable("too_large", "a namespace or base address has over 2,000 characters")
    try:
        root, is_damaged = etree.fromstring(text[start:].encode(), _STRICT_PARSER), False
    except etree.XMLSyntaxError:
        declared = set(_DECLARED_ENTITY.findall(text, 0, start))
        root, is_damaged = _recovered(text[start:], declared), True
    if is_news := opening[1].lower() in _NEWS_ROOTS:
        items = _outermost(root, is_news_item)
        # A package only lists stories, so it counts only where there are none.
        items = [item for item in items if local_name(item) != "packageitem"] or items
    else:
        # Where an end tag was missing, later items have landed inside earlier ones.
        items = list(filter(_is_item, root.iter())) if is_damaged else _outermost(root, _is_item)
    check_count(len(items), MAX_ITEMS, "the feed", "items")
    if not (items if is_news else _is_feed(root, items)):
        return None
    channel = next((child for child in root if local_name(child) == "channel"), root)
    about = [] if items[:1] == [root] else [(local_name(child), child) for child in channel]
    title = next((it.text for name, it in about if name == "title" and it.text), "")
    links = (it for name, it in about if name == "link" and it.get("rel") == "self")
    addresses = (link.get("href", "").strip() for link in links)
    return XmlFeed(items, title, next((it for it in addresses if len(it) <= _MAX_ADDRESS), ""))


def without_illegal(text: str) -> str:
    """Without the control characters that XML forbids."""
    return _ILLEGAL.sub("", _ILLEGAL_SPACE.sub(" ", TERMINAL_CODE.sub("", text)))


def _is_item(element: Element) -> bool:
    if local_name(element) not in ("item", "entry"):
        return False
    parent = element.getparent()
    has_prefix = element.prefix or ":" in element.tag.rpartition("}")[2]
    return parent is None or not (has_prefix and is_foreign(element, parent))


def is_news_item(element: Element) -> bool:
    """Other XML may use these names too, with other elements inside."""
    return local_name(element) in _NEWS_ITEMS and any(local_name(c) in _NEWS_PARTS for c in element)


def _outermost(root: Element, is_item: Callable[[Element], bool]) -> list[Element]:
    items, pending = [], [root]
    while pending:
        element = pending.pop()
        if is_item(element):
            items.append(element)
        else:
            pending.extend(reversed(element))
    return items


def _is_feed(root: Element, items: list[Element]) -> bool:
    """Other kinds of XML, and prose about feeds, use these names too."""
    if (root.text or "").strip() and not items:
        return False
    if local_name(root) in ("item", "entry"):
        known = {"title", "description", "summary", "content", "encoded", "guid", "link"}
        return not known.isdisjoint(map(local_name, root))
    return bool(items) or local_name(root) != "rdf" or "channel" in map(local_name, root)


def _recovered(text: str, declared: set[str]) -> Element:
    def mend(found: re.Match[str]) -> str:
        literal, reference = found.groups()
        if reference is None:
            return escape(literal or "", quote=False)
        if reference[:-1] in declared and reference not in html5:
            return " "
        known = reference.startswith("#") or reference in html5
        character = unescape(found[0]) if known else found[0]
        return without_illegal(escape(character))

    text = _ILLEGAL_SPACE_REFERENCE.sub(" ", without_illegal(text))
    text = _LITERAL_OR_REFERENCE.sub(mend, text).replace("]]>", "]]&gt;")
    text = _TEXT_FIELD.sub(lambda it: f"{it[1]}{it[3].replace('<', '&lt;')}</{it[2]}>", text)
    text = _STRAY_BRACKET.sub("&lt;", text)
    parser = _parser(recover=True)  # a new one, for its log of errors
    # The wrappers keep whatever follows the first root, or a few end tags too many.
    outer = etree.fromstring(f"{'<w>' * 64}{text}".encode(), parser)
    if any("depth" in error.message for error in parser.error_log):
        raise too_deep("the XML", _XML_DEPTH)
    roots = [element for wrapper in outer.iter("w") for element in wrapper if element.tag != "w"]
    if len(roots) == 1:
        return roots[0]
    first = roots[0] if roots and local_name(roots[0]) not in ("item", "entry") else None
    root = etree.Element("channel") if first is None else first
    root.extend(element for element in roots if element is not root)
    return root


# Extensions whose `description`, `summary`, `content` and so on belong to the item: by address,
# or by prefix for feeds that use one without declaring it.
_KNOWN_NAMESPACE = re.compile(
    r"purl\.org/(?:rss|dc|atom)|w3\.org/(?:2005/atom|1999/xhtml)|userland\.com|netscape\.com"
    r"|/mrss|itunes\.com|play-podcasts|yandex\.|prismstandard\.org"
    r"|\A(?:atom|a10|content|dc|dcterms|googleplay|itunes|media|prism|turbo|xhtml|yandex)\Z",
    re.IGNORECASE,
)


def local_name(element: Element) -> str:
    """Lower-case, and empty for a comment."""
    tag = element.tag
    return tag.rpartition("}")[2].rpartition(":")[2].lower() if isinstance(tag, str) else ""


def namespace(element: Element) -> str:
    """Its address, or its prefix if that was never declared. Empty if it has neither."""
    address, _, name = element.tag.rpartition("}")
    return name.rpartition(":")[0] or address[1:]


def is_foreign(element: Element, parent: Element) -> bool:
    own = namespace(element)
    return bool(own) and own != namespace(parent) and not _KNOWN_NAMESPACE.search(own)


# Labels, rights and credits, which NITF puts among its text.
_METADATA = frozenset(
    "docdata tobject pubdata revision-history copyrite rights credit distributor series "
    "media-metadata media-object media-producer body.end".split()
)
_NITF_BLOCKS = frozenset("abstract block bq byline dateline fn hl1 hl2 media-caption note".split())


def element_text(element: Element) -> str:
    kind = (element.get("type") or element.get("contenttype") or "").lower()
    if "/" in kind and not kind.startswith("text/") and "xml" not in kind:
        return ""  # an image or the like, in base64
    if len(element):
        is_html = "xml" not in kind or any(name in kind for name in ("html", "svg", "mathml"))
        return readable(fix_mojibake("".join(_as_html(element, is_html))), is_html=True)
    text = element.text or ""
    if "base64" in (element.get("mode") or element.get("encoding") or ""):
        text = decode(loose_base64(text.encode()))
    return readable(fix_mojibake(text), is_html="html" in kind and "<" in text)


def _as_html(parent: Element, is_html: bool) -> Iterator[str]:
    """Child elements as HTML, without the namespace prefixes that would disguise their tags.

    In XML of another kind, every element separates words.
    """
    for event, element in etree.iterwalk(parent, events=("start", "end", "comment", "pi")):
        name = local_name(element)
        keeps_name = is_html and element is not parent and name not in _NITF_BLOCKS
        tag = "template" if name in _METADATA else name if keeps_name else "div"  # never shown
        if event == "start":
            styling = (key for key in ("style", "class", "id", "hidden") if key in element.attrib)
            attributes = "".join(f' {key}="{escape(element.get(key, ""))}"' for key in styling)
            yield f"<{tag}{attributes}>{escape(element.text or '', quote=False)}"
        elif element is not parent:
            yield f"</{tag}>" if name else ""
            yield escape(element.tail or "", quote=False)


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
    check_count(len(items), MAX_ITEMS, "the feed", "items")
    return items


XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
# Names that mean the whole story, in whatever namespace.
FULL_TEXTS = ("fulltext", "full-text", "full_text", "fullitem", "articlebody")
_USUAL_TEXTS = "subtitle summary description abstract encoded content body text".split()
_TEXTS = (*_USUAL_TEXTS, *FULL_TEXTS, "article", "story")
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
    with suppress(ValueError):  # a malformed address stays as it was written
        for base in bases:
            link = link if "://" in link[:10] else urljoin(base, link)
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
    texts = [(name, element) for name in _TEXTS for element in children.get(name, ())]
    own = [it for name, it in texts if name in FULL_TEXTS or not is_foreign(it, item)]
    return joined(map(element_text, own)) or joined(element_text(it) for _, it in texts)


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
        for element in (element for place, element in places if place == name):
            value = element.get(attribute, "") if attribute else element_text(element)
            if value.strip():
                return " ".join(value.split())
    return ""
