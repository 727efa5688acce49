"""A feed's items, and which of them have been seen before.

No one field can be trusted: ids are missing, shared, reused or made from the headline, and links
may all lead to the home page. So each item is paired with at most one remembered item, on the best
evidence first.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from router.connectors.base import grouped
from router.connectors.feeds.fetching import Page
from router.message import Message, Refusal, content_id
from router.pipeline.read.dates import seconds
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_feed
from router.storage.state import Records, State

_TRACKING = re.compile(r"(?i)(?:(?:utm|at|mc|ns)_\w+|fbclid|gclid|cmpid|ocid|phpsessid)=")
_NOT_WORD = re.compile(r"\W+")
_START_CHARACTERS = 160

FIELDS = "link", "id", "body", "title", "date"  # the strongest evidence first
_MIN_SIMILARITY = 0.6
_DISTINCTIVE_CHARACTERS = 40  # a shorter body may recur by chance
_NUMBER = re.compile(r"\d+")

_KEPT_SECONDS = 7 * 86400
_HEADLINE_SECONDS = 86400  # later than this, the same headline may be another story
_HEADLINE_BYTES = 25  # a shorter one, such as "Morning briefing", is too common to match on
_SWEEP_SECONDS = 3600

REMEMBERED = 5000  # of the items that have left a feed
_WITH_TEXT = 200  # the others can no longer be edited, so their digests are enough

_whole = attrgetter(*FIELDS)
_undated = attrgetter("link", "id", "body", "title")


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
    as_json = msgspec.json.encode(replace(message, id=""))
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


class _Comparison(NamedTuple):
    """A field that is missing or shared neither agrees nor differs."""

    agree: set[str]
    differ: set[str]
    title_kept: bool  # the same, or reworded
    body_kept: bool


class Evidence:
    """Whether an item is an edit of one that has left the feed, or another story.

    In doubt it is another story, since a repeat does less harm than a loss.
    """

    def __init__(self, now: Sequence[Traits], before: Sequence[Traits]) -> None:
        # A feed of one item may reuse its id or link for ever, so they prove less there.
        self._has_several = len(now) > 1
        self._shared = {
            value
            for items in (now, before)
            for value, count in Counter((f, getattr(i, f)) for i in items for f in FIELDS).items()
            if count > 1
        }

    def is_edit(self, item: Traits, old: Traits) -> bool:
        found = self._compare(item, old)
        if {"id", "link"} <= found.agree:
            # A feed of one entry may reuse it for each day's news.
            is_rewritten = {"date", "body"} <= found.differ and not found.body_kept
            return self._has_several or not is_rewritten or "title" not in found.differ
        if "id" in found.agree:
            return self._keeping_its_id(found)
        if "link" in found.agree:
            return self._keeping_its_link(found)
        return self._by_text_alone(found, len(item.body_start) >= _DISTINCTIVE_CHARACTERS)

    def _keeping_its_id(self, found: _Comparison) -> bool:
        agree, differ, title_kept, body_kept = found
        if "link" not in differ:
            return title_kept or body_kept or (self._has_several and "date" in agree)
        if "date" in differ:
            return "body" in agree and title_kept
        return title_kept or (self._has_several and body_kept)

    def _keeping_its_link(self, found: _Comparison) -> bool:
        agree, differ, title_kept, body_kept = found
        if {"id", "date"} <= differ:  # the same headline on other text is the next edition
            return "body" in agree or ("title" in differ and (body_kept or title_kept))
        is_unique = self._has_several and "date" not in differ
        is_replaced = {"id", "body"} <= differ and "date" not in agree
        return title_kept or body_kept or (is_unique and not is_replaced)

    def _by_text_alone(self, found: _Comparison, has_distinctive_body: bool) -> bool:
        agree, differ, title_kept, body_kept = found
        if "date" in differ and differ & {"id", "link"}:  # the same alert may come twice
            return "body" in agree and "title" in differ and title_kept
        if "body" in agree:
            is_unique = self._has_several and "link" not in differ
            return title_kept or is_unique or (has_distinctive_body and "date" not in differ)
        if "link" in differ:  # made from the headline, if this is an edit
            return "date" in agree and title_kept and body_kept
        if "date" in differ or not title_kept:
            return False
        if "body" in differ:
            return body_kept or {"title", "date"} <= agree
        return bool(agree)

    def _compare(self, item: Traits, old: Traits) -> _Comparison:
        agree, differ = set(), set()
        for field in FIELDS:
            ours, theirs = getattr(item, field), getattr(old, field)
            if ours and theirs and ours != theirs:
                differ.add(field)
            elif ours and theirs and (field, ours) not in self._shared:
                agree.add(field)

        def is_kept(field: str, ours: str, theirs: str) -> bool:
            return field in agree or (field in differ and _is_reworded(ours, theirs))

        title_kept = is_kept("title", item.title_start, old.title_start)
        body_kept = is_kept("body", item.body_start, old.body_start)
        return _Comparison(agree, differ, title_kept, body_kept)


def _is_reworded(one: str, other: str) -> bool:
    """Episode 13 is no rewording of Episode 12."""
    ours, theirs = set(_NUMBER.findall(one)), set(_NUMBER.findall(other))
    if not (one and other) or (ours - theirs and theirs - ours):
        return False
    # By words, or by characters in scripts that have no spaces.
    a, b = (one.split(), other.split()) if " " in one and " " in other else (one, other)
    return SequenceMatcher(None, a, b, autojunk=False).ratio() >= _MIN_SIMILARITY


class Appearance(NamedTuple):
    feed: str
    dated: float | None
    seen: float


class Stories:
    """Which feed brought each story first, so that its copies in other feeds can be dropped."""

    def __init__(self, state: State, group: str) -> None:
        self._records = Records(state, f"feed stories {group}", Appearance)
        self._known = self._records.all()
        self._next_sweep = 0.0
        self._claims: dict[str, Appearance] = {}  # these two are of the latest `claim`
        self._expired: list[str] = []

    def claim(self, feed: str, new: Sequence[Item], neighbours: Sequence[Item]) -> list[Item]:
        """The items that no other feed has brought. Call `save` before the next claim."""
        uses = Counter(key for item in neighbours for key, _ in _keys(item.traits))
        now, first = time.time(), []
        self._claims, self._expired = {}, []
        for item in new:
            appearance = Appearance(feed, item.time, now)
            keys = {key: span for key, span in _keys(item.traits) if uses[key] == 1}
            if not any(self._is_known(key, span, appearance) for key, span in keys.items()):
                first.append(item)
                self._claims |= dict.fromkeys(keys, appearance)
        self._known |= self._claims
        if now >= self._next_sweep:
            self._next_sweep, oldest = now + _SWEEP_SECONDS, now - _KEPT_SECONDS
            self._expired = [key for key, it in self._known.items() if it.seen < oldest]
            self._known = {key: it for key, it in self._known.items() if it.seen >= oldest}
        return first

    def save(self) -> None:
        self._records.delete(self._expired)
        self._records.put(self._claims)

    def _is_known(self, key: str, span: float, appearance: Appearance) -> bool:
        known = self._known.get(key)
        if known is None or known.feed == appearance.feed:
            return False
        if known.dated and appearance.dated:
            return abs(known.dated - appearance.dated) <= span
        return appearance.seen - known.seen <= span


def _keys(traits: Traits) -> Iterator[tuple[str, float]]:
    """Each key, with the seconds within which it matches. Ids are unique only within a feed."""
    if traits.link:
        yield f"link {traits.link.hex()}", _KEPT_SECONDS
    if traits.title and traits.body:
        yield f"text {traits.title.hex()}{traits.body.hex()}", _KEPT_SECONDS
    if len(traits.title_start.encode()) >= _HEADLINE_BYTES:
        yield f"title {traits.title.hex()}", _HEADLINE_SECONDS


class NewItems(NamedTuple):
    indexes: list[int]  # among the items now in the feed
    remembered: list[Traits]  # for the next poll, the most recent first


def find_new(now: Sequence[Traits], before: Sequence[Traits]) -> NewItems:
    first_indexes = {_whole(traits): index for index, traits in reversed(list(enumerate(now)))}
    unpaired = {index: now[index] for index in sorted(first_indexes.values())}
    present, gone = list(unpaired.values()), dict(enumerate(before))
    evidence = Evidence(present, before)

    def pair(key: Callable[[Traits], Hashable], is_same: Callable[[Traits, Traits], bool]) -> None:
        """Removes from both dicts each pair of items that share a key and pass `is_same`."""
        candidates = grouped(reversed(gone), lambda index: [key(gone[index])])
        for index, item in list(unpaired.items()):
            matches = candidates.get(key(item)) if key(item) else None
            if matches and is_same(item, gone[matches[-1]]):
                del unpaired[index], gone[matches.pop()]

    pair(_whole, lambda *_: True)
    pair(_undated, lambda item, _: any(_undated(item)))
    for field in FIELDS:
        pair(attrgetter(field), evidence.is_edit)
    left = list(gone.values())[:REMEMBERED]
    left[_WITH_TEXT:] = (replace(old, title_start="", body_start="") for old in left[_WITH_TEXT:])
    return NewItems(list(unpaired), present + left)
