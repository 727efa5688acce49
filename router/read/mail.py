"""Raw mail and Usenet posts."""

from router.read.addresses import addresses, bracketed, name_and_address
from router.read.charsets import decode
from router.read.encoded_words import header_text
from router.read.headers import Head, fields, first_header, is_standard, read_head
from router.read.limits import Unreadable
from router.read.message import Message
from router.read.mime import Part, Walk, media_type
from router.read.text_parts import plain_text


def read_mail(data: bytes) -> Message | None:
    """None if `data` is no mail. The id is empty if it has none."""
    start = first_header(data)
    head, body_start = read_head(data, start, len(data))
    if not _is_mail(head, data, start):
        return None
    sender, subject, to, cc, date, message_id, list_id, content_type, encoding, _, _ = head
    own_id = bracketed(header_text(message_id)).replace(" ", "") if message_id else ""
    if content_type is None and encoding is None:
        body, charset = plain_text(decode(data[body_start:])), None
    else:
        walk = Walk()
        try:
            body = walk.text(Part(head, media_type(head), data, body_start, len(data)))
        except Unreadable as error:
            error.id = own_id
            raise
        charset = walk.charset
    name, address = name_and_address(header_text(sender, charset)) if sender else ("", "")
    recipients = b"%s,%s" % (to, cc) if to and cc else to or cc
    return Message(
        own_id,
        header_text(subject, charset) if subject else "",
        body,
        name,
        address,
        bracketed(header_text(list_id, charset)).lower() if list_id else "",
        " ".join(addresses(header_text(recipients, charset))) if recipients else "",
        header_text(date) if date else "",
    )


def _is_mail(head: Head, data: bytes, start: int) -> bool:
    """Text may open with "Note:" or "Date:". Reading that as a header would lose its words."""
    if head.sender and (head.subject or (b"@" in head.sender and (head.to or head.date))):
        return True
    if head.message_id or (head.content_type and b"/" in head.content_type):
        return True
    found, _ = fields(data, start, len(data))
    names = {name for name, _ in found}
    if names & {b"received", b"mime-version", b"newsgroups", b"return-path", b"x-gmail-labels"}:
        return True
    if head.sender and b"@" in head.sender and len(head.sender.split()) <= 6:
        return True
    addressed = head.to and b"@" in head.to and len(names) > 1
    return bool(head.subject or addressed or head.encoding) and all(map(is_standard, names))
