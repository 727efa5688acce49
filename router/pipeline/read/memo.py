"""Remembers the answers for what repeats in a stream, such as senders and field names."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Answer = TypeVar("Answer")


class Memo(dict[Key, Answer], Generic[Key, Answer]):
    """`memo[key]` is `compute(key)`. Safe to share between threads.

    Keys come from strangers, so unlike `lru_cache` this bounds their size as well as their number.
    """

    __slots__ = ("_compute", "_entries", "_max_size", "_size")

    def __init__(
        self,
        compute: Callable[[Key], Answer],
        size: Callable[[Any], int] = len,
        most: int = 256,
        entries: int = 1024,
    ) -> None:
        """A key whose `size` is over `most` is computed every time. A full memo starts afresh."""
        self._compute, self._size, self._max_size = compute, size, most
        self._entries = entries

    def __missing__(self, key: Key) -> Answer:
        answer = self._compute(key)
        if self._size(key) <= self._max_size:
            if len(self) >= self._entries:
                self.clear()
            self[key] = answer
        return answer
