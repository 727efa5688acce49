"""What is kept of a message. The structs' field names are part of the file's format."""

from typing import NamedTuple

import msgspec

from router.decision import Status
from router.message import Message


class Routing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the daemon decided, as its output tells it."""

    time: float  # of publishing, in seconds since 1970
    topics: tuple[str, ...] = ()
    priority: float = 0.0
    band: str = "low"
    urgent: bool = False
    decided_by: str = ""
    rule: str = ""
    error: str = ""  # why it is a dead letter
    model: str = ""
    is_sent_elsewhere: bool = False  # by a reviewer, since the daemon routed it

    @property
    def status(self) -> Status:
        return "unreadable" if self.error else "routed" if self.topics else "unrouted"


class Review(msgspec.Struct, frozen=True):
    """A copy of the standing correction. The corrections file has the last word."""

    topics: tuple[str, ...]
    by: str = ""


class Original(msgspec.Struct, frozen=True):
    """The message as it came, from which it can be published again."""

    value: bytes
    source: str = ""
    timestamp_ms: int = 0
    key: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()


class Arrival(NamedTuple):
    message: Message  # only its id, where the output does not hold its text
    routing: Routing
    original: Original | None = None


class Kept(NamedTuple):
    """A message without its text, as a list shows it."""

    number: int  # never used again for another message
    id: str
    sender: str
    subject: str
    has_text: bool
    revision: int  # rises whenever its review changes
    routing: Routing
    review: Review | None

    @property
    def topics(self) -> tuple[str, ...]:
        """The best that is known."""
        return self.review.topics if self.review else self.routing.topics

    @property
    def was_right(self) -> bool:
        return set(self.topics) == set(self.routing.topics)

    @property
    def may_be_misplaced(self) -> bool:
        return self.routing.is_sent_elsewhere or not self.was_right
