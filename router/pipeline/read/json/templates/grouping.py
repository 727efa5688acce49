"""Keeps one of each outline in a batch, so that Python need not look at every record's."""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined
from router.kernels.instructions import eight_bytes

_SLOT_BITS = 12
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Groups(NamedTuple):
    """Outlines that fall in one slot take it in turns. That only makes more groups."""

    outlines: Bytes  # one after another, each filled up to whole words with zeros
    starts: Longs  # of each group's outline, and then of the free room
    numbers: Longs  # by record, its group
    slots: Longs  # by hash, a group

    def counted(self) -> list[tuple[bytes, int]]:
        """Each group's outline, and how many records it has."""
        counts = np.bincount(self.numbers).tolist()
        starts = self.starts[: len(counts) + 1].tolist()
        written = self.outlines[: starts[-1]].tobytes()
        spans = zip(starts, starts[1:], counts, strict=False)
        return [(written[start:stop].rstrip(b"\0"), count) for start, stop, count in spans]


def make_groups(records: int, size: int) -> Groups:
    starts, numbers = np.zeros(records + 1, np.int64), np.empty(records, np.int64)
    slots = np.zeros(1 << _SLOT_BITS, np.int64)
    return Groups(np.empty(size + 8 * records, np.uint8), starts, numbers, slots)


@inlined
def join_group(groups: Groups, count: int, record: int, end: int) -> int:
    """The record's outline is in the free room, up to `end`. Return the new count of groups."""
    text, start = groups.outlines, groups.starts[count]
    for at in range(end, end + 8):
        text[at] = 0
    size, key = end - start + 7 & ~7, np.uint64(0)
    for at in range(start, start + size, 8):
        key = (key ^ key >> np.uint64(32) ^ eight_bytes(text, at)) * _MULTIPLIER
    slot = key >> np.uint64(64 - _SLOT_BITS)
    group, difference = groups.slots[slot], np.uint64(1)
    if count and groups.starts[group + 1] - groups.starts[group] == size:
        difference = np.uint64(0)
        for at in range(0, size, 8):
            difference |= eight_bytes(text, start + at) ^ eight_bytes(
                text, groups.starts[group] + at
            )
    if difference:
        group = groups.slots[slot] = count
        count += 1
        groups.starts[count] = start + size
    groups.numbers[record] = group
    return count
