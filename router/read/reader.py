"""Any bytes to a message, or to a refusal that says why not."""

import hashlib
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec
from fast_mail_parser import parse_email

from router.read.charsets import decode
from router.read.message import Message, Refusal

if TYPE_CHECKING:
    from router.config.reading import Reading


class Reader:
    def __init__(self, settings: "Reading | None" = None) -> None:
        self._settings = settings

    def read_many(self, raws: Iterable[bytes | str]) -> list[Message | Refusal]:
        return [self.read(raw) for raw in raws]

    def read_record(self, record: dict[str, Any]) -> Message | Refusal:
        return Message(
            str(record.get("id") or hashlib.sha256(repr(record).encode()).hexdigest()[:32]),
            record.get("title") or record.get("subject") or "",
            record.get("body") or record.get("text") or "",
            date=record.get("date") or "",
        )

    def read(self, raw: bytes | str) -> Message | Refusal:
        data = raw.encode(errors="replace") if isinstance(raw, str) else raw
        digest = hashlib.sha256(data).hexdigest()[:32]
        try:
            if data.startswith(b"{"):
                return self.read_record(msgspec.json.decode(data))
            if not re.match(rb"From |[\w-]+: ", data):
                if b"\0" in data:
                    return Refusal(digest, "binary", "not text")
                return Message(digest, body=decode(data))
            mail = parse_email(data)
            ids = mail.headers.get("Message-ID") or mail.headers.get("Message-Id") or [digest]
            body = "\n".join(mail.text_plain or [re.sub("<[^>]*>", " ", h) for h in mail.text_html])
            name, sender = (mail.from_.display_name, mail.from_.address) if mail.from_ else ("", "")
            bare = ids[0].strip("<> ")
            return Message(bare, mail.subject, body, name or "", sender.lower(), date=mail.date)
        except Exception:
            return Message(digest, body=decode(data))
