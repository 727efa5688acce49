"""Tells a feed's own elements from those of an unrelated extension that uses the same names."""

import re
from functools import lru_cache
from typing import TypeAlias

from lxml import etree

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
