"""The header by which a consumer drops repeats.

It is the same each time that one message is published, and differs between any two messages. An id
cannot serve, because senders choose it. Nor can the source alone: a document has one for all its
messages, a file's name can be used again, and all mail by LMTP has the same.
"""

from collections.abc import Sequence
from hashlib import sha256

import msgspec

from router.connectors.kafka.consumed import Consumed
from router.connectors.kafka.headers import DEDUPE_KEY, SOURCE, foreign_headers
from router.pipeline.envelope import Envelope, Outgoing


def dedupe_keys(outgoing: Sequence[Outgoing]) -> list[str]:
    digests: dict[int, str] = {}  # a document is hashed once, however many messages it holds
    keys = []
    for out in outgoing:
        envelope = out.envelope
        if type(envelope) is Consumed and not (envelope.headers and _was_published(envelope)):
            # The time tells it from a record at the same offset of a topic that was made anew.
            key = f"{envelope.source}@{envelope.timestamp_ms}"
        elif not (key := digests.get(id(envelope), "")):
            key = digests[id(envelope)] = _digest(envelope)
        keys.append(f"{key}#{out.part}" if out.part else key)
    return keys


def _was_published(envelope: Envelope) -> bool:
    """By `ingest`, as a dead letter or by another router, any of which may have repeated it."""
    return any(name == SOURCE for name, _ in envelope.headers)


def _digest(envelope: Envelope) -> str:
    origin = dict(envelope.headers).get(DEDUPE_KEY) or envelope.source.encode(
        errors="surrogatepass"
    )
    digest = sha256(msgspec.msgpack.encode((origin, envelope.key, foreign_headers(envelope))))
    digest.update(envelope.value)
    return digest.hexdigest()[:32]
