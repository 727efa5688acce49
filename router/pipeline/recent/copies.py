"""Finds the earlier near-copy of a message, in a time that does not grow with the memory."""

from collections.abc import Sequence

import numpy as np

from router.kernels.arrays import Hashes, Ints, Longs, aligned
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import prefetch
from router.message import Message
from router.model.contents import Characters
from router.pipeline.classify.scanning import mix
from router.pipeline.recent.sketch import (
    KEY_COUNT,
    KEYS,
    SCOPE,
    TIME,
    WIDTH,
    is_comparable,
    is_near,
    sketches,
)

NONE = -1
_SLOTS = 8  # in a bucket, the newest first
_TAG_BITS = 9  # of a key, which a slot keeps beside its row; the rest allow four million rows
_TAG = (1 << _TAG_BITS) - 1
_AHEAD = 4  # messages whose buckets are prefetched


class CopyIndex:
    """Sketches by row, and a hash table from their keys to their rows.

    Nothing is deleted. A slot whose row has been written over leads to a sketch that is not near.
    """

    def __init__(self, rows: int, within_ms: int) -> None:
        self.sketches: Hashes = aligned((rows, WIDTH), np.uint64)
        self._buckets: Ints = aligned((2 * rows * KEY_COUNT // _SLOTS + 1, _SLOTS), np.int32)
        self._within_ms = within_ms
        self.add(0, self.sketches[:0], search=True)  # compiles the kernel

    def add(self, first: int, new: Hashes, *, search: bool) -> Longs:
        """Writes over the rows from `first`. Returns, for each, the row of a near-copy or NONE.

        A near-copy takes the time of the first message, so that a chain of copies comes to an end.
        """
        self.sketches[first : first + len(new)] = new
        found = np.full(len(new), NONE, np.int64)
        _add(self.sketches, self._buckets, first, self._within_ms if search else NONE, found)
        return found


def first_copies(messages: Sequence[Message], characters: Characters) -> list[int]:
    """For each message, the index of the first of which it is a near-copy, or NONE."""
    index = CopyIndex(len(messages), 0)
    firsts: list[int] = index.add(0, sketches(messages, characters), search=True).tolist()
    for own, earlier in enumerate(firsts):
        if earlier != NONE and firsts[earlier] != NONE:
            firsts[own] = firsts[earlier]
    return firsts


@kernel
def _add(rows: Hashes, buckets: Ints, first: int, within_ms: int, found: Longs) -> None:
    end = first + len(found)
    for row in range(first, end):
        for number in range(KEY_COUNT):
            ahead, _ = _locate(rows[min(row + _AHEAD, end - 1)], number, len(buckets))
            prefetch(buckets, ahead * _SLOTS)
        if not is_comparable(rows[row]):
            continue
        if within_ms != NONE:
            found[row - first] = earlier = _search(rows, buckets, row, end, within_ms)
            if earlier != NONE:
                rows[row, TIME] = rows[earlier, TIME]
        for number in range(KEY_COUNT):
            bucket, tag = _locate(rows[row], number, len(buckets))
            for slot in range(_SLOTS - 1, 0, -1):
                buckets[bucket, slot] = buckets[bucket, slot - 1]
            buckets[bucket, 0] = (row + 1) << _TAG_BITS | tag


@inlined
def _search(rows: Hashes, buckets: Ints, row: int, end: int, within_ms: int) -> int:
    """The rows from `row` to `end` hold messages that came later."""
    for number in range(KEY_COUNT):
        bucket, tag = _locate(rows[row], number, len(buckets))
        for slot in buckets[bucket]:
            other = (slot >> _TAG_BITS) - 1
            if slot & _TAG != tag or other < 0 or row <= other < end:
                continue
            apart = abs(np.int64(rows[row, TIME]) - np.int64(rows[other, TIME]))
            if apart <= within_ms and is_near(rows[row], rows[other]):
                return int(other)
    return NONE


@inlined
def _locate(sketch: Hashes, number: int, buckets: int) -> tuple[np.int64, np.int64]:
    """The bucket of one of its keys, and the key's tag."""
    half = np.uint64(32)
    key = sketch[KEYS + number // 2] >> np.uint64(32 * (number % 2)) << half
    mixed = mix(key >> half, sketch[SCOPE] << half)
    return np.int64((mixed >> half) * np.uint64(buckets) >> half), np.int64(mixed) & _TAG
