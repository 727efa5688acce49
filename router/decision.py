"""What the router concludes about one message."""

from typing import Literal

import msgspec

DECIMALS = 4  # of every confidence, priority and probability

Status = Literal["routed", "unrouted", "unreadable"]
Band = Literal["high", "normal", "low"]
DecidedBy = Literal[
    "accumulator", "random_walk", "forced_choice", "svm", "rule", "parent", "thread", "correction"
]


class Assignment(msgspec.Struct, gc=False):
    """One topic given to a message."""

    topic: str
    confidence: float
    priority: float
    probability: float


class Decision(msgspec.Struct, gc=False, omit_defaults=True):
    """The attributes are the keys of the JSON that `router classify` prints.

    Those that have a default are left out of the JSON unless they are set.
    """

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
    urgent: bool = False  # then the priority is 1 and the band high, even if it is unrouted
    follows: str | None = None  # the id of the message in its thread whose topics it was given
    repeat_of: str | None = None  # the id of the first message of which this is a near-copy
