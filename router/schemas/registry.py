"""Fetches schemas from a registry that speaks Confluent's API, and keeps a decoder for each."""

import asyncio
import os
import re
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterable, MutableMapping
from contextlib import suppress
from typing import Any, NamedTuple, Self
from urllib.parse import quote
from uuid import UUID

import aiohttp
import msgspec
from cachetools import LRUCache, TTLCache
from yarl import URL

from router.config.security import tls_context
from router.config.servers import SchemaRegistry
from router.errors import RouterError, TransientError
from router.message import Refusal
from router.schemas import decoders
from router.schemas.decoders import Decode, Decoders, Definition, Reference, UnusableSchemaError

_MAX_ANSWER_BYTES = 16 << 20
_MAX_REFERENCES = 500
_CONTEXT = re.compile(r":\.[^:]*:")  # before a subject; a reference stays in its parent's
_ACCEPT = "application/vnd.schemaregistry.v1+json, application/json"


class _Answer(NamedTuple):
    url: str  # of the registry that gave it
    status: int
    body: Any  # None unless it is JSON


class RegistryClient:
    """Its requests raise TransientError while the registry is down, and RouterError if it refuses.

    It reads the files of secrets when it is made, so make one for each round of requests.
    """

    def __init__(self, settings: SchemaRegistry) -> None:
        self._urls, self._seconds = list(settings.url), settings.timeout_ms / 1000
        extra = {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._headers = {"Accept": _ACCEPT, **extra, **_authorization(settings)}
        self._tls: ssl.SSLContext | bool = True
        if any(url.lower().startswith("https") for url in self._urls):
            self._tls = tls_context(settings.tls, "schema_registry.tls")

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(self._seconds),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def subjects(self) -> tuple[str, int]:
        """The address that answered, and how many subjects it has."""
        answer = await self._get("subjects")
        if answer.status != 200 or not isinstance(answer.body, list):
            raise _not_a_registry(answer)
        return answer.url, len(answer.body)

    async def definitions(self, schema: int | UUID, subject: str = "") -> list[Definition]:
        """The schema comes last, after all that it refers to. Empty if the id is unknown."""
        path = f"schemas/{'ids' if isinstance(schema, int) else 'guids'}/{schema}"
        found: list[Definition] = []
        # The subject tells the registry which context is meant. A producer may name it otherwise.
        root = await self._definition(f"{path}?subject={quote(subject)}") if subject else None
        if root := root or await self._definition(path):
            await self._add_references(root, found, set())
            found.append(root)
        return found

    async def _add_references(
        self, definition: Definition, found: list[Definition], seen: set[Reference]
    ) -> None:
        for reference in definition.references or ():
            if reference in seen or definition.kind == "JSON":  # JSON is read without its schema
                continue
            seen.add(reference)
            if len(seen) > _MAX_REFERENCES:
                raise UnusableSchemaError(f"it refers to more than {_MAX_REFERENCES} others")
            subject, version = reference.subject, reference.version
            context = _CONTEXT.match(definition.subject or "")
            if context and not _CONTEXT.match(subject):
                subject = context[0] + subject
            # Records outlive the deletion of their schema's subject.
            path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
            if (other := await self._definition(path)) is None:
                raise UnusableSchemaError(f"the registry lacks version {version} of {subject}")
            other.subject = subject
            await self._add_references(other, found, seen)
            found.append(msgspec.structs.replace(other, import_name=reference.name))

    async def _definition(self, path: str) -> Definition | None:
        answer = await self._get(path)
        if answer.status == 404:
            # A wrong address gives 404 too, and must not make a dead letter of every record.
            code = answer.body.get("error_code") if isinstance(answer.body, dict) else None
            if code not in range(40401, 40500):
                await self.subjects()
            return None
        if (definition := _definition_in(answer)) is None:
            raise _not_a_registry(answer)
        if definition.is_proto_source:
            # Some registries compile it on request. The others ignore that, refuse it or fail.
            query = f"{'&' if '?' in path else '?'}format=serialized"
            return _definition_in(await self._ask(answer.url, path + query)) or definition
        return definition

    async def _get(self, path: str) -> _Answer:
        """From the first address that is up."""
        for url in list(self._urls):
            try:
                answer = await self._ask(url, path)
                if answer.status >= 500 or answer.status in (408, 429):
                    raise TransientError(f"the schema registry at {url} answers {answer.status}")
                break
            except TransientError as error:
                failure = error
                self._urls = [*(it for it in self._urls if it != url), url]
        else:
            raise failure
        if answer.status in (401, 403):
            advice = "check the credentials under schema_registry, and what they may read"
            raise RouterError(f"the schema registry at {url} answers {answer.status}: {advice}")
        return answer

    async def _ask(self, url: str, path: str) -> _Answer:
        address = URL(f"{str(URL(url)).rstrip('/')}/{path}", encoded=True)  # a subject may hold "/"
        content = bytearray()
        try:
            async with self._session.get(address) as response:
                async for piece in response.content.iter_any():
                    content += piece
                    if len(content) > _MAX_ANSWER_BYTES:
                        raise UnusableSchemaError(f"it is over {_MAX_ANSWER_BYTES >> 20} MiB")
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "")
            raise RouterError(
                f"the certificate of the schema registry at {url} is not trusted ({cause}): "
                "check schema_registry.url and schema_registry.tls.ca_file"
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = self._cause(error)
            raise TransientError(f"cannot reach the schema registry at {url}: {cause}") from None
        body = None
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            body = msgspec.json.decode(content)
        return _Answer(url, response.status, body)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in {self._seconds:g} s"
        inner = getattr(error, "os_error", None) or error.__cause__ or error
        if isinstance(inner, ssl.SSLError):
            return f"TLS failed ({inner.reason})"
        if isinstance(inner, ConnectionError) and inner.errno:
            return os.strerror(inner.errno)
        return getattr(inner, "strerror", None) or type(error).__name__


def probe(settings: SchemaRegistry, *, connect: bool) -> list[str]:
    """Lines for `router check`. Raises a RouterError for a bad file, or a registry that fails."""

    async def ask() -> tuple[str, int]:
        async with client:
            return await client.subjects()

    client = RegistryClient(settings)
    try:
        return ["schema registry {}: {:,} subjects".format(*asyncio.run(ask()))] if connect else []
    except (TransientError, UnusableSchemaError) as error:
        raise RouterError(str(error)) from None


def _definition_in(answer: _Answer) -> Definition | None:
    with suppress(msgspec.ValidationError):
        if answer.status == 200:
            return msgspec.convert(answer.body, Definition, strict=False)
    return None


def _not_a_registry(answer: _Answer) -> TransientError:
    """It may pass: a proxy answers so while the registry behind it is being replaced."""
    return TransientError(
        f"{answer.url} answers {answer.status}, but not as a schema registry does: "
        "check schema_registry.url"
    )


def _authorization(settings: SchemaRegistry) -> dict[str, str]:
    if settings.username is not None:
        password = settings.read_password("schema_registry")
        pair = f"{settings.username}:{password}".encode(errors="surrogateescape")
        return {"Authorization": f"Basic {b64encode(pair).decode()}"}
    token = settings.read_token("schema_registry")
    if not token.isprintable():
        raise RouterError("schema_registry: the token must be one line")
    return {"Authorization": f"Bearer {token}"} if token else {}


MAX_SCHEMAS = 1024
_SMALLEST_SIZE = 64 << 10  # of a schema's text, as it is counted: larger ones take more places
MISSING_SECONDS = 5.0  # short, since one node of a registry may lag behind another
_CONCURRENT_REQUESTS = 8


class SchemaCache:
    """An id's schema never changes, so a decoder is kept until others crowd it out.

    Use it from one thread at a time. The `Decoders` that it gives may go to any.
    """

    def __init__(self, settings: SchemaRegistry, report: Callable[[str], object] = len) -> None:
        """`report` is told why a schema cannot be had. Raises a RouterError for a bad file."""
        RegistryClient(settings)
        self._settings, self._report = settings, report
        # Each decoder, with the places that it takes.
        self._found = LRUCache[bytes, tuple[Decode, int]](MAX_SCHEMAS, lambda it: it[1])
        # Kept apart, so that junk with ever new ids cannot crowd out the schemas in use.
        self._missing: MutableMapping[bytes, Refusal] = TTLCache(MAX_SCHEMAS, MISSING_SECONDS)

    async def decoders(self, keys: Iterable[bytes]) -> Decoders:
        """Raises TransientError while the registry is down, and RouterError if it refuses."""
        wanted = set(filter(None, keys))
        found = {key: known for key in wanted if (known := self._known(key))}
        if len(found) == len(wanted):
            return Decoders(found)
        waiting = iter(wanted - found.keys())

        async def fetch_some() -> None:
            for key in waiting:
                found[key] = await self._fetch(client, key)

        try:
            client = await asyncio.to_thread(RegistryClient, self._settings)
            async with client, asyncio.TaskGroup() as tasks:
                for _ in range(_CONCURRENT_REQUESTS):
                    tasks.create_task(fetch_some())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return Decoders(found)

    def cached(self, key: bytes) -> Decoders | None:
        """Decoders for one key, if that takes no request."""
        found = self._known(key)
        return Decoders({key: found}) if found else None

    def _known(self, key: bytes) -> Decode | Refusal | None:
        cached = self._found.get(key)
        return cached[0] if cached else self._missing.get(key)

    async def _fetch(self, client: RegistryClient, key: bytes) -> Decode | Refusal:
        name = decoders.schema_id(key)
        try:
            if definitions := await client.definitions(name, decoders.subject_of(key)):
                decode = await asyncio.to_thread(decoders.decoder_for, definitions)
                places = 1 + sum(len(it.text) for it in definitions) // _SMALLEST_SIZE
                self._found[key] = decode, min(places, MAX_SCHEMAS)
                return decode
            missing = Refusal("", "unknown_schema", f"the schema registry has no schema {name}")
        except UnusableSchemaError as error:
            missing = Refusal("", "invalid_schema", f"schema {name} cannot be used: {error}")
        self._report(missing.detail)
        self._missing[key] = missing
        return missing
