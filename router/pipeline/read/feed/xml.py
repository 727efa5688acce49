"""Parses RSS, Atom and NewsML as they are published, which is often not well-formed XML."""

import re
from html import unescape
from html.entities import html5
from typing import NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from router.pipeline.read.feed import newsml
from router.pipeline.read.feed.elements import Element, is_foreign, local_name
from router.pipeline.read.html.markup import TERMINAL_CODE
from router.pipeline.read.limits import MAX_ITEMS, Unreadable, too_deep

_XML_DEPTH = 2048  # libxml2's own limit
_SUBSET = r"""\[(?:[^\]"'<]++|<!--.*?(?:-->|\Z)|"[^"]*+"|'[^']*+'|[^\]]|)*+\]?"""
_DOCTYPE = rf"<!DOCTYPE[^\[>]*+(?:{_SUBSET}|)[^>]*+>?"
_PROLOG = re.compile(
    rf"(?:[\s\ufeff\0]++|<\?[^>]*+>?|<!--.*?(?:-->|\Z)|{_DOCTYPE}|)*+", re.DOTALL | re.IGNORECASE
)
_ROOTS = ("rss", "feed", "rdf", "channel", "item", "entry", *newsml.ROOTS)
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
    root: Element
    items: list[Element]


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
    is_news = opening[1].lower() in newsml.ROOTS
    if is_news:
        items = newsml.news_items(root)
    else:
        # Where an end tag was missing, later items have landed inside earlier ones.
        items = list(filter(_is_item, root.iter())) if is_damaged else _outermost_items(root)
    if len(items) > MAX_ITEMS:
        raise Unreadable("too_many_parts", f"the feed has more than {MAX_ITEMS:,} items")
    return XmlFeed(root, items) if (items if is_news else _is_feed(root, items)) else None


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


def _outermost_items(root: Element) -> list[Element]:
    items, pending = [], [root]
    while pending:
        element = pending.pop()
        if _is_item(element):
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
        return any(local_name(child) in known for child in root)
    return (
        local_name(root) != "rdf"
        or any(local_name(child) == "channel" for child in root)
        or bool(items)
    )


def _recovered(text: str, declared: set[str]) -> Element:
    def mend(found: re.Match[str]) -> str:
        literal, reference = found.groups()
        if reference is None:
            return escape(literal or "")
        if reference[:-1] in declared and reference not in html5:
            return " "
        known = reference.startswith("#") or reference in html5
        character = unescape(found[0]) if known else found[0]
        return without_illegal(escape(character, {'"': "&quot;", "'": "&apos;"}))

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
