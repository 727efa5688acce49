"""How much the reader takes on and remembers, and how it gives up."""

import threading
from collections.abc import Callable, Hashable
from typing import Self, TypeVar

from router.message import Refusal

Key = TypeVar("Key", bound=Hashable)
Answer = TypeVar("Answer")

MAX_FILES = 20  # opened for one mail, counting those inside other files
MAX_FILE_BYTES = 48 * 2**20  # as the file stands in the mail, and again once converted
MAX_CHARACTERS = 100_000  # taken from one document
MAX_PAGES = 20
CPU_SECONDS = 2.0  # for all the files of one mail
WALL_SECONDS = 30.0  # for one file, in case the converter hangs without using the processor
MEMORY_BYTES = 400 * 2**20  # of the child process
TABLE_SECONDS = 3.0  # for a workbook, Avro or Parquet file, and again for each MiB of it
# Its rows may take this many times its size, if that is more than MAX_FILE_BYTES.
TABLE_GROWTH = 50

MAX_BYTES = 128 * 2**20  # room for a 50 MB attachment after base64, and more
# A gzipped message may unpack to this size, or to this many times its own if that is more.
SMALL_ONCE_UNPACKED, MAX_GROWTH = 4 * 2**20, 20
MAX_DEPTH = 100
MAX_PARTS = 10_000
MAX_ITEMS = 100_000
MAX_VALUES = 1_000_000  # in one JSON message
MAX_ID = 1000  # a longer id is hashed, since ids travel in headers


class Unreadable(Exception):
    """Raised anywhere in reading. The reader turns it into a `Refusal`."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.id = ""  # the message's own, if reading got that far


class Undecodable(bytes):
    """It is empty, so it passes through splitting and rules. The reader gives its refusal."""

    refusal: Refusal

    def __new__(cls, refusal: Refusal) -> Self:
        self = super().__new__(cls)
        self.refusal = refusal
        return self


def too_deep(what: str, limit: int = MAX_DEPTH) -> Unreadable:
    return Unreadable("too_deep", f"{what} is nested more than {limit:,} levels deep")


def check_count(count: int, limit: int, what: str, things: str) -> None:
    if count > limit:
        raise Unreadable("too_many_parts", f"{what} has more than {limit:,} {things}")


class ValueBudget(threading.local):
    """How many values one binary record may have. A byte of it can become 200 in memory."""

    left = MAX_VALUES

    def renew(self) -> None:
        """Before each record."""
        self.left = MAX_VALUES

    def spend(self, items: int) -> None:
        self.left -= items
        if self.left < 0:
            raise Unreadable("too_many_parts", f"the record has more than {MAX_VALUES:,} values")


VALUE_BUDGET = ValueBudget()


class Memo(dict[Key, Answer]):
    """`memo[key]` is `compute(key)`, for what repeats in a stream. Safe to share between threads.

    Keys come from strangers, so unlike `lru_cache` this bounds their size as well as their number.
    """

    def __init__(
        self, compute: Callable[[Key], Answer], most: int = 256, entries: int = 1024
    ) -> None:
        """A key of over `most` characters is computed every time. A full memo starts afresh."""
        self._compute, self._most, self._entries = compute, most, entries

    def __missing__(self, key: Key) -> Answer:
        answer = self._compute(key)
        if len(str(key)) <= self._most:
            if len(self) >= self._entries:
                self.clear()
            self[key] = answer
        return answer
