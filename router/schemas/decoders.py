"""Records to the JSON that the reader takes, once their schemas are at hand. This does no I/O."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from router.message import Refusal, content_id
from router.pipeline.read.avro import AvroTypes, read_long
from router.pipeline.read.json.parsing import is_object
from router.pipeline.read.limits import MAX_BYTES, VALUE_BUDGET, Undecodable, Unreadable
from router.schemas.framing import Definition, Headers, UnusableSchemaError, schema_id, unframed
from router.storage.text import wide_codec

Decode = Callable[[bytes], bytes]  # raises an exception of any kind for a record that does not fit

_NO_ID = bytes(5)
_encode = msgspec.json.Encoder().encode


class Missing(NamedTuple):
    """Why there is no decoder for a schema."""

    code: str
    detail: str


class Decoders:
    def __init__(self, by_key: Mapping[bytes, Decode | Missing]) -> None:
        self._by_key = by_key

    def content(self, value: bytes, headers: Headers = (), topic: str = "") -> bytes:
        """What to read in place of `value`: its JSON, an `Undecodable`, or itself. Never raises."""
        key, body = unframed(value, headers, topic)
        if not key or len(body) > MAX_BYTES:
            return value
        decode = self._by_key[key]
        if isinstance(decode, Missing):
            # UTF-16 can start with a zero byte, and so does JSON after an id of eight bytes.
            is_text = key.startswith(_NO_ID) or (value.startswith(key[:5]) and wide_codec(value))
            return value if is_text else _undecodable(value, *decode)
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
