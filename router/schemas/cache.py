"""Decoders by schema id, fetched from the registry when a record first needs one."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from router.config.schema_registry import SchemaRegistry
from router.schemas.client import RegistryClient
from router.schemas.decoders import Decode, Decoders, Missing, decoder_for
from router.schemas.definition import UnusableSchemaError
from router.schemas.framing import schema_id

MAX_SCHEMAS = 1024
_SMALLEST_SIZE = 64 << 10  # of a schema's text, as it is counted: larger ones take more places
MISSING_SECONDS = 5.0  # short, since one node of a registry may lag behind another
_CONCURRENT_REQUESTS = 8


class _Cached(NamedTuple):
    decode: Decode
    places: int


class SchemaCache:
    """An id's schema never changes, so a decoder is kept until others crowd it out.

    Use it from one thread at a time. The `Decoders` that it gives may go to any.
    """

    def __init__(self, settings: SchemaRegistry, report: Callable[[str], object] = len) -> None:
        """`report` is told why a schema cannot be had. Raises a RouterError for a bad file."""
        RegistryClient(settings)
        self._settings, self._report = settings, report
        self._found = LRUCache[bytes, _Cached](MAX_SCHEMAS, lambda it: it.places)
        # Kept apart, so that junk with ever new ids cannot crowd out the schemas in use.
        self._missing: MutableMapping[bytes, Missing] = TTLCache(MAX_SCHEMAS, MISSING_SECONDS)

    async def decoders(self, keys: Iterable[bytes]) -> Decoders:
        """Raises TransientError while the registry is down, and RouterError if it refuses."""
        wanted = {key: self._known(key) for key in set(keys) if key}
        known = {key: it for key, it in wanted.items() if it}
        if unknown := wanted.keys() - known.keys():
            known |= await self._fetch_all(unknown)
        return Decoders(known)

    def cached(self, key: bytes) -> Decoders | None:
        """Decoders for one key, if that takes no request."""
        found = self._known(key)
        return Decoders({key: found}) if found else None

    def _known(self, key: bytes) -> Decode | Missing | None:
        cached = self._found.get(key)
        return cached.decode if cached else self._missing.get(key)

    async def _fetch_all(self, keys: set[bytes]) -> dict[bytes, Decode | Missing]:
        fetched: dict[bytes, Decode | Missing] = {}

        async def fetch_some(waiting: Iterator[bytes]) -> None:
            for key in waiting:
                fetched[key] = await self._fetch(client, key)

        try:
            async with RegistryClient(self._settings) as client, asyncio.TaskGroup() as tasks:
                waiting = iter(keys)
                for _ in range(_CONCURRENT_REQUESTS):
                    tasks.create_task(fetch_some(waiting))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return fetched

    async def _fetch(self, client: RegistryClient, key: bytes) -> Decode | Missing:
        name = schema_id(key)
        try:
            if definitions := await client.definitions(name):
                decode = await asyncio.to_thread(decoder_for, definitions)
                places = 1 + sum(len(it.text) for it in definitions) // _SMALLEST_SIZE
                self._found[key] = _Cached(decode, min(places, MAX_SCHEMAS))
                return decode
            missing = Missing("unknown_schema", f"the schema registry has no schema {name}")
        except UnusableSchemaError as error:
            missing = Missing("invalid_schema", f"schema {name} cannot be used: {error}")
        self._report(missing.detail)
        self._missing[key] = missing
        return missing
