"""What is kept of a message. The structs' field names are part of the file's format."""

import hashlib
from typing import NamedTuple

import msgspec

from router.corrections.correction import wording
from router.decision import Status
from router.message import Message
from router.pipeline.envelope import Envelope, input_topic

NO_TOPIC = ""  # among topics, it stands for the destination of the unrouted
UNRECORDED = "another topic"  # format 1 recorded that a message was sent on, but not where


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

    @property
    def status(self) -> Status:
        return "unreadable" if self.error else "routed" if self.topics else "unrouted"

    @property
    def is_by_reviewer(self) -> bool:
        """Whether it is the record of a message that was sent on."""
        return self.decided_by == "correction" and not self.model


class Review(msgspec.Struct, frozen=True, omit_defaults=True):
    """A copy of the standing correction. The corrections file has the last word."""

    topics: tuple[str, ...]
    by: str = ""
    judged: tuple[str, ...] | None = None  # any other of its topics is only the routing's


class Delivery(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where reviewers have sent a message since the daemon routed it."""

    topics: tuple[str, ...] = ()
    is_moved: bool = False  # so it has left the place where the daemon put it
    failure: str = ""  # why the latest try to send it on did not work


class Original(msgspec.Struct, frozen=True):
    """The message as it came, from which it can be published again."""

    value: bytes  # empty where it was too large to keep
    source: str = ""
    timestamp_ms: int = 0
    key: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()


class Arrival(NamedTuple):
    message: Message  # only its id, where the output does not hold its text
    routing: Routing
    original: Original | None = None
    attachments: tuple[str, ...] = ()  # their names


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
    delivery: Delivery = Delivery()

    @property
    def topics(self) -> tuple[str, ...]:
        """The best that is known."""
        return self.review.topics if self.review else self.routing.topics

    @property
    def was_right(self) -> bool:
        return set(self.topics) == set(self.routing.topics)

    @property
    def delivered(self) -> tuple[str, ...]:
        """The topics whose destinations have it."""
        routed = () if self.delivery.is_moved else self.routing.topics or (NO_TOPIC,)
        return routed + self.delivery.topics

    @property
    def undelivered(self) -> tuple[str, ...]:
        """The topics that it belongs to, and whose destinations lack it."""
        return tuple(it for it in self.topics or (NO_TOPIC,) if it not in self.delivered)

    @property
    def is_unsent(self) -> bool:
        return bool(self.review and (self.undelivered or self.delivery.failure))


def fingerprint(message: Message, original: Original | None) -> bytes:
    """The same text under another Kafka key, header or input topic is another message."""
    value, source, _, key, headers = msgspec.structs.astuple(original or Original(b""))
    own_headers = [it for it in headers if not it[0].startswith("router.")]
    origin = key, own_headers, input_topic(Envelope(value, source, 0))
    identity = msgspec.msgpack.encode((message.id, wording(message), origin))
    return hashlib.sha256(identity).digest()[:16]
