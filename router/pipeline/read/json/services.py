"""Where well-known services keep a message, when its usual names would mislead. A row a service."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from router.pipeline.read import field_names as names
from router.pipeline.read.json.envelopes import string_bytes
from router.pipeline.read.json.shapes import Shape
from router.pipeline.read.mail.part_tree import mail_from_parts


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
    unpack: Callable[[Any], Any] = lambda it: string_bytes(it) if isinstance(it, str) else it
    keeps_id: bool = False  # its own id comes before that of the contents


def _from_base64(value: Any) -> bytes | None:
    return string_bytes(value, is_bytes=True) if isinstance(value, str) else None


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
        ("database64",), title=("subject",), contents=("database64",), unpack=_from_base64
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
            *("descriptiontext", "descriptionhtml", "descriptions", *names.BODY, *names.HTML),
            *("bodyxhtml", "bodynitf", "bodies"),
        ),
        date=("firstcreated", "versioncreated"),
    ),
}
# What SES calls every notification. It must not stand in for a subject that the mail lacks.
STOCK_TITLES = ("Amazon SES Email Receipt Notification", "Amazon SES Email Event Notification")

_BY_SIGN = [(set(sign.split()), it) for it in SERVICES.values() for sign in it.signs]


def service_of(shape: Shape) -> Service | None:
    keys = shape.spellings.keys()
    return next((service for sign, service in _BY_SIGN if keys >= sign), None)
