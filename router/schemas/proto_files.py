"""A registry's Protobuf schemas as compiled descriptors, with the files that they import."""

import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from router.errors import TransientError
from router.schemas.definition import Definition, UnusableSchemaError

_OWN_NAME = "the_schema.proto"
_COMPILE_SECONDS = 60
# Run as a module, it would add its own copies of Google's files to those that it is given.
_PROTOC = "import sys, grpc_tools.protoc; sys.exit(grpc_tools.protoc.main(sys.argv))"
_IMPORT = re.compile(r"""\bimport\s++(?:(?:public|weak)\s++)?["']([^"'\n]++)["']""")
_GOOGLES = re.compile(r"google/(?:protobuf|type)/[a-z_]+(?=\.proto\Z)")
# A registry has Google's files and these built in, so a schema imports them with no reference.
_CONFLUENTS = {
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta {
            string doc = 1; map<string, string> params = 2; repeated string tags = 3;
            repeated Rule rules = 4;
        }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": """
        syntax = "proto3"; import public "confluent/type/decimal.proto";""",
    "confluent/type/variant.proto": """
        syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
}


class ProtoFiles:
    """One schema's files. Each schema has its own, since versions of a type share its name."""

    def __init__(self) -> None:
        self.pool = DescriptorPool()
        self._files: dict[str, FileDescriptorProto] = {}

    @property
    def all_check_utf8(self) -> bool:
        return all(file.syntax == "proto3" for file in self._files.values())

    def add(self, definition: Definition) -> FileDescriptorProto:
        """After those that it refers to. Raises UnusableSchemaError."""
        name = definition.import_name or _OWN_NAME
        if name in self._files:  # two references may bring it in different versions
            return self._files[name]
        try:
            if definition.is_proto_source:
                return self._add_file(name, self.compiled(definition.text))
            return self._add_file(name, b64decode(definition.text))
        except (ValueError, TypeError, DecodeError) as error:
            raise UnusableSchemaError(f"it is not valid Protobuf: {error}") from None

    def compiled(self, source: str) -> bytes:
        self._add_built_in(_IMPORT.findall(source))
        return _protoc(source, FileDescriptorSet(file=self._files.values()))

    def _add_file(self, name: str, descriptor: bytes) -> FileDescriptorProto:
        file = FileDescriptorProto.FromString(descriptor)
        file.name = name
        self._add_built_in(file.dependency)
        self.pool.Add(file)
        self._files[name] = file
        return file

    def _add_built_in(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._files and (descriptor := _built_in(name)):
                self._add_file(name, descriptor)


def _built_in(name: str) -> bytes | None:
    if name in _CONFLUENTS:
        return _confluents(name)
    if not (found := _GOOGLES.match(name)):
        return None
    try:
        return bytes(import_module(f"{found[0].replace('/', '.')}_pb2").DESCRIPTOR.serialized_pb)
    except ImportError:
        return None


@cache
def _confluents(name: str) -> bytes:
    return ProtoFiles().compiled(_CONFLUENTS[name])


def _protoc(source: str, imports: FileDescriptorSet) -> bytes:
    """Imports go in compiled, so that no name from the registry ever becomes a path."""
    files = "-I.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled", _OWN_NAME
    command = sys.executable, "-P", "-c", _PROTOC, *files
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _OWN_NAME).write_bytes(source.encode())
            Path(folder, "imports").write_bytes(imports.SerializeToString())
            run = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS)
            if run.returncode == 0:
                compiled = FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes())
                return compiled.file[0].SerializeToString()
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", None) or "it took too long"
        raise TransientError(f"cannot run protoc in a temporary folder: {cause}") from None
    lines = run.stderr.decode(errors="replace").splitlines()
    faults = [line for line in lines if line.startswith(_OWN_NAME) and "warning:" not in line]
    if not faults:  # the schema is not to blame
        raise TransientError(f"protoc failed with status {run.returncode}: {''.join(lines[-1:])}")
    raise ValueError(faults[0].replace(f"{_OWN_NAME}:", "line ", 1)[:300])
