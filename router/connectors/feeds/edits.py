"""Whether an item is an edit of one that has left the feed, or another story.

In doubt it is another story, since a repeat does less harm than a loss.
"""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from router.connectors.feeds.items import Traits

FIELDS = "link", "id", "body", "title", "date"  # the strongest evidence first
_MIN_SIMILARITY = 0.6
_DISTINCTIVE_CHARACTERS = 40  # a shorter body may recur by chance
_NUMBER = re.compile(r"\d+")


class _Comparison(NamedTuple):
    """A field that is missing or shared neither agrees nor differs."""

    agree: set[str]
    differ: set[str]
    title_kept: bool  # the same, or reworded
    body_kept: bool


class Evidence:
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
