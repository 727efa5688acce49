"""What the router concludes about one message."""

from typing import Literal

import msgspec

Status = Literal["routed", "unrouted", "unreadable"]
Band = Literal["high", "normal", "low"]
DecidedBy = Literal["accumulator", "random_walk", "forced_choice", "svm", "rule"]


class Assignment(msgspec.Struct, gc=False):
    """One topic given to a message."""

    topic: str
    confidence: float
    priority: float
    probability: float


class Decision(msgspec.Struct, gc=False):
    """The attributes are the keys of the JSON that `router classify` prints."""

    id: str
    status: Status
    topics: list[Assignment]
    priority: float
    band: Band
    decided_by: DecidedBy | None
    rule: str | None
    error: str | None
    words_read: int
    model: str
