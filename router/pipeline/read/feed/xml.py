"""Parses RSS, Atom and NewsML as they are published, which is often not well-formed XML."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from html import escape, unescape
from html.entities import html5
from typing import NamedTuple, TypeAlias

from lxml import etree

from router.pipeline.read.html.markup import TERMINAL_CODE, readable
from router.pipeline.read.limits import MAX_ITEMS, Unreadable, too_deep
from router.pipeline.read.mail.transfer import loose_base64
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
        root = etree.fromstring(text[start:].encode(), _parser(recover=False))
        is_damaged = False
    except etree.XMLSyntaxError:
        root = _recovered(text[start:], set(_DECLARED_ENTITY.findall(text, 0, start)))
        is_damaged = True
    if is_news := opening[1].lower() in _NEWS_ROOTS:
        items = _outermost(root, is_news_item)
        # A package only lists stories, so it counts only where there are none.
        items = [item for item in items if local_name(item) != "packageitem"] or items
    else:
        # Where an end tag was missing, later items have landed inside earlier ones.
        items = list(filter(_is_item, root.iter())) if is_damaged else _outermost(root, _is_item)
    if len(items) > MAX_ITEMS:
        raise Unreadable("too_many_parts", f"the feed has more than {MAX_ITEMS:,} items")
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


def _parser(*, recover: bool) -> etree.XMLParser:
    return etree.XMLParser(
        recover=recover, resolve_entities=False, no_network=True, huge_tree=True, collect_ids=False
    )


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

    def as_escaped_html(field: re.Match[str]) -> str:
        return f"{field[1]}{field[3].replace('<', '&lt;')}</{field[2]}>"

    text = _ILLEGAL_SPACE_REFERENCE.sub(" ", without_illegal(text))
    text = _LITERAL_OR_REFERENCE.sub(mend, text).replace("]]>", "]]&gt;")
    text = _STRAY_BRACKET.sub("&lt;", _TEXT_FIELD.sub(as_escaped_html, text))
    parser = _parser(recover=True)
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


# Extensions whose `description`, `summary`, `content` and so on belong to the item.
_KNOWN_ADDRESS = re.compile(
    r"purl\.org/(?:rss|dc|atom)|w3\.org/(?:2005/atom|1999/xhtml)|userland\.com|netscape\.com"
    r"|/mrss|itunes\.com|play-podcasts|yandex\.|prismstandard\.org",
    re.IGNORECASE,
)
# The same, for feeds that use a prefix without declaring it.
_KNOWN_PREFIXES = frozenset(
    "atom a10 content dc dcterms googleplay itunes media prism turbo xhtml yandex".split()
)


def local_name(element: Element) -> str:
    """Lower-case, and empty for a comment."""
    tag = element.tag
    return tag.rpartition("}")[2].rpartition(":")[2].lower() if isinstance(tag, str) else ""


def namespace(element: Element) -> str:
    """Its address, or its prefix if that was never declared. Empty if it has neither."""
    address, brace, name = element.tag.rpartition("}")
    prefix = name.rpartition(":")[0]
    return prefix or (address[1:] if brace else "")


def is_foreign(element: Element, parent: Element) -> bool:
    own = namespace(element)
    return bool(own) and own != namespace(parent) and not _is_known(own)


@lru_cache(maxsize=256)
def _is_known(name: str) -> bool:
    return name.lower() in _KNOWN_PREFIXES or _KNOWN_ADDRESS.search(name) is not None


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
            attributes = "".join(
                f' {key}="{escape(value)}"'
                for key in ("style", "class", "id", "hidden")
                if (value := element.get(key)) is not None
            )
            yield f"<{tag}{attributes}>{escape(element.text or '', quote=False)}"
        elif element is not parent:
            yield f"</{tag}>" if name else ""
            yield escape(element.tail or "", quote=False)
