"""How much the reader takes on, and how it gives up."""

import threading
from typing import Self

from router.message import Refusal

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


class Undecodable(bytes):
    """It is empty, so it passes through splitting and rules. The reader gives its refusal."""

    refusal: Refusal

    def __new__(cls, refusal: Refusal) -> Self:
        self = super().__new__(cls)
        self.refusal = refusal
        return self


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


def too_deep(what: str, limit: int = MAX_DEPTH) -> Unreadable:
    return Unreadable("too_deep", f"{what} is nested more than {limit:,} levels deep")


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
