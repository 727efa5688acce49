"""Which Kafka topic an input came from."""

import re

from router.pipeline.envelope import Envelope

_KAFKA_SOURCE = re.compile(r"([A-Za-z0-9._-]{1,249})/[0-9]+/[0-9]+")


def input_topic(envelope: Envelope) -> str:
    """Empty if it came from elsewhere. A replayed message keeps the topic that first held it."""
    found = _KAFKA_SOURCE.fullmatch(envelope.source)
    return found[1] if found else ""
