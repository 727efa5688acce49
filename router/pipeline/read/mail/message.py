"""Raw mail and Usenet posts."""

from contextlib import suppress

from router.message import Message
from router.pipeline.read.attachments.text import file_name, with_attachments
from router.pipeline.read.limits import Unreadable
from router.pipeline.read.mail.headers import (
    Head,
    addresses,
    bracketed,
    content_type,
    fields,
    first_header,
    header_text,
    is_standard,
    name_and_address,
    read_head,
)
from router.pipeline.read.mail.mime import Part, Walk, part_text
from router.pipeline.read.mail.transfer import transfer_decoded
from router.pipeline.read.memo import Memo
from router.storage.text import charset_of

_FORMS = (b"multipart/form-data", b"application/x-www-form-urlencoded")
_SAMPLE = 16384

_Header = tuple[bytes, str | None]  # a value, and the charset of the mail's body


def _size(header: _Header) -> int:
    return len(header[0]) + len(header[1] or "")


_senders = Memo[_Header, tuple[str, str]](lambda it: name_and_address(header_text(*it)), _size)
_list_ids = Memo[_Header, str](lambda it: bracketed(header_text(*it)).lower(), _size)
_recipients = Memo[bytes, str](addresses)


def read_mail(data: bytes, documents: bool = False) -> Message | None:
    """None if `data` is no mail. The id is empty if it has none. `documents`: read.attachments."""
    end = len(data)
    start = first_header(data, 0, end)
    head, body_start = read_head(data, start, end)
    sender, subject, to, cc, date, message_id, list_id, type_header, encoding, disposition, _ = head
    if not (sender and subject) and not _is_mail(head, data, start):
        return None
    own_id = "".join(bracketed(message_id.decode(errors="replace")).split()) if message_id else ""
    stated = content_type(type_header)
    if stated.kind in (b"text/plain", b"") and not disposition:
        body = data[body_start:]
        text = part_text(transfer_decoded(body, encoding) if encoding else body, stated)
        charset = stated.charset
    elif stated.kind in _FORMS and not sender:
        return None
    else:
        walk, root = Walk(), Part(head, stated.kind or b"text/plain", data, body_start, end)
        try:
            text = walk.text(root)
        except Unreadable as error:
            error.id = own_id
            raise
        charset = walk.charset
        text = with_attachments(text, root, walk, documents=documents)
    if not subject.isascii():  # raw bytes, too few to tell their charset by
        charset = charset_of(data[:_SAMPLE], charset)
    name, address = _senders[sender, charset]
    return Message(
        own_id,
        header_text(subject, charset),
        text,
        name,
        address,
        _list_ids[list_id, charset] if list_id else "",
        _recipients[to + cc] if to or cc else "",
        header_text(date) if date else "",
    )


def attachment_names(data: bytes) -> tuple[str, ...]:
    """Those that a mail program would list. Anything but a mail has none."""
    head, body_start = read_head(data, first_header(data, 0, len(data)), len(data))
    walk, root = (
        Walk(),
        Part(head, content_type(head.content_type).kind, data, body_start, len(data)),
    )
    if root.kind.startswith((b"multipart/", b"message/")):
        with suppress(Unreadable):
            walk.text(root)
    names = (file_name(part.head) for part in (root, *walk.parts) if not _is_decoration(part))
    return tuple(filter(None, names))


def _is_decoration(part: Part) -> bool:
    """A picture that the mail's HTML shows, such as a logo."""
    is_shown = bool(part.head.content_id) and b"attachment" not in part.head.disposition.lower()
    return is_shown and part.kind.startswith(b"image/")


def _is_mail(head: Head, data: bytes, start: int) -> bool:
    """Text may open with "Note:" or "Date:". Reading that as a header would lose its words."""
    if b"@" in head.sender and (head.to or head.date):
        return True
    if head.message_id or b"/" in head.content_type:
        return True
    found, _ = fields(data, start, len(data))
    names = {name for name, _ in found}
    if names & {b"received", b"mime-version", b"newsgroups", b"return-path", b"x-gmail-labels"}:
        return True
    if b"@" in head.sender and len(head.sender.split()) <= 6:
        return True
    addressed = b"@" in head.to and len(names) > 1
    return bool(head.subject or addressed or head.encoding) and all(map(is_standard, names))
