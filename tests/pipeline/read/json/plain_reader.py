"""What a JSON record means, written for one record at a time and with no regard for speed."""

import re

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.html import readable
from router.pipeline.read.json.parsing import parse_json
from router.pipeline.read.limits import Unreadable
from router.pipeline.read.mail.headers import addresses, bracketed, header_text, name_and_address
from router.pipeline.read.mail.message import read_mail
from router.pipeline.read.mail.transfer import URL_SAFE, loose_base64
from router.pipeline.read.passages import joined
from router.storage.text import decode, encode, without_surrogates

TEXT_NAMES = (*names.BODY, *names.HTML)


def read(value, guess=True):
    if isinstance(value, list):
        members = [read(member, guess) for member in value]
        passages = [text for it in members for text in (it.title, it.body) if text]
        return members[0] if len(members) == 1 else Message("", body="\n".join(passages))
    if isinstance(value, str) and guess:
        return embedded(encode(value)) or Message("", body=text_of(value))
    if not isinstance(value, dict):
        return Message("")
    fields = named(value)
    message = all_but_the_body(fields)
    if not (message.title and has(fields, names.BODY)) and (inner := contents(fields)):
        for field in Message.__struct_fields__:
            setattr(inner, field, getattr(inner, field) or getattr(message, field))
        return inner
    texts = [text_of(fields[it], it in names.HTML) for it in TEXT_NAMES if it in fields]
    message.body = texts[0] if len(texts) == 1 else joined(texts)
    message.body = message.body or text_of(first(fields, names.PREVIEW))
    if guess and not message.body and "body" not in map(plain_name, value):
        message.body = prose(fields, 4 if message.title else 2)
    return message


def all_but_the_body(fields):
    if isinstance(fields.get("headers"), dict):
        fields = named(fields["headers"]) | fields
    if isinstance(fields.get("subject"), list) and fields.get("headline"):
        fields = {name: value for name, value in fields.items() if name != "subject"}
    own_id, title = scalar(first(fields, names.ID)), text_of(first(fields, names.TITLE))
    name, address = mailbox(first(fields, names.SENDER))
    to = " ".join(recipients(fields[it]) for it in names.RECIPIENTS if it in fields)
    return Message(
        id=own_id if "id" in fields else bracketed(own_id),
        title=header_text(title.encode()) if "=?" in title else title,
        sender_name=name or scalar(first(fields, names.SENDER_NAME)),
        sender=address,
        list_id=bracketed(scalar(fields.get("listid"))).lower(),
        recipients=addresses(to.encode()),
        date=scalar(first(fields, names.DATE)),
        link=scalar(first(fields, names.LINK)),
    )


def contents(fields):
    """The message inside an envelope."""
    has_body = any(isinstance(fields.get(name), str) for name in TEXT_NAMES)
    wrappers = [name for name in names.ENVELOPE if name in fields]
    if not has_body:
        wrappers += [name for name in fields if name not in names.ENVELOPE and may_hold_text(name)]
    for name in wrappers:
        value, inner = fields[name], None
        if isinstance(value, str) and name in names.ENVELOPE:
            inner = in_string(value, fields.get("schema"), name == "payload" and not has_body)
        elif not has_body and is_message(value, name):
            inner = read(value, guess=False)
        if inner and (inner.body or (inner.title and not has(fields, names.TITLE))):
            return inner
    return None


def is_message(value, name):
    if name in names.ENVELOPE and name not in TEXT_NAMES and name != "source":
        return isinstance(value, dict | list)
    fields = named(value) if isinstance(value, dict) else {}
    if name in TEXT_NAMES:
        return has(fields, (*names.TITLE, *names.SENDER, "data"))
    return has(fields, names.FULL_TEXT) and (name == "source" or has(fields, names.TITLE))


def in_string(value, schema, is_text):
    data = encode(value)
    is_bytes = isinstance(schema, dict) and schema.get("type") == "bytes"
    if is_bytes or re.fullmatch(rb"[\w+/-]{24,}={0,2}", data):
        data = loose_base64(data.translate(URL_SAFE))
    inner = embedded(data)
    if inner is None and is_text:
        return Message("", body=text_of(decode(data) if is_bytes else value))
    return inner


def embedded(data):
    if not data.startswith(b"{"):
        return read_mail(data)
    try:
        return read(parse_json(data))
    except Unreadable:
        return None


def text_of(value, is_html=False):
    if isinstance(value, str):
        return readable(without_surrogates(value), is_html=is_html)
    if isinstance(value, list):
        return "\n".join(filter(None, (text_of(member, is_html) for member in value)))
    if not isinstance(value, dict):
        return scalar(value)
    fields = named(value)
    texts = [text_of(fields[name]) for name in names.INNER_TEXT if name in fields]
    return joined(texts) if texts else prose(fields, 2)


def prose(fields, least):
    others = {name: value for name, value in reversed(fields.items()) if name not in names.TITLE}
    return "\n".join(
        text_of(text)
        for text in strings(others)
        if len(text.split()) >= least or (len(text) > 2 * least and not text.isascii())
    )


def strings(value):
    if isinstance(value, dict):
        value = [member for name, member in value.items() if may_hold_text(plain_name(name))]
    if isinstance(value, list):
        return [text for member in value for text in strings(member)]
    return [value] if isinstance(value, str) else []


def scalar(value):
    if isinstance(value, dict):
        return scalar(list(value.values())) if len(value) == 1 else ""
    if isinstance(value, list):
        return scalar(value[0]) if value else ""
    is_blank = value is None or isinstance(value, bool)
    return "" if is_blank else without_surrogates(str(value)).strip()


def mailbox(value):
    if isinstance(value, list) and value:
        return mailbox(value[0])
    if not isinstance(value, dict):
        return name_and_address(header_text(scalar(value).encode())) if value else ("", "")
    name, address = mailbox(first(named(value), names.INNER_ADDRESS))
    return scalar(first(named(value), names.INNER_NAME)) or name, address


def recipients(value):
    if isinstance(value, list):
        return " ".join(map(recipients, value))
    return mailbox(value)[1] if isinstance(value, dict) else scalar(value)


def named(record):
    """By plain name, without the empty ones. The first spelling of a name wins."""
    return {plain_name(name): it for name, it in reversed(record.items()) if it or it == 0}


def has(fields, wanted):
    return any(name in fields for name in wanted)


def first(fields, wanted):
    return next((fields[name] for name in wanted if name in fields), None)
