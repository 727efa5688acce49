"""An Outlook .msg file, as [MS-OXMSG] describes it: a folder of streams, one for each property."""

import io
import re
import struct

import olefile

from router.pipeline.read.attachments.formats.mapi import Item, Tag, as_mail

_PROPERTY = re.compile(r"__substg1\.0_([0-9a-f]{4})([0-9a-f]{4})")
_FIXED_SIZE_PROPERTIES = "__properties_version1.0"
_NUMBER_TYPES = (0x03, 0x40)  # an integer and a time
_USED = frozenset(Tag)
# The bytes before the first fixed-size property, by what the folder holds.
_TOP_HEADER, _EMBEDDED_HEADER, _OTHER_HEADER = 32, 24, 8


def convert(data: bytes) -> bytes:
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        message = _item(file, file.root, [], _TOP_HEADER)
    return as_mail(message) if message.properties else b""  # other programs use the container too


def _item(
    file: olefile.OleFileIO, folder: olefile.olefile.OleDirectoryEntry, path: list[str], header: int
) -> Item:
    item = Item()
    for entry in folder.kids:
        name, inner = entry.name.lower(), [*path, entry.name]
        if name.startswith("__recip_"):
            item.recipients.append(_item(file, entry, inner, _OTHER_HEADER))
        elif name.startswith("__attach_"):
            item.files.append(_item(file, entry, inner, _OTHER_HEADER))
        elif name == _FIXED_SIZE_PROPERTIES:
            rows = file.openstream(inner).read()[header:]
            for kind, tag, value in struct.iter_unpack("<HH4x8s", rows[: len(rows) // 16 * 16]):
                if kind in _NUMBER_TYPES:
                    item.set(tag, kind, value)
        elif (found := _PROPERTY.fullmatch(name)) and int(found[1], 16) in _USED:
            if entry.entry_type == olefile.STGTY_STREAM:
                item.set(int(found[1], 16), int(found[2], 16), file.openstream(inner).read())
            else:
                item.message = _item(file, entry, inner, _EMBEDDED_HEADER)
    return item
