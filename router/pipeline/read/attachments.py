"""PDF, Word, RTF, S/MIME and Outlook files as MIME, for the mail reader.

This runs only in the child process, so it may raise, hang or run out of memory.
"""

import base64
import contextlib
import hashlib
import io
import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from enum import IntEnum
from itertools import islice
from typing import IO, Any
from urllib.parse import quote

import compressed_rtf
import olefile
import pypdfium2
from asn1crypto.cms import ContentInfo
from lxml import etree
from striprtf.striprtf import rtf_to_text

from router.pipeline.read.binary import HEADER_BLOCK, OPENING_BYTES, TNEF, format_of
from router.pipeline.read.limits import MAX_CHARACTERS, MAX_PAGES
from router.storage.text import decode


def text_entity(pieces: Iterable[str]) -> bytes:
    """Takes no more pieces than fill the limit, so that a long document is not read to its end."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) >= MAX_CHARACTERS:
            break
    return entity("text/plain; charset=utf-8", text[:MAX_CHARACTERS].encode(errors="replace"))


def file_entity(name: str, data: bytes) -> bytes:
    escaped = quote(name[-100:], errors="replace")
    return entity(f"application/octet-stream; name*=utf-8''{escaped}", data)


def entity(content_type: str, data: bytes) -> bytes:
    head = f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n"
    return head.encode() + base64.encodebytes(data)


def multipart(entities: list[bytes]) -> bytes:
    boundary = hashlib.sha256(b"".join(entities)).hexdigest().encode()
    parts = b"".join(b"--%s\n%s\n" % (boundary, each) for each in entities)
    return b"Content-Type: multipart/mixed; boundary=%s\n\n%s--%s--\n" % (boundary, parts, boundary)


# PDFium's marks for the hyphen of a word that was split at the end of a line.
_LINE_END_HYPHENS = dict.fromkeys((0x02, 0xFFFE))


def from_pdf(data: bytes) -> bytes:
    """The text of its first pages. A scan has none."""
    with pypdfium2.PdfDocument(data) as document:
        pages = (page.get_textpage().get_text_range() for page in islice(document, MAX_PAGES))
        return text_entity(text.translate(_LINE_END_HYPHENS) + "\n" for text in pages)


_BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"}
_UNSEEN = ("Fallback", "del", "moveFrom")  # a text box's second copy, and tracked changes


def from_docx(data: bytes) -> bytes:
    """The text of its body, as Word shows it with all changes accepted."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(_main_part(archive)) as xml:
        return text_entity(_docx_pieces(xml))


def _main_part(archive: zipfile.ZipFile) -> str:
    """Usually word/document.xml, but Word on the web writes document2.xml."""
    if "_rels/.rels" in archive.namelist():
        with archive.open("_rels/.rels") as xml:
            for _, relation in etree.iterparse(xml, resolve_entities=False):
                target = relation.get("Target", "").lstrip("/")
                if relation.get("Type", "").endswith("/officeDocument") and "word" in target:
                    return str(target)
    return "word/document.xml"


def _docx_pieces(xml: IO[bytes]) -> Iterator[str]:
    """Unpacks and parses only as much as the caller takes, which defuses a zip bomb."""
    unseen_depth, is_hidden = 0, False
    for event, element in etree.iterparse(xml, ("start", "end"), resolve_entities=False):
        name = element.tag.rpartition("}")[2]
        if name in _UNSEEN:
            unseen_depth += 1 if event == "start" else -1
        elif name == "r":
            is_hidden = False
        elif name == "vanish":
            is_hidden = {"0", "false", "off"}.isdisjoint(element.values())
        elif event == "end" and not unseen_depth:
            yield (element.text or "") if name == "t" and not is_hidden else _BREAKS.get(name, "")
        if event == "end":
            element.clear()


# Offsets in the file information block, which opens the WordDocument stream.
_VERSION, _FLAGS, _BODY_LENGTH, _PIECE_TABLE = 0x02, 0x0A, 0x4C, 0x1A2
_WORD_97 = 0xC0
_ENCRYPTED, _SECOND_TABLE = 0x100, 0x200
_ONE_BYTE_CHARACTERS = 0x40000000
_FIELD_CODE = re.compile("\x13[^\x13-\x15]*+[\x14\x15]?")  # such as a link's address
_CONTROLS = dict.fromkeys(range(0x20), "\n") | {0x1E: "-", 0x1F: ""}


def from_doc(data: bytes) -> bytes:
    """Word 97-2003. The text of its body is found as [MS-DOC] 2.4.1 describes."""
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        main = file.openstream("WordDocument").read()
        (version,) = struct.unpack_from("<H", main, _VERSION)
        (flags,) = struct.unpack_from("<H", main, _FLAGS)
        if flags & _ENCRYPTED or version < _WORD_97:
            raise ValueError("encrypted, or older than Word 97")
        table = file.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read()
    text = _FIELD_CODE.sub("", "".join(_doc_pieces(main, table)))
    return text_entity([text.translate(_CONTROLS)])


def _doc_pieces(main: bytes, table: bytes) -> Iterator[str]:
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


_MAX_SOURCE = 500_000  # without pictures: about as much as striprtf reads within the time limit
_PICTURE = re.compile(rb"(?<![0-9a-fA-F])(?:[0-9a-fA-F]{64,}+\s*+)++")
_LINK_KEYWORD = re.compile(rb"HYPERLINK(?=\s)")  # or striprtf adds the link's address to the text
_HIDDEN = re.compile(rb"\{\\v(?=[ \\])")
_RAW_BYTE = re.compile(rb"[\x80-\xff]")  # striprtf applies the code page only to escaped ones


def from_rtf(data: bytes) -> bytes:
    """Its text, also if Outlook made it from HTML."""
    source = _LINK_KEYWORD.sub(b"", _PICTURE.sub(b" ", data)[:_MAX_SOURCE])
    source = _HIDDEN.sub(rb"{\\*\\v", source)
    source = _RAW_BYTE.sub(lambda byte: b"\\'%02x" % ord(byte[0]), source)
    text = rtf_to_text(source.decode("ascii"), errors="replace")
    # RTF writes a character beyond the first 65,536 as two surrogates.
    return text_entity([text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")])


def from_smime(data: bytes) -> bytes:
    """What a signed or compressed part wraps. The signature is not checked."""
    info = ContentInfo.load(data)
    kind = info["content_type"].native
    if kind == "signed_data":
        content = info["content"]["encap_content_info"]["content"].native or b""
    elif kind == "compressed_data":
        content = info["content"].decompressed
    else:
        return b""  # encrypted, which is no fault
    if content.startswith(b"Content-") or HEADER_BLOCK.match(content):
        return bytes(content)
    # A signed file, as in invoice.pdf.p7m, or text that was signed with no MIME header.
    is_file = content.startswith((b"%PDF-", b"{\\rtf")) or b"\0" in content
    return file_entity("", content) if is_file else b"\n" + bytes(content)


# Outlook stores a message as MAPI properties, both in .msg files and in winmail.dat.

UNICODE = 0x1F  # the type of a property that holds UTF-16
_CODE_PAGES = {65001: "utf-8", 20866: "koi8-r", 21866: "koi8-u", 51949: "euc-kr", 54936: "gb18030"}
_CODE_PAGES |= {28590 + part: f"iso-8859-{part}" for part in range(1, 16)}
_CONTENT_HEADER = re.compile(r"^content-.*\n(?:[ \t].*\n)*", re.IGNORECASE | re.MULTILINE)


class Tag(IntEnum):
    """The numbers of the properties that we use, from [MS-OXPROPS]."""

    SUBJECT = 0x0037
    SUBMIT_TIME = 0x0039
    TRANSPORT_HEADERS = 0x007D
    RECIPIENT_TYPE = 0x0C15
    SENDER_NAME = 0x0C1A
    SENDER_ADDRESS = 0x0C1F
    BODY = 0x1000
    RTF_BODY = 0x1009
    HTML_BODY = 0x1013
    MESSAGE_ID = 0x1035
    ADDRESS = 0x3003
    FILE_DATA = 0x3701
    SHORT_FILE_NAME = 0x3704
    FILE_NAME = 0x3707
    FILE_TYPE = 0x370E
    SMTP_ADDRESS = 0x39FE
    INTERNET_CODE_PAGE = 0x3FDE
    CODE_PAGE = 0x3FFD
    SENDER_SMTP_ADDRESS = 0x5D01


@dataclass
class Item:
    """A message, a recipient or an attached file."""

    properties: dict[int, bytes | str] = field(default_factory=dict)
    recipients: list["Item"] = field(default_factory=list)
    files: list["Item"] = field(default_factory=list)
    message: "Item | None" = None  # of a file that is itself a message

    def set(self, tag: int, kind: int, value: bytes) -> None:
        self.properties[tag] = value.decode("utf-16-le", "replace") if kind == UNICODE else value

    def data(self, tag: Tag) -> bytes:
        value = self.properties.get(tag, b"")
        return value if isinstance(value, bytes) else value.encode()

    def number(self, tag: Tag, size: int = 4) -> int:
        return int.from_bytes(self.data(tag)[:size], "little")

    def text(self, tag: Tag) -> str:
        pages = [self.number(Tag.CODE_PAGE), self.number(Tag.INTERNET_CODE_PAGE)]
        page = next(filter(None, pages[::-1] if tag == Tag.HTML_BODY else pages), 0)
        value = self.properties.get(tag, "")
        if isinstance(value, bytes):
            value = decode(value.rstrip(b"\0"), _CODE_PAGES.get(page, f"cp{page}"))
        return value.rstrip("\0")


def as_mail(message: Item) -> bytes:
    return _headers(message).encode() + as_entity(message)


def as_entity(message: Item) -> bytes:
    return multipart([part for part in (_body(message), *map(_file, message.files)) if part])


def _headers(message: Item) -> str:
    """Those that it arrived with, if it came by SMTP, and then what Outlook itself knows."""
    lines = message.text(Tag.TRANSPORT_HEADERS).replace("\r\n", "\n").strip().split("\n\n")[0]
    if lines.startswith("Microsoft Mail Internet Headers"):
        lines = lines.partition("\n")[2]
    lines = _CONTENT_HEADER.sub("", lines + "\n") if HEADER_BLOCK.match(lines.encode()) else ""
    name = message.text(Tag.SENDER_NAME).replace('"', "")
    sender = _address(message, Tag.SENDER_SMTP_ADDRESS, Tag.SENDER_ADDRESS)
    known = {
        "From": f'"{name}" <{sender}>' if sender else name,
        "To": _recipients(message, kind=1),
        "Cc": _recipients(message, kind=2),
        "Subject": message.text(Tag.SUBJECT),
        "Date": _date(message.number(Tag.SUBMIT_TIME, 8)),
        "Message-ID": message.text(Tag.MESSAGE_ID),
        "MIME-Version": "1.0",
    }
    return lines + "".join(
        f"{header}: {' '.join(value.split())}\n"
        for header, value in known.items()
        if value and f"\n{header.lower()}:" not in f"\n{lines.lower()}"
    )


def _address(item: Item, *tags: Tag) -> str:
    """Exchange's own addresses, such as /O=EXAMPLE/CN=ANN, are no use."""
    return next((address for address in map(item.text, tags) if "@" in address), "")


def _recipients(message: Item, kind: int) -> str:
    people = (each for each in message.recipients if each.number(Tag.RECIPIENT_TYPE) == kind)
    return ", ".join(filter(None, (_address(p, Tag.SMTP_ADDRESS, Tag.ADDRESS) for p in people)))


def _date(ticks: int) -> str:
    """From tenths of a microsecond since 1601."""
    with contextlib.suppress(OverflowError):
        moment = datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10)
        return format_datetime(moment) if ticks else ""
    return ""


def _body(message: Item) -> bytes:
    """HTML is what Outlook shows. RTF comes last, as it says the same and is slow to read."""
    for tag, kind in (Tag.HTML_BODY, "html"), (Tag.BODY, "plain"):
        if text := message.text(tag).strip():
            return entity(f"text/{kind}; charset=utf-8", text.encode())
    if packed := message.data(Tag.RTF_BODY):
        with contextlib.suppress(Exception):  # the library raises nothing narrower
            return from_rtf(compressed_rtf.decompress(packed))
    return b""


def _file(file: Item) -> bytes:
    if file.message:
        return b"Content-Type: message/rfc822\n\n" + as_mail(file.message)
    data, media_type = file.data(Tag.FILE_DATA), file.text(Tag.FILE_TYPE).lower().encode()
    if media_type == b"multipart/signed":  # Outlook keeps a signed mail whole, as its one file
        return data
    name = file.text(Tag.FILE_NAME) or file.text(Tag.SHORT_FILE_NAME)
    return file_entity(name, data) if format_of(data[:OPENING_BYTES], name, media_type) else b""


_PROPERTY = re.compile(r"__substg1\.0_([0-9a-f]{4})([0-9a-f]{4})")
_FIXED_SIZE_PROPERTIES = "__properties_version1.0"
_NUMBER_TYPES = (0x03, 0x40)  # an integer and a time
_USED = frozenset(Tag)
# The bytes before the first fixed-size property, by what the folder holds.
_TOP_HEADER, _EMBEDDED_HEADER, _OTHER_HEADER = 32, 24, 8


def from_msg(data: bytes) -> bytes:
    """As [MS-OXMSG] describes it: a folder of streams, one for each property."""
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        message = _item(file, file.root, [], _TOP_HEADER)
    return as_mail(message) if message.properties else b""  # other programs use the container too


def _item(file: olefile.OleFileIO, folder: Any, path: list[str], header: int) -> Item:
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


# winmail.dat, as [MS-OXTNEF] describes it. The one library for it, tnefparse, is LGPL.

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


def from_tnef(data: bytes) -> bytes:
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
