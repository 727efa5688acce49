"""Which of a feed's items have been seen before.

No one field can be trusted: ids are missing, shared, reused or made from the headline, and links
may all lead to the home page. So each item is paired with at most one remembered item, on the best
evidence first.
"""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from router.connectors.feeds.edits import FIELDS, Evidence
from router.connectors.feeds.items import Traits

REMEMBERED = 5000  # of the items that have left a feed
_WITH_TEXT = 200  # the others can no longer be edited, so their digests are enough

_whole = attrgetter(*FIELDS)
_undated = attrgetter("link", "id", "body", "title")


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
