"""Takes off what stands before a message's first character."""

import codecs

from router.pipeline.read.limits import MAX_BYTES, Unreadable
from router.pipeline.read.text.binary import refuse_wide_junk, without_registry_prefix
from router.pipeline.read.text.charsets import decode, wide_codec


def unwrapped(data: bytes) -> bytes:
    """Bytes in which ASCII is ASCII, with no byte-order mark and no Schema Registry prefix."""
    if len(data) > MAX_BYTES:
        limit = f"the limit is {MAX_BYTES:,}"
        raise Unreadable("too_large", f"the message has {len(data):,} bytes, and {limit}")
    if data[:2].isalpha():
        return data
    if data.startswith(codecs.BOM_UTF8):
        return data[3:]
    if 0 in data[:32] or data[:1] in b"\xff\xfe":
        if wide_codec(data):
            text = decode(data)
            refuse_wide_junk(text)
            return text.encode()
        if data.startswith(b"\0"):
            return without_registry_prefix(data)
    return data
