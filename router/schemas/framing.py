"""Where a record names its schema, in the ways that Confluent's serializers write.

Either the value starts with a zero byte and a four-byte id, or a Kafka header holds a one byte and
a GUID. Protobuf's message indexes follow them. Those bytes are the schema's key. An id means one
schema in each of a registry's contexts, so its key also has the Kafka topic that the record was in.
"""

import re
from collections.abc import Sequence
from uuid import UUID

import msgspec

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
