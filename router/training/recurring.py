"""Finds passages that recur across topics, such as a gateway's banner."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from router.kernels.arrays import Flags, Longs
from router.message import Message
from router.pipeline.classify.characters import current, every_word
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import STANDARD, WORD, features
from router.training.datasets.example import Example

_SAMPLE = 1000  # of the examples, and as many of the pool
_EDGE = 2500  # characters at each end of a body, where banners and footers stand
_RUN = 6  # words in a row, by which messages are compared
_MIN_WORDS = 8
_MIN_MESSAGES, _MIN_SHARE = 5, 0.03
_TOGETHER = 0.7  # runs are of one passage if one is at least this share as frequent as the other
_MAX_PASSAGES, _MAX_TRIED = 8, 50
_OWN_RUNS = 11  # a passage is the whole message unless most that hold it have this many others
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_QUOTE_MARKS = re.compile(r"^[ \t>|]+", re.MULTILINE)


def recurring_passages(
    examples: Sequence[Example], pool: Sequence[Message] = (), own_runs: int = _OWN_RUNS
) -> list[str]:
    """The commonest first. One that keeps to a single topic is evidence, and is left out."""
    chance = random.Random(0)
    labelled = chance.sample(examples, min(len(examples), _SAMPLE))
    sample = [it.message for it in labelled] + chance.sample(pool, min(len(pool), _SAMPLE))
    # A banner that is new stands only in the pool.
    least = max(_MIN_MESSAGES, _MIN_SHARE * max(len(labelled), len(sample) - len(labelled)))
    if len(sample) < least:
        return []
    labels = [it.topics for it in labelled]
    found = [
        text
        for text, holders in _Runs(sample).passages(least, own_runs)
        if _crosses_topics([labels[it] for it in holders if it < len(labels)], labels)
    ]
    return found[:_MAX_PASSAGES]


class _Runs:
    """Every run of `_RUN` words in some messages. A run is indexed by its first word."""

    def __init__(self, messages: Sequence[Message]) -> None:
        texts = pack([Message("", body=_edges(it.body)) for it in messages])
        found = features(texts, every_word(every_word(current())), STANDARD)
        is_word = found.kinds == WORD
        self._data = texts.data.tobytes()
        self._starts, self._stops = found.starts[is_word], found.stops[is_word]
        self._owners = np.repeat(np.arange(len(messages)), np.diff(found.firsts))[is_word]
        keys = found.keys[is_word]
        hashes = np.zeros(len(keys), np.uint64)
        for ahead in range(_RUN):
            hashes = hashes * _MULTIPLIER + np.roll(keys, -ahead)
        _, self._kinds = np.unique(hashes, return_inverse=True)
        is_whole = self._owners == np.roll(self._owners, 1 - _RUN)
        pairs = np.unique((self._kinds * len(messages) + self._owners)[is_whole])
        # By kind of run: how many messages hold it.
        self._counts = np.bincount(pairs // len(messages), minlength=len(keys) + 1)

    def passages(self, least: float, own_runs: int) -> Iterator[tuple[str, list[int]]]:
        """Each with the messages that hold it."""
        counts = self._counts.copy()
        own = np.bincount(self._owners, counts[self._kinds] < least)  # by message
        for _ in range(_MAX_TRIED):
            commonest = int(counts.argmax())
            if counts[commonest] < least:
                return
            found_at = np.flatnonzero(self._kinds == commonest)
            first, end = self._grown(found_at, counts > 0)
            counts[commonest] = counts[self._kinds[first:end]] = 0
            holders = np.unique(self._owners[found_at])
            if end - first + _RUN - 1 >= _MIN_WORDS and np.median(own[holders]) >= own_runs:
                yield self._text(first, end + _RUN - 2), holders.tolist()

    def _grown(self, found_at: Longs, is_free: Flags) -> tuple[int, int]:
        """The runs on both sides that most occurrences share, in one typical occurrence."""
        least, reach = _TOGETHER * len(found_at), []
        for step in -1, 1:
            distance = 0
            while True:
                beside = np.clip(found_at + distance + step, 0, len(self._kinds) - 1)
                kinds = self._kinds[beside]
                usual = kinds == Counter(kinds.tolist()).most_common(1)[0][0]
                usual &= is_free[kinds] & (self._owners[beside] == self._owners[found_at])
                if usual.sum() < least:
                    break
                found_at, distance = found_at[usual], distance + step
            reach.append(distance)
        return int(found_at[0]) + reach[0], int(found_at[0]) + reach[1] + 1

    def _text(self, first_word: int, last_word: int) -> str:
        text = self._data[self._starts[first_word] : self._stops[last_word]].decode()
        return " ".join(_QUOTE_MARKS.sub("", text).split())


def _edges(body: str) -> str:
    return body if len(body) <= 2 * _EDGE else f"{body[:_EDGE]}\n{body[-_EDGE:]}"


def _crosses_topics(own: Sequence[Sequence[str]], overall: Sequence[Sequence[str]]) -> bool:
    """Whether no topic is much commoner among the messages that hold a passage than among all."""
    with_it, in_all = (Counter(topic for it in side for topic in it) for side in (own, overall))
    return all(
        count / len(own) <= (1 + in_all[topic] / len(overall)) / 2
        for topic, count in with_it.items()
    )
