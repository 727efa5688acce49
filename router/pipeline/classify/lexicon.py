"""From a word's key to its row of weights, in one memory read.

Open addressing. A key's high bits choose the slot, which holds its low bits and the row.
"""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Hashes, Ints
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import prefetch
from router.model.contents import ROW_BITS

UNKNOWN = -1
_ROW_BITS = np.uint64(ROW_BITS)
_LEAST_BITS = 11  # most searches in a small table fail, and should do so at the first slot
_ONE = np.uint64(1)


class Lexicon(NamedTuple):
    slots: Hashes  # 0 when empty
    shift: int


def build(keys: Hashes, rows: Ints) -> Lexicon:
    bits = max((2 * len(keys)).bit_length(), _LEAST_BITS)
    lexicon = Lexicon(np.zeros(1 << bits, np.uint64), 64 - bits)
    _fill(lexicon, keys, rows)
    return lexicon


@inlined
def prefetch_slot(lexicon: Lexicon, key: np.uint64) -> None:
    prefetch(lexicon.slots, np.int64(key >> np.uint64(lexicon.shift)))


@inlined
def row_of(lexicon: Lexicon, key: np.uint64) -> int:
    at, tag = key >> np.uint64(lexicon.shift), key << _ROW_BITS
    while lexicon.slots[at]:
        rest = lexicon.slots[at] ^ tag
        if rest >> _ROW_BITS == 0:
            return int(np.int64(rest)) - 1
        at = _following(lexicon, at)
    return UNKNOWN


@inlined
def _following(lexicon: Lexicon, at: np.uint64) -> np.uint64:
    return (at + _ONE) & np.uint64(len(lexicon.slots) - 1)


@kernel
def _fill(lexicon: Lexicon, keys: Hashes, rows: Ints) -> None:
    # Frequent words go in first, so they are found at the first probe.
    for index in range(len(keys)):
        at = keys[index] >> np.uint64(lexicon.shift)
        while lexicon.slots[at]:
            at = _following(lexicon, at)
        lexicon.slots[at] = keys[index] << _ROW_BITS | np.uint64(rows[index] + 1)
