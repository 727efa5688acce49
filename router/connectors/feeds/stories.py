"""For `collapse`: the stories that some feed has already brought."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from router.connectors.feeds.items import Item, Traits
from router.storage.records import Records
from router.storage.state import State

_KEPT_SECONDS = 7 * 86400
_HEADLINE_SECONDS = 86400  # later than this, the same headline may be another story
_HEADLINE_BYTES = 25  # a shorter one, such as "Morning briefing", is too common to match on
_SWEEP_SECONDS = 3600


class Appearance(NamedTuple):
    feed: str
    dated: float | None
    seen: float


class Stories:
    """A claimed story blocks its copies at once, but is saved only when the sink has it."""

    def __init__(self, state: State, group: str) -> None:
        self._records = Records(state, f"feed stories {group}", Appearance)
        self._known = self._records.all()
        self._next_sweep = 0.0

    def claim(
        self, feed: str, new: Sequence[Item], neighbours: Sequence[Item]
    ) -> tuple[list[Item], dict[str, Appearance]]:
        """The items that no other feed has brought, and what to record of them."""
        uses = Counter(key for item in neighbours for key, _ in _keys(item.traits))
        now, first = time.time(), []
        claims: dict[str, Appearance] = {}
        for item in new:
            appearance = Appearance(feed, item.time, now)
            keys = {key: span for key, span in _keys(item.traits) if uses[key] == 1}
            if not any(self._is_known(key, span, appearance) for key, span in keys.items()):
                first.append(item)
                claims |= dict.fromkeys(keys, appearance)
        self._known |= claims
        return first, claims

    def record(self, claims: dict[str, Appearance]) -> None:
        self._records.put(claims)

    def expire(self) -> list[str]:
        """The keys that have just become too old to count, for `forget`."""
        now = time.time()
        if now < self._next_sweep:
            return []
        self._next_sweep = now + _SWEEP_SECONDS
        old = [
            key for key, appearance in self._known.items() if now - appearance.seen > _KEPT_SECONDS
        ]
        for key in old:
            del self._known[key]
        return old

    def forget(self, keys: list[str]) -> None:
        self._records.delete(keys)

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
