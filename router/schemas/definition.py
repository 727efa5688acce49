"""A schema as a registry gives it."""

import re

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
    import_name: str = ""  # of a reference

    @property
    def is_proto_source(self) -> bool:
        """A Protobuf schema is either a .proto file or its compiled descriptor in base64."""
        return self.kind == "PROTOBUF" and not _BASE64.fullmatch(self.text)
