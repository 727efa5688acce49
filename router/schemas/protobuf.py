"""Protobuf records to the values that JSON has, under the field names of their .proto file."""

from collections.abc import Callable
from typing import Any

from google.protobuf import json_format, message_factory, unknown_fields
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from router.pipeline.read.allowance import ALLOWANCE
from router.pipeline.read.avro import decimal, moment, read_long
from router.pipeline.read.text.binary import text_or_bytes
from router.schemas.definition import Definition
from router.schemas.proto_files import ProtoFiles

Convert = Callable[[Any], Any]

_AS_IN_JSON = {"Duration", "FieldMask", "Struct", "Value", "ListValue"}
_MAX_NESTING = 32  # of message types in a file, which is protoc's own limit


class ProtobufReader:
    """json_format.MessageToDict is slower, hides text in base64, and fails on an unknown Any."""

    def __init__(self, definitions: list[Definition]) -> None:
        files = ProtoFiles()
        *_, self._file = map(files.add, definitions)
        self._pool, self._checks_utf8 = files.pool, files.all_check_utf8
        self._converters: dict[str, Convert] = {}
        self._types: dict[tuple[int, ...], tuple[type[Message], Convert]] = {}

    def read(self, body: bytes) -> Any:
        """`body` starts with the indexes of its type. Raises an exception of any kind."""
        indexes, start = _indexes(body) if body[0] else ((0,), 1)
        if indexes not in self._types:
            descriptor = self._type_at(indexes)
            self._types[indexes] = (
                message_factory.GetMessageClass(descriptor),
                self._converter(descriptor),
            )
        message_class, convert = self._types[indexes]
        message = message_class.FromString(body[start:])
        if len(unknown_fields.UnknownFieldSet(message)) and not message.ListFields():
            raise ValueError("the schema has none of the record's fields")
        return convert(message)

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
        name = descriptor.full_name
        if name not in self._converters:
            self._converters[name] = self._special(descriptor) or self._by_fields(descriptor)
        return self._converters[name]

    def _special(self, descriptor: Descriptor) -> Convert | None:
        """For the types that stand for one value."""
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return lambda message: _text(message.value)
        if descriptor.full_name == "google.protobuf.Timestamp":
            return lambda message: moment(message.seconds * 10**6 + message.nanos // 1000, 1)
        if descriptor.full_name == "google.protobuf.Any":
            return self._unpacked
        if descriptor.full_name == "confluent.type.Decimal":
            return lambda message: decimal(message.value, message.scale)
        if descriptor.file.package == "google.protobuf" and descriptor.name in _AS_IN_JSON:
            return _as_in_json
        return None

    def _by_fields(self, descriptor: Descriptor) -> Convert:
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
            each = self._of_value(field.message_type.fields_by_name["value"]) or _text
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
        return _text if is_unchecked or field.type == field.TYPE_BYTES else None

    def _unpacked(self, packed: Any) -> Any:
        """What an Any holds, if the schema or its references define that type."""
        try:
            descriptor = self._pool.FindMessageTypeByName(packed.type_url.rpartition("/")[2])
            message = message_factory.GetMessageClass(descriptor).FromString(packed.value)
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


def _counted(values: Any) -> Any:
    ALLOWANCE.spend(len(values))
    return values


def _text(value: Any) -> Any:
    return text_or_bytes(value) if isinstance(value, bytes) else value


def _key(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(_text(key))


def _as_in_json(message: Message) -> Any:
    try:
        return json_format.MessageToDict(message)
    except (ValueError, json_format.Error):  # such as a duration of over 10,000 years
        return None
