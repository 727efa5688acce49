"""How far each feed has been routed, as the state file keeps it."""

from collections.abc import Collection, Sequence

import msgspec

from router.connectors.feeds.items import Traits
from router.storage.state import State


class PollState(msgspec.Struct, frozen=True):
    """What one poll of a feed leaves for the next."""

    listed_at: float
    was_read: bool = False
    has_failed: bool = False  # before it was first read
    conditions: dict[str, str] = {}
    conditional_polls: int = 0  # since the last full one
    not_before: float = 0.0  # from Retry-After
    public: bool = False


class Progress:
    def __init__(self, state: State, group: str) -> None:
        self._state = state
        self._standings, self._items = f"feeds {group}", f"feed items {group}"

    def resume(self, feeds: Collection[str], now: float) -> dict[str, PollState]:
        """A feed that is off the list may return as a private one. Its items stay known."""
        standings = {
            feed: msgspec.msgpack.decode(value, type=PollState)
            for feed, value in self._state.items(self._standings).items()
        }
        changed = {feed: PollState(now) for feed in feeds if feed not in standings}
        changed |= {
            feed: msgspec.structs.replace(standing, public=False)
            for feed, standing in standings.items()
            if standing.public and feed not in feeds
        }
        with self._state.transaction():
            for feed, standing in changed.items():
                self.record(feed, standing, None)
        return standings | changed

    def remembered(self, feed: str) -> list[Traits]:
        value = self._state.get(self._items, feed)
        return msgspec.msgpack.decode(value, type=list[Traits]) if value else []

    def record(self, feed: str, standing: PollState, remembered: Sequence[Traits] | None) -> None:
        self._state.put(self._standings, {feed: msgspec.msgpack.encode(standing)})
        if remembered is not None:
            self._state.put(self._items, {feed: msgspec.msgpack.encode(remembered)})
