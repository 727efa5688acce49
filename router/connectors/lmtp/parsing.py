"""Parses the addresses and the message that a client sends."""

import asyncio
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

_END = b"\r\n.\r\n"
# A sender doubles a dot at the start of a line. Some also do so after a bare line feed.
_ADDED_DOT = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_PATH = re.compile(r'\s*(?:<((?:"(?:\\.|[^"\\])*+"|[^>])*+)>+|(\S*))(.*)', re.DOTALL)
_SIZE = re.compile(r"\sSIZE=([0-9]{1,20})\b", re.IGNORECASE)


class MailPath(NamedTuple):
    address: str  # empty for the sender of a bounce
    size: int  # as announced, or 0


def parse_path(argument: str | None, keyword: str) -> MailPath | None:
    """The argument of MAIL or RCPT. Refusing an odd address would only bounce the message."""
    written, colon, rest = (argument or "").partition(":")
    path = _PATH.match(rest)
    if not (colon and path and written.strip().upper() == keyword):
        return None
    size = _SIZE.search(path[3])
    return MailPath((path[1] or path[2] or "").strip(), int(size[1]) if size else 0)


def is_allowed(address: str, recipients: Collection[str]) -> bool:
    """`recipients` holds addresses and domains. desk+news@ counts as desk@."""
    local, at, domain = address.casefold().rpartition("@")
    names = {f"{local}@{domain}", f"{local.partition('+')[0]}@{domain}", domain, f"@{domain}"}
    return bool(at) and any(recipient.casefold() in names for recipient in recipients)


async def read_data(
    reader: asyncio.StreamReader, max_bytes: int, on_progress: Callable[[], None]
) -> bytes | None:
    """Reads a message with lines of any length. One that is too large is dropped: None."""
    received, tail = bytearray(b"\r\n"), b"\r\n"
    room = max_bytes + max_bytes // 2 + len(_END)  # dots that the sender added do not count
    while tail != _END:
        try:
            piece = await reader.readuntil(b".\r\n")
        except asyncio.LimitOverrunError as overrun:
            piece = await reader.readexactly(overrun.consumed)
        on_progress()
        tail = (tail + piece[-len(_END) :])[-len(_END) :]
        room -= len(piece)
        if room >= 0:
            received += piece
    if room < 0:
        return None
    del received[-len(b".\r\n") :]
    message = _ADDED_DOT.sub(b"\n", bytes(received))[len(b"\r\n") :]
    return message if len(message) <= max_bytes else None
