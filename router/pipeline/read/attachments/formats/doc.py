"""The text of a Word 97-2003 document's body, found as [MS-DOC] 2.4.1 describes."""

import io
import re
import struct
from collections.abc import Iterator

import olefile

from router.pipeline.read.attachments.formats.entities import text_entity
from router.pipeline.read.limits import MAX_CHARACTERS

# Offsets in the file information block, which opens the WordDocument stream.
_VERSION, _FLAGS, _BODY_LENGTH, _PIECE_TABLE = 0x02, 0x0A, 0x4C, 0x1A2
_WORD_97 = 0xC0
_ENCRYPTED, _SECOND_TABLE = 0x100, 0x200
_ONE_BYTE_CHARACTERS = 0x40000000
_FIELD_CODE = re.compile("\x13[^\x13-\x15]*+[\x14\x15]?")  # such as a link's address
_CONTROLS = dict.fromkeys(range(0x20), "\n") | {0x1E: "-", 0x1F: ""}


def convert(data: bytes) -> bytes:
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        main = file.openstream("WordDocument").read()
        (version,) = struct.unpack_from("<H", main, _VERSION)
        (flags,) = struct.unpack_from("<H", main, _FLAGS)
        if flags & _ENCRYPTED or version < _WORD_97:
            raise ValueError("encrypted, or older than Word 97")
        table = file.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read()
    return text_entity([_FIELD_CODE.sub("", "".join(_pieces(main, table))).translate(_CONTROLS)])


def _pieces(main: bytes, table: bytes) -> Iterator[str]:
    (length,) = struct.unpack_from("<I", main, _BODY_LENGTH)
    (at,) = struct.unpack_from("<I", main, _PIECE_TABLE)
    while table[at] == 1:  # formatting, which comes before the pieces
        at += 3 + struct.unpack_from("<H", table, at + 1)[0]
    count = (struct.unpack_from("<I", table, at + 1)[0] - 4) // 12
    bounds = struct.unpack_from(f"<{count + 1}I", table, at + 5)
    descriptors = at + 5 + 4 * len(bounds)
    for index in range(count):
        characters = max(min(bounds[index + 1], length, MAX_CHARACTERS) - bounds[index], 0)
        (offset,) = struct.unpack_from("<I", table, descriptors + 8 * index + 2)
        if offset & _ONE_BYTE_CHARACTERS:
            start = (offset ^ _ONE_BYTE_CHARACTERS) // 2
            yield main[start : start + characters].decode("cp1252", "replace")
        else:
            yield main[offset : offset + 2 * characters].decode("utf-16-le", "replace")
