"""What threads need to know of a correction."""

from typing import NamedTuple
from zlib import crc32


class Corrected(NamedTuple):
    id: str
    topics: tuple[str, ...]
    title_digest: int  # tells apart two tenants' messages that have one id


def title_digest(title: str) -> int:
    return crc32(" ".join(title.split()).encode())
