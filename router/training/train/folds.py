"""Which messages are held out from which, so that held-out quality foretells the future's."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from router.kernels.arrays import Doubles, Floats, Longs
from router.training.datasets.example import Example

FOLDS = 4
_FIRST_HELD_OUT = 0.4  # forward in time, the earliest messages only ever train
_DATED_SHARE = 0.9
_MOST_UNSEEN = 0.2  # the share of held-out messages whose topic may be new to their fold
_SHORTEST_BODY = 80  # a shorter one, such as "Thanks", is no sign of a copy
_TAG = re.compile(r"\[[^\]]{1,40}\]")  # a list's or a queue's, which may stand before "Re:"
_REPLY = re.compile(r"^(?:(?:re|fwd?|aw|wg|sv|tr) ?: ?)+")


class Fold(NamedTuple):
    train: Longs
    held_out: Longs


class Split(NamedTuple):
    folds: list[Fold]
    recency: Doubles | None  # 0 for the oldest message, 1 for the newest; None without dates


def split(examples: Sequence[Example]) -> Split:
    """Forward in time where messages have dates, else by topic. Copies stay on one side."""
    if not examples:
        return Split([], None)
    times = np.array([-np.inf if it.time is None else it.time for it in examples])
    dated = np.isfinite(times).mean() >= _DATED_SHARE and len(np.unique(times)) > 2 * FOLDS
    if not dated:
        return Split(by_topic(examples), None)

    topics, groups = _first_topics(examples), _groups(examples, threads=False)
    recency = ranks_within(np.zeros_like(topics), times)
    folds = _forward(recency, groups)
    unseen = [~np.isin(topics[fold.held_out], topics[fold.train]) for fold in folds]
    if not folds or np.concatenate(unseen).mean() > _MOST_UNSEEN:
        # Each topic was collected at its own time, so each goes forward by itself.
        recency = ranks_within(topics, times)
        folds = _forward(recency, groups)
    return Split(folds, recency)


def by_topic(examples: Sequence[Example]) -> list[Fold]:
    """Folds that hold out every example once, and a like share of each topic."""
    parts = _dealt(_groups(examples, threads=True), _first_topics(examples))
    return _usable(
        [Fold(np.flatnonzero(parts != n), np.flatnonzero(parts == n)) for n in range(FOLDS)]
    )


def _first_topics(examples: Sequence[Example]) -> Longs:
    return np.unique([min(it.topics, default="") for it in examples], return_inverse=True)[1]


def _forward(recency: Doubles, groups: Longs) -> list[Fold]:
    earliest = np.ones(groups.max() + 1)
    np.minimum.at(earliest, groups, recency)
    parts = np.floor((earliest[groups] - _FIRST_HELD_OUT) / (1 - _FIRST_HELD_OUT) * FOLDS)
    return _usable(
        [Fold(np.flatnonzero(parts < n), np.flatnonzero(parts == n)) for n in range(FOLDS)]
    )


def _usable(folds: list[Fold]) -> list[Fold]:
    return [fold for fold in folds if len(fold.train) and len(fold.held_out)]


def ranks_within(groups: Longs, values: Doubles | Floats | Longs) -> Doubles:
    """Each value's rank in its group, from 0 up to 1."""
    order, sizes = np.lexsort((values, groups)), np.bincount(groups)
    ranks = np.empty(len(values))
    ranks[order] = np.arange(len(values)) - (np.cumsum(sizes) - sizes)[groups[order]]
    return np.asarray(ranks / sizes[groups])


def _dealt(groups: Longs, topics: Longs) -> Longs:
    """Deal the groups out like cards, topic after topic."""
    _, leaders = np.unique(groups, return_index=True)
    order = np.lexsort((np.random.RandomState(0).permutation(len(leaders)), topics[leaders]))
    return np.asarray((np.argsort(order) % FOLDS)[groups])


def _groups(examples: Sequence[Example], *, threads: bool) -> Longs:
    """Without dates, a reply would give away its thread's topic, so threads stay together too."""
    titles = [" ".join(_TAG.sub("", it.message.title).casefold().split()) for it in examples]
    replied = {_REPLY.sub("", title) for title in titles if threads and _REPLY.match(title)} - {""}
    first_with: dict[tuple[str, str | int], int] = {}
    links = [
        (index, first_with.setdefault(mark, index))
        for index, (example, title) in enumerate(zip(examples, titles, strict=True))
        for mark in _marks(example, _REPLY.sub("", title), replied)
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), (len(examples),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _marks(example: Example, title: str, replied: set[str]) -> Iterator[tuple[str, str | int]]:
    body = "".join(example.message.body.casefold().split())
    yield "text", hash(body if len(body) >= _SHORTEST_BODY else (title, body))
    if title in replied:
        yield "thread", title
