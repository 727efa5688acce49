"""Finds a feed's own XML elements, and the text that each holds."""

import re
from collections.abc import Iterator
from functools import lru_cache
from html import escape
from typing import TypeAlias

from lxml import etree

from router.pipeline.read.html.markup import readable
from router.pipeline.read.mail.transfer import loose_base64
from router.storage.text import decode, fix_mojibake

Element: TypeAlias = etree._Element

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
