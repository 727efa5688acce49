"""What the output says about one message."""

from typing import NamedTuple


class Outcome(NamedTuple):
    id: str
    topics: tuple[str, ...]  # the best first
    priority: float
    band: str
    decided_by: str | None
    words_read: int
    error: str | None
