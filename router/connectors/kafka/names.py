"""How a label is spelled as a Kafka topic. Users depend on every spelling here."""

import re

from anyascii import anyascii

from router.pipeline.route.names import Naming, with_hash

STILL_UNROUTED = ".replay"  # ends the name of the topic that holds what a replay left unrouted
_TOPIC_BYTES = 249
_TOPIC = re.compile(r"[A-Za-z0-9._-]+")


def is_topic_name(name: str) -> bool:
    return bool(_TOPIC.fullmatch(name)) and name not in (".", "..") and len(name) <= _TOPIC_BYTES


def topic_name(label: str, room: int = _TOPIC_BYTES) -> str:
    plain = label.replace(" ", "-").replace("/", ".")
    if is_topic_name(plain) and len(plain) <= room:
        return plain
    return with_hash("-".join(re.findall("[A-Za-z0-9]+", anyascii(label))), label, room)


TOPICS = Naming(
    _TOPIC_BYTES,
    topic_name,
    is_topic_name,
    identity=lambda name: name.replace("_", "."),
    judge="Kafka",
    rules="a Kafka topic's name has at most 249 ASCII letters, digits, dots, dashes or underscores",
)
