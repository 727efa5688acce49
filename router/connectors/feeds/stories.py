"""For `collapse`: the stories that some feed has already brought."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from router.connectors.feeds.items import Item, Traits
from router.storage.records import Records
from router.storage.state import State

_KEPT_SECONDS = 7 * 86400
_HEADLINE_SECONDS = 86400  # further apart, one headline may stand over two stories
_HEADLINE_BYTES = 25  # a shorter one, such as "Morning briefing", is anyone's
_SWEEP_SECONDS = 3600


class Telling(NamedTuple):
    feed: str
    dated: float | None
    seen: float


class Stories:
    """A claim counts at once, and is recorded when the sink has the item."""

    def __init__(self, state: State, group: str) -> None:
        self._records = Records(state, f"feed stories {group}", Telling)
        self._told = self._records.all()
        self._next_sweep = 0.0

    def claim(
        self, feed: str, new: Sequence[Item], neighbours: Sequence[Item]
    ) -> tuple[list[Item], dict[str, Telling]]:
        """The items that no other feed has brought, and what to record of them."""
        uses = Counter(mark for item in neighbours for mark, _ in _marks(item.traits))
        now, first = time.time(), []
        claims: dict[str, Telling] = {}
        for item in new:
            telling = Telling(feed, item.time, now)
            marks = {mark: span for mark, span in _marks(item.traits) if uses[mark] == 1}
            if not any(self._is_told(mark, span, telling) for mark, span in marks.items()):
                first.append(item)
                claims |= dict.fromkeys(marks, telling)
        self._told |= claims
        return first, claims

    def record(self, claims: dict[str, Telling]) -> None:
        self._records.put(claims)

    def expire(self) -> list[str]:
        """The marks that have just become too old to count, for `forget`."""
        now = time.time()
        if now < self._next_sweep:
            return []
        self._next_sweep = now + _SWEEP_SECONDS
        old = [mark for mark, telling in self._told.items() if now - telling.seen > _KEPT_SECONDS]
        for mark in old:
            del self._told[mark]
        return old

    def forget(self, marks: list[str]) -> None:
        self._records.delete(marks)

    def _is_told(self, mark: str, span: float, telling: Telling) -> bool:
        told = self._told.get(mark)
        if told is None or told.feed == telling.feed:
            return False
        if told.dated and telling.dated:
            return abs(told.dated - telling.dated) <= span
        return telling.seen - told.seen <= span


def _marks(traits: Traits) -> Iterator[tuple[str, float]]:
    """Each with how far apart in time two tellings may be. Ids are no use: many feeds have a 1."""
    if traits.link:
        yield f"link {traits.link.hex()}", _KEPT_SECONDS
    if traits.title and traits.body:
        yield f"text {traits.title.hex()}{traits.body.hex()}", _KEPT_SECONDS
    if len(traits.title_start.encode()) >= _HEADLINE_BYTES:
        yield f"title {traits.title.hex()}", _HEADLINE_SECONDS
