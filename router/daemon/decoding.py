"""The daemon's step for framed records: fetch their schemas, then read their JSON instead."""

from collections.abc import Collection, Sequence

import structlog
from msgspec.structs import replace

from router.config.servers import SchemaRegistry
from router.message import Refusal
from router.pipeline.envelope import Envelope, input_topic
from router.pipeline.processor import BatchProcessor, BatchResult
from router.schemas.decoders import Decoders, unframed
from router.schemas.registry import SchemaCache

log = structlog.get_logger()


class Decoding:
    def __init__(self, settings: SchemaRegistry) -> None:
        self._cache = SchemaCache(
            settings, lambda cause: log.warning("its records become dead letters", cause=cause)
        )

    async def around(self, inner: BatchProcessor, envelopes: Sequence[Envelope]) -> BatchProcessor:
        """A processor for these envelopes. Raises TransientError while the registry is down."""
        keys = {unframed(it.value, it.headers, input_topic(it))[0] for it in envelopes} - {b""}
        return DecodingProcessor(inner, await self._cache.decoders(keys)) if keys else inner


class DecodingProcessor:
    def __init__(self, inner: BatchProcessor, decoders: Decoders) -> None:
        self._inner, self._content = inner, decoders.content

    @property
    def destinations(self) -> Collection[str]:
        return self._inner.destinations

    def process(self, envelopes: Sequence[Envelope]) -> BatchResult:
        content = self._content
        decoded = [
            replace(it, value=content(it.value, it.headers, input_topic(it))) for it in envelopes
        ]
        result = self._inner.process(decoded)
        originals = dict(zip(map(id, decoded), envelopes, strict=True))
        for out in result.outgoing:
            if original := originals.get(id(out.envelope)):
                if out.value is out.envelope.value:  # not one of several items, nor a decision
                    out.value = original.value
                out.envelope = original
        return result

    def refuse(self, envelope: Envelope, refusal: Refusal) -> BatchResult:
        return self._inner.refuse(envelope, refusal)
