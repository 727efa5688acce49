"""Kafka's hash of a key, so that a key lands where Java's clients would put it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from router.kernels.compiled import kernel

_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_WORD = 0xFFFFFFFF


def key_hashes(keys: Sequence[bytes]) -> list[int]:
    """A key's partition is its hash modulo the number of partitions."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    hashes = np.empty_like(lengths)
    _murmur2(np.frombuffer(b"".join(keys), np.uint8), lengths, hashes)
    listed: list[int] = hashes.tolist()
    return listed


@kernel
def _murmur2(
    joined: NDArray[np.uint8], lengths: NDArray[np.int64], hashes: NDArray[np.int64]
) -> None:
    start = 0
    for number in range(len(lengths)):
        end = start + lengths[number]
        state = _SEED ^ lengths[number]
        for at in range(start, end, 4):
            word = np.int64(0)
            for shift in range(min(4, end - at)):
                word |= np.int64(joined[at + shift]) << (8 * shift)
            if end - at >= 4:
                word = (word * _MULTIPLIER) & _WORD
                word = ((word ^ (word >> 24)) * _MULTIPLIER) & _WORD
                state = ((state * _MULTIPLIER) & _WORD) ^ word
            else:
                state = ((state ^ word) * _MULTIPLIER) & _WORD
        state = ((state ^ (state >> 13)) * _MULTIPLIER) & _WORD
        hashes[number] = (state ^ (state >> 15)) & 0x7FFFFFFF
        start = end
