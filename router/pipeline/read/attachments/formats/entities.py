"""Writes the MIME that converters hand back."""

import base64
import hashlib
from collections.abc import Iterable
from urllib.parse import quote

from router.pipeline.read.limits import MAX_CHARACTERS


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
