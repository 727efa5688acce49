"""Patterns in which * is any text. Nothing backtracks, so no pattern can stall."""

from collections.abc import Iterator, Sequence
from itertools import compress, count, repeat
from operator import contains, itemgetter

from router.unicode import normalized

_Bucket = list[tuple[list[str], int]]


def _matches(parts: Sequence[str], text: str) -> bool:
    """`parts` are what stands around the stars. Each is matched as early as it can be."""
    first, last = parts[0], parts[-1]
    at, end = len(first), len(text) - len(last)
    if at > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for part in parts[1:-1]:
        if (at := text.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else normalized("NFC", text.casefold())


class Globs:
    """Many patterns, each standing for some bits. Letter case is ignored.

    A pattern is filed under its longer fixed end, so a text meets only those that it may match.
    """

    def __init__(self) -> None:
        self._exact: dict[str, int] = {}
        self._by_end: dict[tuple[int, int | None], dict[str, _Bucket]] = {}  # by where that end is
        self._by_middle: dict[str, _Bucket] = {}  # those with no fixed end

    def add(self, pattern: str, bits: int) -> None:
        parts = _folded(pattern).split("*")
        first, last = parts[0], parts[-1]
        if len(parts) == 1:
            self._exact[first] = self._exact.get(first, 0) | bits
        elif not (first or last):
            self._by_middle.setdefault(max(parts, key=len), []).append((parts, bits))
        else:
            place, end = (
                ((-len(last), None), last) if len(last) > len(first) else ((0, len(first)), first)
            )
            self._by_end.setdefault(place, {}).setdefault(end, []).append((parts, bits))

    def find(self, texts: Sequence[str]) -> list[int]:
        """For each text, the bits of the patterns that match it whole. An empty one has none."""
        distinct = list(dict.fromkeys(filter(None, texts)))
        folded = list(map(str.lower if "".join(distinct).isascii() else _folded, distinct))
        found = list(map(self._exact.get, folded, repeat(0)))
        for index, bucket in self._candidates(folded):
            for parts, bits in bucket:
                if _matches(parts, folded[index]):
                    found[index] |= bits
        matching = dict(compress(zip(distinct, found, strict=True), found))
        return list(map(matching.get, texts, repeat(0)))

    def _candidates(self, texts: list[str]) -> Iterator[tuple[int, _Bucket]]:
        """A table at a time, since most texts are in none."""
        for (start, stop), buckets in self._by_end.items():
            own = list(map(buckets.get, map(itemgetter(slice(start, stop)), texts)))
            yield from ((index, own[index] or []) for index in compress(count(), own))
        for middle, bucket in self._by_middle.items():
            holders = compress(count(), map(contains, texts, repeat(middle)))
            yield from zip(holders, repeat(bucket))
