"""News agencies' XML: NewsML-G2, NewsML 1, NITF and the Reuters corpora's `newsitem`.

Most of such an item is metadata, so only the places listed here are read.
"""

from collections.abc import Iterator

from router.message import Message, content_id
from router.pipeline.read.feed.elements import Element, element_text, local_name
from router.pipeline.read.passages import joined

ROOTS = ("newsmessage", "newsml", "newsitem", "packageitem", "planningitem", "nitf")
_ITEMS = ROOTS[2:]
_ITEM_PARTS = frozenset("itemmeta contentmeta contentset newscomponent body text".split())

# Each place is `parent/element`, with `@attribute` if the value is in one. The best comes first.
_TITLES = (
    "contentmeta/headline newslines/headline hedline/hl1 newsitem/headline "
    "itemmeta/title head/title newsitem/title"
).split()
_TEXTS = frozenset(
    "contentmeta/description contentset/inlinexml contentset/inlinedata "
    "newslines/subheadline contentitem/datacontent newsitem/text newsitem/body "
    "hedline/hl2 body.head/abstract body/body.content html/body".split()
)
_WRAPPERS = ("nitf", "html")  # whole documents inside an item, with metadata of their own
_AUTHORS = (
    "contentmeta/by creator/name newslines/byline byline/person body.head/byline newsitem/byline"
).split()
_DATES = (
    "itemmeta/versioncreated contentmeta/contentcreated newsmanagement/thisrevisioncreated "
    "newsmanagement/firstcreated docdata/date.issue@norm docdata/date.release@norm"
).split()
_IDS = "newsidentifier/publicidentifier newsidentifier/newsitemid docdata/doc-id@id-string".split()

_Places = list[tuple[str, Element]]


def is_news_item(element: Element) -> bool:
    """Other XML may use these names too, with other elements inside."""
    return local_name(element) in _ITEMS and any(local_name(it) in _ITEM_PARTS for it in element)


def news_items(root: Element) -> list[Element]:
    """The outermost ones. A package only lists stories, so it counts only where there are none."""
    items, pending = [], [root]
    while pending:
        element = pending.pop()
        if is_news_item(element):
            items.append(element)
        else:
            pending.extend(reversed(element))
    return [item for item in items if local_name(item) != "packageitem"] or items


def news_message(item: Element) -> Message:
    places = list(_places(item))
    title = _first(places, _TITLES)
    texts = (element_text(element) for place, element in places if place in _TEXTS)
    body = joined(list(texts))
    own_id = item.get("guid") or item.get("itemid") or _first(places, _IDS)
    return Message(
        own_id.strip() or content_id(f"\n{title}\n{body}".encode()),
        title,
        body,
        _first(places, _AUTHORS),
        date=_first(places, _DATES) or item.get("date", ""),
    )


def _places(item: Element) -> Iterator[tuple[str, Element]]:
    """The elements in order, without looking inside those that are text."""
    pending = [(local_name(item), child) for child in reversed(item)]
    while pending:
        parent, element = pending.pop()
        name = local_name(element)
        place = f"{parent}/{name}"
        is_text = place in _TEXTS and not any(local_name(it) in _WRAPPERS for it in element)
        if is_text or place not in _TEXTS:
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
