"""Protobuf records to the values that JSON has, under the field names of their .proto file."""

import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from google.protobuf import json_format, message_factory, unknown_fields
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message

from router.errors import TransientError
from router.pipeline.read.avro import decimal, moment, read_long
from router.pipeline.read.binary import text_or_bytes, varint
from router.pipeline.read.limits import MAX_VALUES, VALUE_BUDGET
from router.schemas.decoders import Definition, UnusableSchemaError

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
        self.by_name: dict[str, FileDescriptorProto] = {}

    def add(self, definition: Definition) -> FileDescriptorProto:
        """After those that it refers to. Raises UnusableSchemaError."""
        name = definition.import_name or _OWN_NAME
        if name in self.by_name:  # two references may bring it in different versions
            return self.by_name[name]
        try:
            if definition.is_proto_source:
                return self._add_file(name, self.compiled(definition.text))
            return self._add_file(name, b64decode(definition.text))
        except (ValueError, TypeError, DecodeError) as error:
            raise UnusableSchemaError(f"it is not valid Protobuf: {error}") from None

    def compiled(self, source: str) -> bytes:
        self._add_built_in(_IMPORT.findall(source))
        return _protoc(source, FileDescriptorSet(file=self.by_name.values()))

    def _add_file(self, name: str, descriptor: bytes) -> FileDescriptorProto:
        file = FileDescriptorProto.FromString(descriptor)
        file.name = name
        self._add_built_in(file.dependency)
        self.pool.Add(file)
        self.by_name[name] = file
        return file

    def _add_built_in(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.by_name and (descriptor := _built_in(name)):
                self._add_file(name, descriptor)


@lru_cache(256)
def _built_in(name: str) -> bytes | None:
    if name in _CONFLUENTS:
        return ProtoFiles().compiled(_CONFLUENTS[name])
    if not (found := _GOOGLES.match(name)):
        return None
    try:
        return bytes(import_module(f"{found[0].replace('/', '.')}_pb2").DESCRIPTOR.serialized_pb)
    except ImportError:
        return None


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


Convert = Callable[[Any], Any]

_AS_IN_JSON = {"Duration", "FieldMask", "Struct", "Value", "ListValue"}
_VARINT, _FIXED_64, _SIZED, _GROUP, _GROUP_END = range(5)  # wire types
_MAX_NESTING = 32  # of message types in a file, which is protoc's own limit


class ProtobufReader:
    """json_format.MessageToDict is slower, hides text in base64, and fails on an unknown Any."""

    def __init__(self, definitions: list[Definition]) -> None:
        files = ProtoFiles()
        *_, self._file = map(files.add, definitions)
        self._pool = files.pool
        self._checks_utf8 = all(file.syntax == "proto3" for file in files.by_name.values())
        types = [it for file in files.by_name.values() for it in file.message_type]
        for each in types:
            types += each.nested_type
        self._most_fields = max((len(it.field) for it in types), default=0)  # of any one type
        self._converters: dict[str, Convert] = {}
        self._types: dict[tuple[int, ...], tuple[type[Message], Convert]] = {}

    def read(self, body: bytes) -> Any:
        """`body` starts with the indexes of its type. Raises an exception of any kind."""
        indexes, start = _indexes(body) if body[0] else ((0,), 1)
        if indexes not in self._types:
            descriptor = self._type_at(indexes)
            message_class = message_factory.GetMessageClass(descriptor)
            self._types[indexes] = message_class, self._converter(descriptor)
        message_class, convert = self._types[indexes]
        message = self._parsed(message_class, body[start:])
        if len(unknown_fields.UnknownFieldSet(message)) and not message.ListFields():
            raise ValueError("the schema has none of the record's fields")
        return convert(message)

    def _parsed(self, message_class: type[Message], data: bytes) -> Message:
        """Two bytes can stand for a message of hundreds of fields, so those are counted first."""
        if (most := len(data) // 2 * self._most_fields) < VALUE_BUDGET.left - MAX_VALUES // 2:
            VALUE_BUDGET.spend(most)  # quicker than counting, while there is plenty
        else:
            _count_fields(data, 0, len(data), cast(Descriptor, message_class.DESCRIPTOR))
        return message_class.FromString(data)

    def _type_at(self, indexes: tuple[int, ...]) -> Descriptor:
        name, choices = self._file.package, self._file.message_type
        for index in indexes:
            chosen = choices[index]
            if chosen.options.map_entry:  # no record is one, so this writer did not count them
                chosen = [it for it in choices if not it.options.map_entry][index]
            name, choices = f"{name}.{chosen.name}", chosen.nested_type
        descriptor: Descriptor = self._pool.FindMessageTypeByName(name.lstrip("."))
        return descriptor

    def _converter(self, descriptor: Descriptor) -> Convert:
        if descriptor.full_name not in self._converters:
            self._converters[descriptor.full_name] = self._new_converter(descriptor)
        return self._converters[descriptor.full_name]

    def _new_converter(self, descriptor: Descriptor) -> Convert:
        """Some well-known types stand for one value. Any other makes a record of its fields."""
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return lambda message: text_or_bytes(message.value)
        if descriptor.full_name == "google.protobuf.Timestamp":
            return lambda message: moment(message.seconds * 10**6 + message.nanos // 1000, 1)
        if descriptor.full_name == "google.protobuf.Any":
            return self._unpacked
        if descriptor.full_name == "confluent.type.Decimal":
            return lambda message: decimal(message.value, message.scale)
        if descriptor.file.package == "google.protobuf" and descriptor.name in _AS_IN_JSON:
            return _as_in_json
        fields = [(it.name, it.has_presence, self._of_field(it)) for it in descriptor.fields]

        def convert(message: Message) -> dict[str, Any]:
            record = {}
            for name, may_be_absent, convert_field in fields:
                if not may_be_absent or message.HasField(name):
                    value = getattr(message, name)
                    record[name] = convert_field(value) if convert_field else value
            return record

        return convert

    def _of_field(self, field: FieldDescriptor) -> Convert | None:
        """None where the value is fit as it is."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            each = self._of_value(field.message_type.fields_by_name["value"]) or text_or_bytes
            return lambda entries: {_key(it): each(entries[it]) for it in sorted(_counted(entries))}
        convert = self._of_value(field)
        if not field.is_repeated:
            return convert
        if convert is None:
            return lambda values: _counted(values)[:]
        return lambda values: list(map(convert, _counted(values)))

    def _of_value(self, field: FieldDescriptor) -> Convert | None:
        if inner := field.message_type:
            return lambda message: self._converter(inner)(message)  # late: types may be recursive
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        # A string that is not UTF-8 comes as bytes, where the library lets it through at all.
        is_unchecked = field.type == field.TYPE_STRING and not self._checks_utf8
        return text_or_bytes if is_unchecked or field.type == field.TYPE_BYTES else None

    def _unpacked(self, packed: Any) -> Any:
        """What an Any holds, if the schema or its references define that type."""
        try:
            descriptor = self._pool.FindMessageTypeByName(packed.type_url.rpartition("/")[2])
            message = self._parsed(message_factory.GetMessageClass(descriptor), packed.value)
        except (KeyError, DecodeError):
            return {"@type": packed.type_url}
        return self._converter(descriptor)(message)


def _indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """A count, then the type's index in the file, its nested type's index in that, and so on."""
    count, at = read_long(body, 0)
    indexes = []
    for _ in range(min(count, _MAX_NESTING)):
        index, at = read_long(body, at)
        indexes.append(index)
    if len(indexes) != count or min(indexes) < 0:
        raise ValueError("these are no message indexes")
    return tuple(indexes), at


def _count_fields(data: bytes, at: int, end: int, descriptor: Descriptor | None) -> int:
    """Spends the budget on a message and those inside it. Returns where it ends."""
    fields = descriptor.fields_by_number if descriptor else {}
    VALUE_BUDGET.spend(len(fields) + 1)
    while at < end:
        key, at = varint(data, at)
        number, wire_type = divmod(key, 8)
        inner = fields[number].message_type if number in fields else None
        if wire_type == _GROUP_END:
            break
        if wire_type == _GROUP:
            at = _count_fields(data, at, end, inner)
        elif wire_type in (_VARINT, _SIZED):
            size, at = varint(data, at)
            if wire_type == _SIZED and inner:
                _count_fields(data, at, min(at + size, end), inner)
            at += size if wire_type == _SIZED else 0
        else:
            at += 8 if wire_type == _FIXED_64 else 4
    return at


def _counted(values: Any) -> Any:
    VALUE_BUDGET.spend(len(values))
    return values


def _key(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(text_or_bytes(key))


def _as_in_json(message: Message) -> Any:
    try:
        return json_format.MessageToDict(message)
    except (ValueError, json_format.Error):  # such as a duration of over 10,000 years
        return None
