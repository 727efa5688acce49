"""Records that name a schema, to the JSON that the reader takes.

As Confluent's serializers write it, either the value starts with a zero byte and a four-byte id,
or a Kafka header holds a one byte and a GUID. Those bytes are the schema's key, and Protobuf's
message indexes follow them. An id means one schema in each of a registry's contexts, so its key
also has the Kafka topic that the record was in.
"""

import asyncio
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import msgspec

from router.config.settings import Settings
from router.errors import RouterError, TransientError
from router.message import Refusal, content_id
from router.pipeline.envelope import Envelope, input_topic
from router.pipeline.read.avro import AvroTypes, read_long
from router.pipeline.read.json.parsing import is_object
from router.pipeline.read.limits import MAX_BYTES, VALUE_BUDGET, Undecodable, Unreadable
from router.pipeline.read.split import raw_messages, split_one
from router.storage.text import wide_codec

_BASE64 = re.compile(r"\s*+[A-Za-z0-9+/]++={0,2}\s*")


class UnusableSchemaError(Exception):
    """The registry has the schema, but no record can be read with it."""


class Reference(msgspec.Struct, frozen=True):
    name: str  # what the schema that refers to it calls it
    subject: str
    version: int


class Definition(msgspec.Struct, rename={"text": "schema", "kind": "schemaType"}):
    text: str
    kind: str | None = None  # AVRO when absent
    references: list[Reference] | None = None
    subject: str | None = None
    import_name: str = ""  # of a reference

    @property
    def is_proto_source(self) -> bool:
        """A Protobuf schema is either a .proto file or its compiled descriptor in base64."""
        return self.kind == "PROTOBUF" and not _BASE64.fullmatch(self.text)


Headers = Sequence[tuple[str, bytes | None]]

SCHEMA_HEADER = "__value_schema_id"
_ID_BYTES, _GUID_BYTES = 5, 17


def unframed(value: bytes, headers: Headers = (), topic: str = "") -> tuple[bytes, bytes]:
    """The schema's key and what follows it. The key is empty if the record names no schema."""
    for name, frame in reversed(headers):  # each serializer on the way adds its own
        if name == SCHEMA_HEADER and frame:
            size = _GUID_BYTES if frame[0] else _ID_BYTES
            if frame[0] < 2 and len(frame) >= size:
                return frame[:size] + (b"" if frame[0] else topic.encode()), frame[size:] + value
    if len(value) >= _ID_BYTES and not value[0]:
        return value[:_ID_BYTES] + topic.encode(), value[_ID_BYTES:]
    return b"", value


def schema_id(key: bytes) -> int | UUID:
    return UUID(bytes=key[1:]) if key[0] else int.from_bytes(key[:_ID_BYTES])


def subject_of(key: bytes) -> str:
    """By Confluent's default naming. Empty if the topic is unknown, or the key needs none."""
    return "" if key[0] or len(key) == _ID_BYTES else f"{key[_ID_BYTES:].decode()}-value"


Decode = Callable[[bytes], bytes]  # raises an exception of any kind for a record that does not fit

_NO_ID = bytes(5)
_encode = msgspec.json.Encoder().encode


class Decoders:
    def __init__(self, by_key: Mapping[bytes, Decode | Refusal]) -> None:
        """A refusal says why there is no decoder for a schema."""
        self._by_key = by_key

    def content(self, value: bytes, headers: Headers = (), topic: str = "") -> bytes:
        """What to read in place of `value`: its JSON, an `Undecodable`, or itself. Never raises."""
        key, body = unframed(value, headers, topic)
        if not key or len(body) > MAX_BYTES:
            return value
        decode = self._by_key[key]
        if isinstance(decode, Refusal):
            # UTF-16 can start with a zero byte, and so does JSON after an id of eight bytes.
            is_text = key.startswith(_NO_ID) or (value.startswith(key[:5]) and wide_codec(value))
            return value if is_text else _undecodable(value, decode.code, decode.detail)
        VALUE_BUDGET.renew()
        try:
            return decode(body)
        except Unreadable as error:
            return _undecodable(value, error.code, error.detail)
        except RecursionError:
            return _undecodable(value, "too_deep", "the record is nested too deeply")
        except Exception:  # its own words could quote the record
            if is_object(value):  # JSON that the router wrote, under the original's headers
                return value
            detail = f"the record is damaged, or was not written with schema {schema_id(key)}"
            return _undecodable(value, "invalid_record", detail)


def decoder_for(definitions: list[Definition]) -> Decode:
    """For the last of them, which may refer to the others. Raises UnusableSchemaError."""
    kind = definitions[-1].kind or "AVRO"
    if kind == "JSON":
        return bytes
    if kind == "AVRO":
        return _avro_decoder(definitions)
    if kind == "PROTOBUF":
        from router.schemas.protobuf import ProtobufReader  # slow to import

        read = ProtobufReader(definitions).read
        return lambda body: _as_message(read(body))
    raise UnusableSchemaError(f"it is of type {kind}, and not Avro, Protobuf or JSON Schema")


def _avro_decoder(definitions: list[Definition]) -> Decode:
    types = AvroTypes()
    try:
        *_, read = [types.reader(json.loads(definition.text)) for definition in definitions]
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UnusableSchemaError(f"it is not valid Avro: {cause}") from None

    top = json.loads(definitions[-1].text)
    if (top.get("type") if isinstance(top, dict) else top) == "bytes":
        return _raw_bytes

    def decode(body: bytes) -> bytes:
        value, end = read(body, 0)
        if end != len(body):
            raise ValueError("the schema does not account for exactly these bytes")
        return _as_message(value)

    return decode


def _raw_bytes(body: bytes) -> bytes:
    """Confluent writes them with no length, and others with. Text starts with no length."""
    if not body[:1].isalpha():
        with suppress(ValueError, IndexError):
            size, start = read_long(body, 0)
            return body[start:] if size == len(body) - start else body
    return body


def _as_message(value: Any) -> bytes:
    """Under a schema that is just `string` or `bytes`, the value is the message itself."""
    if isinstance(value, dict | list):
        return _encode(value)
    return value.encode() if isinstance(value, str) else value if type(value) is bytes else b"{}"


def _undecodable(value: bytes, code: str, detail: str) -> Undecodable:
    return Undecodable(Refusal(content_id(value), code, detail))


_RETRY_SECONDS = 10.0


def messages_at(names: Iterable[str], settings: Settings) -> Iterator[bytes | str]:
    """The messages in these files or folders, decoded and split as the daemon would."""
    raws = (raw for name in names for raw in raw_messages(name))
    contents = map(RecordDecoder(settings).from_file, raws)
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

    def from_file(self, value: bytes) -> bytes:
        """Raises a RouterError if the registry is down or refuses."""
        if self._cache is None or not (key := unframed(value)[0]):
            return value
        try:
            decoders = self._cache.cached(key) or asyncio.run(self._cache.decoders([key]))
        except TransientError as error:
            raise RouterError(str(error)) from None
        content = decoders.content(value)
        if isinstance(content, Undecodable) and value[len(key) :].endswith(b"\n"):
            return decoders.content(value[:-1])  # kcat prints a line feed after a record
        return content
