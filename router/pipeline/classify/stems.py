"""Korean joins particles to a noun, so a word's opening is a feature beside the word itself.

There is no dictionary. Most nouns have two syllables, and those two also stand for a longer noun.
"""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.model.contents import Characters
from router.pipeline.classify.characters import HANGUL, MAYBE_PARTICLE, STARTS_PARTICLE
from router.pipeline.classify.scanning import NO_KEY, character_at, next_word


@inlined
def may_end_in_hangul(data: Bytes, start: int, stop: int) -> bool:
    """By the first of a syllable's three bytes, which spares other scripts a second pass."""
    return stop - start > 3 and bool(0xEA <= data[stop - 3] <= 0xED)


@called
def stem(data: Bytes, start: int, stop: int, characters: Characters) -> tuple[np.uint64, int]:
    """The key that the word's stem has as a word, and where it stops. NO_KEY if it has none."""
    at, syllables = start, 0
    while at < stop and syllables < 2:
        entry, after = character_at(data, at, characters)
        if entry & HANGUL:
            is_particle = entry & STARTS_PARTICLE or (entry & MAYBE_PARTICLE and after == stop)
            if at > start and (is_particle or not syllables):  # or after a name in Latin letters
                break
            syllables += 1
        at = after
    return next_word(data, start, at, characters).key if at < stop else NO_KEY, at
