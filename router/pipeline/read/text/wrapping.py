"""Takes off what wraps a message: gzip, a byte-order mark, a prefix or Outlook's file format."""

import codecs
import gzip
import io
import zlib

from router.pipeline.read.attachments.detect import OLE
from router.pipeline.read.limits import (
    MAX_BYTES,
    MAX_FILE_BYTES,
    MAX_GROWTH,
    SMALL_ONCE_UNPACKED,
    Unreadable,
)
from router.pipeline.read.text.binary import refuse_wide_junk, without_registry_prefix
from router.storage.text import decode, wide_codec

GZIP = b"\x1f\x8b\x08"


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
    if data.startswith(OLE):
        return _outlook_mail(data) or data
    if 0 in data[:32] or data[:1] in b"\xff\xfe":
        if wide_codec(data):
            text = decode(data)
            refuse_wide_junk(text)
            return text.encode()
        if data.startswith(b"\0"):
            return without_registry_prefix(data)
    return data


def gunzipped(data: bytes) -> bytes:
    limit = min(MAX_BYTES, max(SMALL_ONCE_UNPACKED, MAX_GROWTH * len(data)))
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Unreadable("binary", "this is compressed with gzip, and damaged") from None
    if len(content) > limit:
        raise Unreadable("too_large", f"the message unpacks to over {limit:,} bytes")
    return content


def _outlook_mail(data: bytes) -> bytes:
    """A .msg file as ordinary mail. Empty for any other file in the same container format."""
    from router.pipeline.read.attachments.converter import CONVERTER  # seldom needed

    return CONVERTER.convert("msg", data).mime if len(data) <= MAX_FILE_BYTES else b""
