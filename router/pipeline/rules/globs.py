"""Patterns in which * is any text. Nothing backtracks, so no pattern can stall."""

from collections.abc import Sequence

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
        self._by_start: dict[int, dict[str, _Bucket]] = {}  # by the length of the fixed end
        self._by_end: dict[int, dict[str, _Bucket]] = {}
        self._by_middle: dict[str, _Bucket] = {}  # those with no fixed end

    def add(self, pattern: str, bits: int) -> None:
        parts = _folded(pattern).split("*")
        first, last = parts[0], parts[-1]
        if len(parts) == 1:
            self._exact[first] = self._exact.get(first, 0) | bits
        elif not (first or last):
            self._by_middle.setdefault(max(parts, key=len), []).append((parts, bits))
        elif len(last) > len(first):
            self._by_end.setdefault(len(last), {}).setdefault(last, []).append((parts, bits))
        else:
            self._by_start.setdefault(len(first), {}).setdefault(first, []).append((parts, bits))

    def find(self, text: str) -> int:
        """The bits of every pattern that matches the whole text."""
        text = _folded(text)
        found = self._exact.get(text, 0)
        candidates: _Bucket = []
        for length, buckets in self._by_start.items():
            candidates += buckets.get(text[:length], ())
        for length, buckets in self._by_end.items():
            candidates += buckets.get(text[-length:], ())
        for middle, bucket in self._by_middle.items():
            if middle in text:
                candidates += bucket
        for parts, bits in candidates:
            if _matches(parts, text):
                found |= bits
        return found
