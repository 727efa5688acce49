"""Takes off what wraps a message: a byte-order mark, a prefix or Outlook's file format."""

import codecs

from router.pipeline.read.attachments.detect import OLE
from router.pipeline.read.limits import MAX_BYTES, MAX_FILE_BYTES, Unreadable
from router.pipeline.read.text.binary import refuse_wide_junk, without_registry_prefix
from router.storage.text import decode, wide_codec


def unwrapped(data: bytes) -> bytes:
    """Bytes in which ASCII is ASCII, with no byte-order mark and no Schema Registry prefix."""
    if len(data) > MAX_BYTES:
        limit = f"the limit is {MAX_BYTES:,}"
        raise Unreadable("too_large", f"the message has {len(data):,} bytes, and {limit}")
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


def _outlook_mail(data: bytes) -> bytes:
    """A .msg file as ordinary mail. Empty for any other file in the same container format."""
    from router.pipeline.read.attachments.converter import CONVERTER  # seldom needed

    return CONVERTER.convert("msg", data).mime if len(data) <= MAX_FILE_BYTES else b""
