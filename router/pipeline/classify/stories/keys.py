"""What a key of a JSON object means for a story that has one title and one body."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import inlined
from router.pipeline.read import field_names as names

ID, TITLE, BODY, ASIDE, UNKNOWN, FOR_THE_READER = (1 << bit for bit in range(6))

_MEANINGS = {
    **dict.fromkeys((*names.DATE, *names.LINK, "topics"), ASIDE),
    **dict.fromkeys((*names.SENDER, *names.SENDER_NAME, *names.RECIPIENTS), FOR_THE_READER),
    **dict.fromkeys((*names.HTML, "listid", "headers", "items", "version"), FOR_THE_READER),
    **dict.fromkeys(names.BODY, BODY),
    **dict.fromkeys(names.TITLE, TITLE),
    "id": ID,
}
_SLOT_BITS = 9
_MODULUS = 1 << 64
_MULTIPLIER = 0x9E3779B97F4A7C15

# Each ASCII character as `plain_name` spells it, or 0 if it drops it.
_PLAIN = np.array([ord(names.plain_name(chr(byte)) or "\0") for byte in range(128)], np.uint64)


def _table() -> np.ndarray[tuple[int, int], np.dtype[np.uint64]]:
    """Open addressing. A row is a name's hash and its meaning, and the last ones stay empty."""
    table = np.zeros(((1 << _SLOT_BITS) + len(_MEANINGS), 2), np.uint64)
    for name, meaning in _MEANINGS.items():
        hashed = 0
        for letter in name.encode():
            hashed = (hashed + letter) * _MULTIPLIER % _MODULUS
        slot = hashed >> 64 - _SLOT_BITS
        while table[slot, 1]:
            slot += 1
        table[slot] = hashed, meaning
    return table


_TABLE = _table()


@inlined
def meaning_of(text: Bytes, start: int, stop: int) -> int:
    hashed = np.uint64(0)
    for at in range(start, stop):
        if not 0 < text[at] < 0x80 or at - start >= names.LONGEST:
            return FOR_THE_READER
        if _PLAIN[text[at]]:
            hashed = (hashed + _PLAIN[text[at]]) * np.uint64(_MULTIPLIER)
    slot = np.int64(hashed >> np.uint64(64 - _SLOT_BITS))
    while _TABLE[slot, 1]:
        if _TABLE[slot, 0] == hashed:
            return int(np.int64(_TABLE[slot, 1]))
        slot += 1
    return UNKNOWN
