"""Where well-known services keep a message, when its usual names would mislead."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import plain_name
from router.pipeline.read.json import fields
from router.pipeline.read.json.fields import Keys, Record, per_shape, text_of
from router.pipeline.read.limits import MAX_DEPTH, too_deep
from router.pipeline.read.mail.headers import header_fields
from router.pipeline.read.mail.transfer import URL_SAFE, loose_base64
from router.pipeline.read.passages import joined, one_line
from router.storage.text import encode

_HEADER_NAME = re.compile(r"[!-9;-~]++")
_REWRITTEN = ("content-type", "content-transfer-encoding")
_BASE64 = re.compile(rb"[\w+/-]{24,}+={0,2}")
# What SES calls every notification. It must not stand in for a subject that the mail lacks.
STOCK_TITLES = ("Amazon SES Email Receipt Notification", "Amazon SES Email Event Notification")


def string_bytes(string: str, is_base64: bool = False) -> bytes:
    """What a string holds: itself, or what it spells in base64."""
    data = encode(string)
    return loose_base64(data.translate(URL_SAFE)) if is_base64 or _BASE64.fullmatch(data) else data


def mail_from_parts(part: Any, depth: int = 0) -> bytes | None:
    """The tree of parts that Gmail's API gives, as a mail. None if `part` is no such tree."""
    if not isinstance(part, dict) or not isinstance(body := part.get("body") or {}, dict):
        return None
    kind = part.get("mimeType") or part.get("mime_type")
    if not isinstance(kind, str):
        return None
    if depth > MAX_DEPTH:
        raise too_deep("the mail")
    stated = {str(name).lower(): it for name, it in header_fields(part.get("headers")).items()}
    headers = {name: it for name, it in stated.items() if name not in _REWRITTEN}
    parts = part.get("parts")
    if isinstance(parts, list) and parts:
        # No header starts with "--" and no base64 has a "-", so no content can be a boundary.
        boundary = f"part-{depth}-boundary"
        kind = kind if kind.lower().startswith("multipart/") else "multipart/mixed"
        headers["content-type"] = f"{kind}; boundary={boundary}"
        children = filter(None, (mail_from_parts(child, depth + 1) for child in parts))
        line = f"\n--{boundary}".encode()
        content = b"".join(b"%s\n%s" % (line, child) for child in children) + line + b"--\n"
    else:
        headers["content-type"] = stated.get("content-type") or kind  # which has the charset
        headers["content-transfer-encoding"] = "base64"
        content = encode(str(body.get("data") or "")).translate(URL_SAFE)
        content += b"=" * (-len(content) % 4)
    if part.get("filename"):
        headers.setdefault("content-disposition", "attachment")
    lines = (
        f"{name}: {' '.join(str(value).split())}\n"
        for name, value in headers.items()
        if _HEADER_NAME.fullmatch(name) and name[0].isalpha()
    )
    return encode("".join(lines)) + b"\n" + content


class Service(NamedTuple):
    """Names and paths are spelled as `plain_name` spells them.

    The text comes from these paths alone. Any other field is also found under its usual names.
    """

    signs: tuple[str, ...]  # a record is the service's if it has all the keys in one of these
    title: tuple[str, ...] = ()
    body: tuple[str, ...] = ()
    sender: tuple[str, ...] = ()
    recipients: tuple[str, ...] = ()
    date: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    contents: tuple[str, ...] = ()  # a whole message, which the other fields only complete
    unpack: Callable[[Any], Any] | None = None  # turns those contents into bytes
    keeps_id: bool = False  # its own id comes before that of the contents

    def read(self, record: Record, depth: int) -> tuple[Message | None, Any]:
        """What the record itself says, and its unpacked contents. None if it has neither."""
        packed = _first(record, self.contents)
        contents = self.unpack(packed) if packed and self.unpack else packed
        title, body = _text(record, self.title, depth), _text(record, self.body, depth)
        if not (contents or title or body):
            return None, None
        stated = {
            "from": _first(record, self.sender),
            "to": _all(record, self.recipients),
            "date": _first(record, self.date),
            "headers": header_fields(_first(record, self.headers)),
        }
        usual = {name: record[name] for name in record.has(names.METADATA)}
        usual.update((name, it) for name, it in stated.items() if it)
        message = fields.without_body(Record(usual))
        message.title = "" if title in STOCK_TITLES else one_line(title)
        message.body = body or text_of(record.first(names.PREVIEW), depth)
        return message, contents


_steps = per_shape(lambda paths: [(*filter(None, it.split(".")),) for it in paths])


def _all(record: Record, paths: tuple[str, ...]) -> list[Any]:
    """What it has at the paths. The empty path is the record itself."""
    usable = [it for it in _steps[paths] if not it or it[0] in record] if paths else []
    return usable and [found for it in usable if (found := fields.follow(record.members, it))]


def _first(record: Record, paths: tuple[str, ...]) -> Any:
    return next(iter(_all(record, paths)), None) if paths else None


def _text(record: Record, paths: tuple[str, ...], depth: int) -> str:
    """A list may hold one text in several formats, so each member is a passage of its own."""
    found = [it if isinstance(it, list) else [it] for it in _all(record, paths)]
    return joined([text_of(it, depth) for members in found for it in members]) if found else ""


_Gmail = partial(Service, unpack=mail_from_parts)

SERVICES = {
    "Gmail message": _Gmail(("threadid payload",), contents=("payload",), keeps_id=True),
    "Gmail part": _Gmail(("mimetype headers", "mimetype parts"), contents=("",)),
    "Gmail thread": Service(("historyid messages",), contents=("messages",), keeps_id=True),
    "Amazon SNS": Service(
        ("topicarn message",), title=("subject",), contents=("message",), keeps_id=True
    ),
    "Amazon SES": Service(
        ("mail receipt", "mail notificationtype"),
        title=("mail.commonheaders.subject",),
        sender=("mail.commonheaders.from", "mail.source"),
        recipients=("mail.commonheaders.to", "mail.commonheaders.cc"),
        headers=("mail.headers",),
        contents=("content",),
    ),
    "AWS Lambda": Service(("eventsource sns", "eventsource ses"), contents=("sns", "ses")),
    "CloudEvents": Service(
        ("database64",),
        title=("subject",),
        contents=("database64",),
        unpack=lambda it: string_bytes(it, is_base64=True) if isinstance(it, str) else None,
    ),
    "SendGrid": Service(
        ("charsets", "dkim senderip"),
        title=("subject",),
        body=("text", "html"),
        headers=("headers",),
        contents=("email",),
    ),
    "Mailgun": Service(
        ("messageheaders", "bodymime"),
        title=("subject",),
        body=("bodyplain", "bodyhtml"),
        headers=("messageheaders",),
        contents=("bodymime",),
    ),
    "Jira": Service(
        ("issue webhookevent", "issue issueeventtypename", "issue timestamp"),
        title=("issue.fields.summary",),
        body=("issue.fields.description", "comment.body"),
        sender=("comment.author", "issue.fields.reporter"),
    ),
    "ninjs": Service(
        (
            *("uri headline subject", "headlines bodies", "headlines subjects", "versioncreated"),
            *("uri headlines", "uri bodies", "uri subject bodytext", "uri subject bodyhtml"),
            *("uri bodyxhtml", "uri descriptiontext", "uri descriptionhtml"),
        ),
        title=("headline", "headlines", "title"),
        body=(
            *("descriptiontext", "descriptionhtml", "descriptions", *names.ANY_BODY),
            *("bodyxhtml", "bodynitf", "bodies"),
        ),
        date=("firstcreated", "versioncreated"),
    ),
}
_BY_SIGN = [(set(sign.split()), it) for it in SERVICES.values() for sign in it.signs]


@per_shape
def service_of(keys: Keys) -> Service | None:
    own = set(map(plain_name, keys))
    return next((service for sign, service in _BY_SIGN if own >= sign), None)
