"""What enters the pipeline, and what leaves it."""

import re
from collections.abc import Sequence

import msgspec

from router.decision import Assignment, Band, Decision
from router.message import Message, Refusal


class Envelope(msgspec.Struct, gc=False):
    """One input as it arrived."""

    value: bytes
    source: str  # for Kafka, topic/partition/offset
    timestamp_ms: int
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    partition: int = 0  # envelopes that share it keep their order


class Outgoing(msgspec.Struct, gc=False):
    """One message on its way to one destination."""

    destination: str
    envelope: Envelope
    value: bytes  # the envelope's value, one item of it, or the decision's JSON
    decision: Decision | None  # None when a message is only forwarded
    assignment: Assignment | None  # None unless it is routed
    band: Band = "low"  # of this assignment, by the edges in force now
    message: Message | Refusal | None = None  # as it was read, for a sink that shows it
    part: int = 0  # which of the messages in the envelope's document it is


_KAFKA_SOURCE = re.compile(r"([A-Za-z0-9._-]{1,249})/[0-9]+/[0-9]+")


def input_topic(envelope: Envelope) -> str:
    """Empty if it came from elsewhere. A replayed message keeps the topic that first held it."""
    found = _KAFKA_SOURCE.fullmatch(envelope.source)
    return found[1] if found else ""
