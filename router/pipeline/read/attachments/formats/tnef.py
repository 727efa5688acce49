"""winmail.dat, as [MS-OXTNEF] describes it. The one library for it, tnefparse, is LGPL."""

import contextlib
import io
import struct

from router.pipeline.read.attachments.detect import TNEF
from router.pipeline.read.attachments.formats.mapi import UNICODE, Item, Tag, as_entity

_MESSAGE_LEVEL = 1
_NEW_FILE = 0x9002
_PROPERTY_LISTS = (0x9003, 0x9005)
# Attributes from before MAPI, and the properties that replaced them.
_OLD_ATTRIBUTES = {
    0x8004: Tag.SUBJECT,
    0x800C: Tag.BODY,
    0x800F: Tag.FILE_DATA,
    0x8010: Tag.SHORT_FILE_NAME,
    0x9007: Tag.CODE_PAGE,
}
_OBJECT, _MANY, _FIRST_NAMED_TAG, _GUID_BYTES = 0x0D, 0x1000, 0x8000, 16
_VARIABLE_SIZE = (_OBJECT, 0x1E, UNICODE, 0x102)
_WIDE_TYPES = {0x05: 8, 0x06: 8, 0x07: 8, 0x14: 8, 0x40: 8, 0x48: 16}  # all others take 4 bytes


class _Stream(io.BytesIO):
    def number(self, code: str = "I") -> int:
        """Raises `struct.error` at the end."""
        return int(struct.unpack(f"<{code}", self.read(struct.calcsize(code)))[0])

    def padded(self, size: int) -> bytes:
        return self.read(size + -size % 4)[:size]


def convert(data: bytes) -> bytes:
    return as_entity(_message(data))  # the mail around it has the headers


def _message(data: bytes) -> Item:
    message, stream = Item(), _Stream(data[len(TNEF) + 2 :])
    with contextlib.suppress(struct.error):  # a file that is cut short keeps what came before
        while True:
            level, attribute = stream.number("B"), stream.number() & 0xFFFF
            value = stream.read(stream.number())
            stream.read(2)  # a checksum
            if attribute == _NEW_FILE:
                message.files.append(Item())
            item = message.files[-1] if level != _MESSAGE_LEVEL and message.files else message
            if attribute in _PROPERTY_LISTS:
                with contextlib.suppress(struct.error):
                    _read_properties(_Stream(value), item)
            elif attribute in _OLD_ATTRIBUTES:
                item.properties.setdefault(_OLD_ATTRIBUTES[attribute], value)
    return message


def _read_properties(stream: _Stream, item: Item) -> None:
    for _ in range(stream.number()):
        flags, tag = stream.number("H"), stream.number("H")
        kind = flags & ~_MANY
        if tag >= _FIRST_NAMED_TAG:
            stream.read(_GUID_BYTES)
            is_named_by_text, number = stream.number(), stream.number()
            stream.padded(number if is_named_by_text else 0)
        count = stream.number() if flags & _MANY or kind in _VARIABLE_SIZE else 1
        if kind not in _VARIABLE_SIZE:
            item.set(tag, kind, stream.read(count * _WIDE_TYPES.get(kind, 4)))
            continue
        for _ in range(count):
            value = stream.padded(stream.number())
            if kind != _OBJECT:
                item.set(tag, kind, value)
            elif value.startswith(TNEF, _GUID_BYTES):
                item.message = _message(value[_GUID_BYTES:])
