"""The id of a message that brings none."""

from hashlib import sha256


def content_id(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
