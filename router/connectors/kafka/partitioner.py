"""Which partition a record goes to. A key lands where Java's clients would put it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from aiokafka import TopicPartition
from numpy.typing import NDArray

from router.kernels.compiled import kernel
from router.pipeline.envelope import Outgoing

_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_WORD = 0xFFFFFFFF


def by_partition(
    topic: str, count: int, records: list[Outgoing]
) -> dict[TopicPartition, list[Outgoing]]:
    """Records with no key stay with the others of their input partition, and so in order."""
    if count == 1:
        return {TopicPartition(topic, 0): records}
    keys = [key for out in records if (key := out.envelope.key) is not None]
    hashes = iter(key_hashes(keys) if keys else ())
    numbered = defaultdict(list)
    for out in records:
        number = out.envelope.partition if out.envelope.key is None else next(hashes)
        numbered[number % count].append(out)
    return {TopicPartition(topic, number): own for number, own in numbered.items()}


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
