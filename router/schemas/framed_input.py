"""Framed records one at a time, as the commands meet them."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from router.config.settings import Settings
from router.errors import RouterError, TransientError
from router.message import Refusal
from router.pipeline.envelope import Envelope, input_topic
from router.pipeline.read.containers.cutting import raw_messages
from router.pipeline.read.limits import Undecodable
from router.pipeline.read.split import split_one
from router.schemas.framing import Headers, unframed

_RETRY_SECONDS = 10.0


def messages_at(names: Iterable[str], settings: Settings) -> Iterator[bytes | str]:
    """The messages in these files or folders, decoded and split as the daemon would."""
    raws = (raw for name in names for raw in raw_messages(name))
    contents = RecordDecoder(settings).contents(raws)
    return (item for content in contents for item in split_one(content, settings.read))


class RecordDecoder:
    """Gives what to split and read in place of each record. Without a registry, that is itself."""

    def __init__(self, settings: Settings) -> None:
        self._cache = None
        self._failure, self._next_attempt = "", 0.0
        if settings.schema_registry:
            from router.schemas.registry import SchemaCache  # slow to import

            self._cache = SchemaCache(settings.schema_registry)

    async def content(self, value: bytes, headers: Headers = (), topic: str = "") -> bytes:
        """For a view, which goes on while the registry fails: it gives an `Undecodable` then."""
        if self._cache is None:
            return value
        if source := dict(headers).get("router.source"):  # an output names its input
            topic = input_topic(Envelope(value, source.decode(errors="replace"), 0))
        if not (key := unframed(value, headers, topic)[0]):
            return value
        decoders = self._cache.cached(key)
        if decoders is None and time.monotonic() >= self._next_attempt:
            try:
                decoders = await self._cache.decoders([key])
            except (TransientError, RouterError) as error:
                self._failure, self._next_attempt = str(error), time.monotonic() + _RETRY_SECONDS
        if decoders is None:
            return Undecodable(Refusal("", "schema_registry", self._failure))
        return decoders.content(value, headers, topic)

    def contents(self, values: Iterable[bytes]) -> Iterator[bytes]:
        """For records from files. Raises a RouterError if the registry is down or refuses."""
        return iter(values) if self._cache is None else map(self._from_file, values)

    def _from_file(self, value: bytes) -> bytes:
        assert self._cache
        if not (key := unframed(value)[0]):
            return value
        try:
            decoders = self._cache.cached(key) or asyncio.run(self._cache.decoders([key]))
        except TransientError as error:
            raise RouterError(str(error)) from None
        content = decoders.content(value)
        if isinstance(content, Undecodable) and value[len(key) :].endswith(b"\n"):
            return decoders.content(value[:-1])  # kcat prints a line feed after a record
        return content
