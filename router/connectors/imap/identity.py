"""How a mail is known again. A UID lasts only while the mail stays in its folder."""

import re
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from router.pipeline.read.identity import content_id

_LINE_END = re.compile(rb"\r\n|\r|\n")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_LASTING = re.compile(rb"(?im)^(message-id|date|from|subject|received):(.*(?:\n[ \t].*)*)")
_URL = re.compile(r"imap://([^/]*)/(.*);UIDVALIDITY=(\d+)/;UID=(\d+)")


class Location(NamedTuple):
    account: str
    folder: str  # as on the wire
    validity: int
    uid: int

    @property
    def url(self) -> str:
        """After RFC 5092. It is the envelope's source, and so tells the sink what to move."""
        folder = quote(self.folder)
        return f"imap://{self.account}/{folder};UIDVALIDITY={self.validity}/;UID={self.uid}"

    @classmethod
    def from_url(cls, url: str) -> Self:
        found = _URL.fullmatch(url)
        assert found is not None
        return cls(found[1], unquote(found[2]), int(found[3]), int(found[4]))


def with_crlf(mail: bytes) -> bytes:
    """As IMAP carries it."""
    return _LINE_END.sub(b"\r\n", mail)


def header_id(mail: bytes) -> str:
    """The same for a mail and for its headers alone, even if a server adds some as it moves it.

    Received tells two deliveries of one message apart.
    """
    end = _END_OF_HEADERS.search(mail)
    headers = mail[: end.start()] if end else mail
    lasting = [(name.lower(), value) for name, value in _LASTING.findall(headers)]
    if any(name == b"message-id" for name, _ in lasting):
        headers = b"".join(name + value for name, value in sorted(lasting))
    return content_id(b"".join(headers.split()))
