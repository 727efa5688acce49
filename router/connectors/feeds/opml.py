"""The list of feeds that a feed reader exports."""

import re
from collections.abc import Iterator
from html import unescape
from html.entities import html5
from pathlib import Path
from typing import NamedTuple, cast
from xml.sax.saxutils import escape

from lxml import etree

from router.connectors.feeds.connector import web_address
from router.errors import RouterError
from router.pipeline.read.feed.items import Element, after_prolog, local_name, without_illegal
from router.storage.text import read_text
from router.unicode import clean

_VALUE_OR_NO_BREAK_SPACE = re.compile(r'=\s*+("[^"]*")|\xa0')
_REFERENCE = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{1,40};|)")
_PLAIN_LIST = re.compile(r"(?i)\s*+(?:#[^\r\n]*+\s*+)*+(?:https?|feed)://")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_END = re.compile(r"(?is)(</opml\s*>)(?!.*<outline).*")


class Subscription(NamedTuple):
    address: str
    name: str
    folders: tuple[str, ...]  # those that it is in, each written as outer/inner


class Outline(NamedTuple):
    subscriptions: list[Subscription]
    unusable_lines: list[int]  # of feeds whose address is not http or https


def read_opml(path: Path) -> Outline:
    """A file with one address a line will do as well."""
    text = read_text(path, "the OPML file").text
    if _PLAIN_LIST.match(text):
        return _plain_list(text, path)
    found: dict[str, Subscription] = {}
    unusable = []
    feeds = list(_feeds(_root(text, path), ()))
    wrapped = _wrapper_depth([parents for _, parents in feeds])
    for element, parents in feeds:
        try:
            address = web_address(_address(element))
        except ValueError:
            unusable.append(cast(int, element.sourceline))
            continue
        folders = ["/".join(parents[wrapped:])] if parents[wrapped:] else _categories(element)
        known = found.get(address) or Subscription(address, _name(element), ())
        found[address] = known._replace(folders=tuple(dict.fromkeys([*known.folders, *folders])))
    if not found:
        raise RouterError(f"{path}: lists no feed with an http or https xmlUrl")
    return Outline(list(found.values()), unusable)


def _plain_list(text: str, path: Path) -> Outline:
    addresses = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if written := _COMMENT.sub("", line).strip():
                addresses.append(web_address(written))
        except ValueError as error:
            raise RouterError(f"{path}:{number}: the address {error}") from None
    return Outline([Subscription(it, "", ()) for it in dict.fromkeys(addresses)], [])


def _root(text: str, path: Path) -> Element:
    start = after_prolog(text)  # a DOCTYPE goes unread, so no entity is ever defined
    if text[start : start + 5].lower() != "<opml":
        raise RouterError(f"{path}: is not OPML; export the subscriptions from a feed reader")
    same_lines = "\n" * text.count("\n", 0, start) + _mended(text[start:])
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        # A parser that recovered from a missing end tag would put feeds in the wrong folder.
        return etree.fromstring(same_lines.encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        raise RouterError(f"{path}:{error.lineno}: is damaged: {error.msg}") from None


def _mended(text: str) -> str:
    """Exporters and editors leave bare ampersands, HTML in attributes and HTML's entities."""

    def reference(found: re.Match[str]) -> str:
        is_known = found[1].startswith("#") or found[1] in html5
        return escape(unescape(found[0]) if is_known else found[0], {'"': "&quot;", "'": "&apos;"})

    def value(found: re.Match[str]) -> str:
        return found[0].replace("<", "&lt;") if found[1] else " "

    text = _VALUE_OR_NO_BREAK_SPACE.sub(value, _END.sub(r"\1", text))
    return without_illegal(_REFERENCE.sub(reference, text))


def _feeds(parent: Element, folders: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    for element in parent:
        if not local_name(element) or _attribute(element, "iscomment").lower() == "true":
            continue
        is_outline = local_name(element) == "outline"
        if is_outline and _address(element):
            yield element, folders
        is_folder = is_outline and not _address(element) and _name(element)
        yield from _feeds(element, (*folders, _name(element)) if is_folder else folders)


def _wrapper_depth(paths: list[tuple[str, ...]]) -> int:
    """How many folders, such as Subscriptions, merely enclose all the others."""
    depth = 0
    while len({it[: depth + 1] for it in paths}) == 1 and any(it[depth + 1 :] for it in paths):
        depth += 1
    return depth


def _categories(element: Element) -> list[str]:
    """Readers that have tags and no folders write category="/News/World,/Daily"."""
    written = _attribute(element, "category").split(",")
    return [name for each in written if (name := clean(each).strip("/ "))]


def _address(element: Element) -> str:
    is_feed = _attribute(element, "type").lower() in ("rss", "atom")
    return _attribute(element, "xmlurl") or (_attribute(element, "url") if is_feed else "")


def _name(element: Element) -> str:
    return clean(_attribute(element, "text") or _attribute(element, "title"))


def _attribute(element: Element, name: str) -> str:
    return next((str(value).strip() for key, value in element.items() if key.lower() == name), "")
