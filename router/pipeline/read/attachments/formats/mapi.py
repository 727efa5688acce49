"""An Outlook message as MIME. Both .msg files and winmail.dat store it as MAPI properties."""

import contextlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from enum import IntEnum

import compressed_rtf

from router.pipeline.read.attachments.detect import OPENING_BYTES, format_of, starts_with_headers
from router.pipeline.read.attachments.formats import rtf
from router.pipeline.read.attachments.formats.entities import entity, file_entity, multipart
from router.storage.text import decode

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
    lines = _CONTENT_HEADER.sub("", lines + "\n") if starts_with_headers(lines.encode()) else ""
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
            return rtf.convert(compressed_rtf.decompress(packed))
    return b""


def _file(file: Item) -> bytes:
    if file.message:
        return b"Content-Type: message/rfc822\n\n" + as_mail(file.message)
    data, media_type = file.data(Tag.FILE_DATA), file.text(Tag.FILE_TYPE).lower().encode()
    if media_type == b"multipart/signed":  # Outlook keeps a signed mail whole, as its one file
        return data
    name = file.text(Tag.FILE_NAME) or file.text(Tag.SHORT_FILE_NAME)
    return file_entity(name, data) if format_of(data[:OPENING_BYTES], name, media_type) else b""
