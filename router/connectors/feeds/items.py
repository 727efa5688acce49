"""A fetched document as items, oldest first."""

import re
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from router.connectors.feeds.fetching import Page
from router.message import Message, Refusal, content_id
from router.pipeline.read.dates import seconds
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_feed

_TRACKING = re.compile(r"(?i)(?:(?:utm|at|mc|ns)_\w+|fbclid|gclid|cmpid|ocid|phpsessid)=")
_NOT_WORD = re.compile(r"\W+")
_START_CHARACTERS = 160


class Traits(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What an item is recognised by. A digest is empty where the item lacks the field.

    Its `repr` is hashed into the header `router.source`, so its names must not change.
    """

    id: bytes
    link: bytes
    title: bytes
    body: bytes
    date: bytes
    title_start: str = ""  # these tell an edit from another story
    body_start: str = ""


class Item(NamedTuple):
    raw: bytes  # a feed of this item alone
    traits: Traits
    time: float | None


def items_in(page: Page, address: str) -> list[Item]:
    """Raises RouterError if the page is no feed."""
    raws = split_feed(page.content, address, page.charset, page.address)
    raws.reverse()  # feeds put the newest on top
    items = list(map(_item, raws, Reader().read_many(raws)))
    if all(item.time for item in items):
        items.sort(key=lambda item: item.time or 0)
    return items


def digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest() if text else b""


def _item(raw: bytes, message: Message | Refusal) -> Item:
    if isinstance(message, Refusal):  # it still goes on, to become a dead letter
        return Item(raw, Traits(digest(message.id), b"", b"", b"", b""), None)
    title, body, time = _normalized(message.title), _normalized(message.body), seconds(message.date)
    own_id = _own_id(message)
    if not (own_id or message.link or title or body):
        own_id = content_id(raw)  # a picture or a recording, and nothing else
    traits = Traits(
        id=digest(own_id),
        link=digest(_canonical(message.link)),
        title=digest(title),
        body=digest(body),
        date=digest(str(time or message.date)),
        title_start=title[:_START_CHARACTERS],
        body_start=body[:_START_CHARACTERS],
    )
    return Item(raw, traits, time)


def _own_id(message: Message) -> str:
    """Empty where the reader made one up from the content."""
    as_xml = f"{message.link}\n{message.title}\n{message.body}".encode()
    as_json = msgspec.json.encode(msgspec.structs.replace(message, id=""))
    return "" if message.id in (content_id(as_xml), content_id(as_json)) else message.id


def _normalized(text: str) -> str:
    return _NOT_WORD.sub(" ", text).strip().casefold() or text.strip()


def _canonical(link: str) -> str:
    """Without what varies between two links to one page."""
    try:
        parts = urlsplit(link)
    except ValueError:
        return link
    query = "&".join(pair for pair in parts.query.split("&") if not _TRACKING.match(pair))
    host = parts.netloc.lower().removeprefix("www.")
    return link and f"{host}{parts.path.rstrip('/')}?{query}#{parts.fragment}"
