"""How far each feed has been routed, as the state file keeps it."""

from collections.abc import Collection, Sequence

import msgspec

from router.connectors.feeds.items import Traits
from router.storage.records import Records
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
        self._polls = Records(state, f"feeds {group}", PollState)
        self._items = Records(state, f"feed items {group}", list[Traits])

    def resume(self, feeds: Collection[str], now: float) -> dict[str, PollState]:
        """A feed that is off the list may return as a private one. Its items stay known."""
        polls = self._polls.all()
        changed = {feed: PollState(now) for feed in feeds if feed not in polls}
        changed |= {
            feed: msgspec.structs.replace(poll, public=False)
            for feed, poll in polls.items()
            if poll.public and feed not in feeds
        }
        self._polls.put(changed)
        return polls | changed

    def remembered(self, feed: str) -> list[Traits]:
        return self._items.get(feed) or []

    def record(self, feed: str, poll: PollState, remembered: Sequence[Traits] | None) -> None:
        self._polls.put({feed: poll})
        if remembered is not None:
            self._items.put({feed: list(remembered)})
