"""Which of a feed's items have been seen before.

No one field can be trusted: ids are missing, shared, reused or made from the headline, and links
may all lead to the home page. So each item is paired with at most one remembered item, on the best
evidence first.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from router.connectors.feeds.items import Item, Traits
from router.storage.state import Records, State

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

        return _Comparison(
            agree,
            differ,
            is_kept("title", item.title_start, old.title_start),
            is_kept("body", item.body_start, old.body_start),
        )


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
    _pair(unpaired, gone, _whole, lambda *_: True)
    _pair(unpaired, gone, _undated, lambda item, _: any(_undated(item)))
    for field in FIELDS:
        _pair(unpaired, gone, attrgetter(field), evidence.is_edit)
    left = list(gone.values())[:REMEMBERED]
    left[_WITH_TEXT:] = (replace(old, title_start="", body_start="") for old in left[_WITH_TEXT:])
    return NewItems(list(unpaired), present + left)


def _pair(
    unpaired: dict[int, Traits],
    gone: dict[int, Traits],
    key: Callable[[Traits], Hashable],
    is_same: Callable[[Traits, Traits], bool],
) -> None:
    """Removes from both dicts each pair of items that share a key and pass `is_same`."""
    candidates: dict[Hashable, list[int]] = {}
    for index in reversed(gone):
        candidates.setdefault(key(gone[index]), []).append(index)
    for index, item in list(unpaired.items()):
        matches = candidates.get(key(item)) if key(item) else None
        if matches and is_same(item, gone[matches[-1]]):
            del unpaired[index], gone[matches.pop()]
