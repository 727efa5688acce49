"""Tells a file's format from its first bytes, to unwrap it or to say why it is no text."""

import codecs
import gzip
import io
import re
import zlib
from typing import Any

from router.pipeline.read import limits
from router.pipeline.read.limits import MAX_BYTES, MAX_FILE_BYTES, Unreadable
from router.storage.text import decode, wide_codec

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # the container of Outlook's and old Word's files
TNEF = b"\x78\x9f\x3e\x22"
OPENING_BYTES = 1024

_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{1,4})\Z")
HEADER_BLOCK = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:From .*\n)?[!-9;-~]++:.*\n[ \t!-9;-~]")
_MAIL_HEADER = re.compile(
    rb"^(?:from:.*@|(?:received|return-path|delivered-to|message-id|mime-version):)",
    re.IGNORECASE | re.MULTILINE,
)


def format_of(opening: bytes, name: str, media_type: bytes) -> str | None:
    """`eml`, a format that the child process converts, or None for a file with no text.

    The name and the type settle only what the first bytes cannot.
    """
    found = _SUFFIX.search(name.strip().lower())
    suffix = found[1] if found else ""
    is_word = suffix.startswith(("doc", "dot")) or b"word" in media_type
    if opening.startswith(TNEF):
        return "tnef"
    if opening.lstrip().startswith(b"{\\rtf"):
        return "rtf"
    if opening.startswith(OLE):
        if suffix == "msg" or b"outlook" in media_type or not (suffix or is_word):
            return "msg"
        return "doc" if is_word else None
    if opening.startswith(b"PK\x03\x04"):
        return "docx" if is_word or not suffix else None
    if opening.startswith(b"0") and (suffix in ("p7m", "p7z") or b"pkcs7-mime" in media_type):
        return "smime"
    if HEADER_BLOCK.match(opening) and (
        suffix == "eml" or (suffix in ("", "msg", "dat", "bin") and _MAIL_HEADER.search(opening))
    ):
        return "eml"
    return "pdf" if b"%PDF-" in opening else None


_SAMPLE = 4096
_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x1B), *range(0x1C, 0x20), 0x7F])
_NOT_CHARACTERS = re.compile("[\0-\x08\x0e-\x1a\ue000-\uf8ff\ufffd-\uffff]")
_FILE_KINDS = {
    b"%PDF-": "a PDF file",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"GIF87a": "a GIF image",
    b"GIF89a": "a GIF image",
    b"PK\x03\x04": "a ZIP archive or an Office document",
    b"\xd0\xcf\x11\xe0": "an old Office document or a damaged Outlook .msg file",
    b"\x1f\x8b": "compressed with gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"\x7fELF": "a program",
    b"{\\rtf": "an RTF document",
    b"\xc3\x01": "Avro",
}
_FILE_MARK = re.compile(b"|".join(map(re.escape, _FILE_KINDS)))
_JSON_AFTER_ID = re.compile(rb'\0(?:.{4}|\0{4}.{4})(?=\s*[{\[]\s*["{}\]]|"[^\0]*"\s*\Z)', re.DOTALL)
GZIP = b"\x1f\x8b\x08"
_JUNK = "this is binary data, not mail, JSON, a feed or text"
_ADVICE = "which the router cannot read: send JSON, mail or text"


def _without_registry_prefix(data: bytes) -> bytes:
    """The JSON behind a Schema Registry's zero byte and schema id. Refuses Avro and Protobuf."""
    if found := _JSON_AFTER_ID.match(data):
        return data[found.end() :]
    schema = int.from_bytes(data[1:5])
    if len(data) > 5 and 0 < schema < 2**24:
        kind = "Protobuf" if _is_registry_protobuf(data) else "Avro"
        advice = "set schema_registry.url to read it"
        raise Unreadable(kind.lower(), f"this is {kind} with Schema Registry id {schema}: {advice}")
    return data


def text_or_bytes(value: Any) -> Any:
    """Many writers keep text, or a whole message, in a field of bytes. Other values stay."""
    if not isinstance(value, bytes):
        return value
    sample = value[:_SAMPLE]
    return value if 0 in sample or _controls(sample) > len(sample) / 50 else decode(value)


def _controls(sample: bytes) -> int:
    return len(sample) - len(sample.translate(None, _CONTROLS))


def refuse_binary(data: bytes) -> None:
    if data.startswith((b"Obj\x01", b"PAR1\x15")):  # a sound one was split into its records
        code, kind = ("avro", "an Avro") if data[0] == ord("O") else ("binary", "a Parquet")
        raise Unreadable(code, f"this is {kind} file that is empty, damaged or over a limit")
    if mark := _FILE_MARK.match(data):
        kind = _FILE_KINDS[mark[0]]
        raise Unreadable("avro" if kind == "Avro" else "binary", f"this is {kind}, {_ADVICE}")
    # Text may hold the odd control character, and zeros as padding.
    sample = data[:_SAMPLE].rstrip(b"\0") or data[:_SAMPLE]
    if not (controls := _controls(sample)):
        return
    if _is_protobuf(data, 0):
        raise Unreadable("protobuf", f"this is Protobuf, {_ADVICE}")
    is_utf8 = "\ufffd" not in sample.decode(errors="replace")[:-1]
    if controls > (len(sample) / 4 if is_utf8 else len(sample) / 50):
        raise Unreadable("binary", _JUNK)


def _is_registry_protobuf(data: bytes) -> bool:
    """After the id come the indexes of the message's type: a count, then that many numbers."""
    count, position = varint(data, 5)
    if count > 16 or count % 2:  # zigzag: twice the count
        return False
    for _ in range(count // 2):
        _, position = varint(data, position)
    return _is_protobuf(data, position)


def _is_protobuf(data: bytes, position: int) -> bool:
    """Whether fields in wire format run exactly to the end, and one of them could hold text."""
    has_string = False
    for _ in range(1000):
        if position >= len(data):
            return position == len(data) and has_string
        key, position = varint(data, position)
        field, wire_type = divmod(key, 8)
        if not 0 < field < 2048 or wire_type not in (0, 1, 2, 5):
            return False
        if wire_type in (0, 2):
            value, position = varint(data, position)
            position += value if wire_type == 2 else 0
            has_string |= wire_type == 2
        else:
            position += 8 if wire_type == 1 else 4
    return has_string


def varint(data: bytes, position: int) -> tuple[int, int]:
    """The number and the position after it, which is past the end if it is malformed."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    return value, len(data) + 1


def unwrapped(data: bytes) -> bytes:
    """Bytes in which ASCII is ASCII, with no byte-order mark and no Schema Registry prefix."""
    if len(data) > MAX_BYTES:
        limit = f"the limit is {MAX_BYTES:,}"
        raise Unreadable("too_large", f"the message has {len(data):,} bytes, and {limit}")
    if data.startswith(GZIP):
        data = gunzipped(data)
    if data[:2].isalpha():
        return data
    if data.startswith(codecs.BOM_UTF8):
        return data[3:]
    if data.startswith(OLE) and len(data) <= MAX_FILE_BYTES:
        from router.pipeline.read.child import CONVERTER  # seldom needed

        return CONVERTER.convert("msg", data).content or data  # not every such file is Outlook's
    if 0 in data[:32] or data[:1] in b"\xff\xfe":
        if wide_codec(data):
            text = decode(data)
            # Any bytes at all pass for UTF-16, once two of them look like its mark.
            sample = text[:_SAMPLE].rstrip("\0")
            if len(_NOT_CHARACTERS.findall(sample)) > max(1, len(sample) / 20):
                raise Unreadable("binary", _JUNK)
            return text.encode()
        if data.startswith(b"\0"):
            return _without_registry_prefix(data)
    return data


def gunzipped(data: bytes) -> bytes:
    limit = min(MAX_BYTES, max(limits.SMALL_ONCE_UNPACKED, limits.MAX_GROWTH * len(data)))
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Unreadable("binary", "this is compressed with gzip, and damaged") from None
    if len(content) > limit:
        raise Unreadable("too_large", f"the message unpacks to over {limit:,} bytes")
    return content
