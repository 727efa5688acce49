"""A message from any source, as mail that a mail program can show."""

import re
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, formataddr
from urllib.parse import urlsplit

from router.connectors.imap.identity import with_crlf
from router.message import Message
from router.pipeline.envelope import Outgoing
from router.pipeline.read.dates import seconds
from router.pipeline.read.identity import content_id
from router.pipeline.read.mail.headers import is_standard

_DOMAIN = "skim-router.invalid"
_MBOX_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From [^:\n].*\n)?")
_HEADERS = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*)+")
_HEADER_NAME = re.compile(rb"(?m)^([A-Za-z-]+):")
_PLAIN_ADDRESS = re.compile(r"[\w.+=-]{1,64}@[\w.-]{1,253}", re.ASCII)
_LONGEST_HEADER = 500
# Seven-bit, so that any server takes it.
_POLICY = SMTP.clone(cte_type="7bit")


def as_mail(out: Outgoing) -> bytes:
    """Mail keeps its bytes. Anything else becomes its text, or if it has none, an attachment."""
    start = _MBOX_LINE.match(out.value)
    raw = out.value[start.end() :] if start else out.value
    if _is_mail(raw):
        return with_crlf(raw)
    digest = content_id(out.value)
    message = out.message if isinstance(out.message, Message) else Message(digest)
    mail = EmailMessage(_POLICY)
    mail.set_raw("From", _sender(message))
    mail["Subject"] = _one_line(message.title) or "(no subject)"
    mail["Date"] = format_datetime(_written(message, out.envelope.timestamp_ms))
    mail["Message-ID"] = f"<{digest}@{_DOMAIN}>"
    text = "\n\n".join(filter(None, (message.body.strip(), message.link)))
    mail.set_content(text.replace("\0", ""))
    # The text alone would lose a record's other fields, and all of what could not be read.
    if out.value and out.value.strip() != message.body.strip().encode():
        mail.add_attachment(out.value, "application", "octet-stream", filename=_file_name(raw))
        mail.set_boundary(f"=_{digest}")
    return mail.as_bytes()


def _is_mail(raw: bytes) -> bool:
    """IMAP cannot carry a NUL."""
    headers = _HEADERS.match(raw)
    names = _HEADER_NAME.findall(headers[0]) if headers else []
    return b"\0" not in raw and any(is_standard(name.lower()) for name in names)


def _sender(message: Message) -> str:
    known = _PLAIN_ADDRESS.fullmatch(message.sender)
    name = message.sender_name or ("" if known else message.sender or _site(message))
    return formataddr((_one_line(name)[:100], message.sender if known else f"item@{_DOMAIN}"))


def _site(message: Message) -> str:
    try:
        return urlsplit(message.feed or message.link).hostname or ""
    except ValueError:
        return ""


def _one_line(text: str) -> str:
    """The email package would decode an encoded word in it, line breaks and all."""
    visible = "".join(c if c.isprintable() else " " for c in text[:_LONGEST_HEADER])
    return " ".join(visible.replace("=?", "= ?").split())


def _written(message: Message, arrived_ms: int) -> datetime:
    written = seconds(message.date)
    try:
        return datetime.fromtimestamp(arrived_ms / 1000 if written is None else written, UTC)
    except (OverflowError, ValueError, OSError):
        return datetime.now(UTC)


def _file_name(raw: bytes) -> str:
    return "original" + {b"{": ".json", b"<": ".xml"}.get(raw.lstrip()[:1], ".bin")
