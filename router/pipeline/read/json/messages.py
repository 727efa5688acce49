"""A decoded JSON value or a table row as a message, out of any envelope that it came in.

This is the one place that knows what a record means. The templates only learn from it.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from router.message import Message, content_id
from router.pipeline.read import field_names as names
from router.pipeline.read.documents import read_document
from router.pipeline.read.feed.items import absolute, json_feed_items
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.json import fields
from router.pipeline.read.json.fields import (
    Keys,
    Names,
    Path,
    Paths,
    Record,
    per_shape,
    scalar,
    text_of,
)
from router.pipeline.read.json.parsing import MAX_SMALL
from router.pipeline.read.limits import MAX_DEPTH, MAX_ITEMS, Memo, check_count, too_deep
from router.pipeline.read.mail.headers import header_fields
from router.pipeline.read.mail.transfer import URL_SAFE, loose_base64
from router.pipeline.read.passages import joined, merged, one_line
from router.storage.text import decode, encode

_HEADER_NAME = re.compile(r"[!-9;-~]++")
_REWRITTEN = ("content-type", "content-transfer-encoding")
_BASE64 = re.compile(rb"[\w+/-]{24,}+={0,2}")
# What SES calls every notification. It must not stand in for a subject that the mail lacks.
_STOCK_TITLES = ("Amazon SES Email Receipt Notification", "Amazon SES Email Event Notification")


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
    unpack: Callable[[Any], Any] = lambda it: string_bytes(it) if isinstance(it, str) else it
    keeps_id: bool = False  # its own id comes before that of the contents

    def read(self, record: Record, depth: int) -> tuple[Message | None, Any]:
        """What the record itself says, and its unpacked contents. None if it has neither."""
        packed = _first(record, self.contents)
        contents = packed and self.unpack(packed)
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
        message = fields.without_body(
            Record(usual | {name: it for name, it in stated.items() if it})
        )
        message.title = "" if title in _STOCK_TITLES else one_line(title)
        message.body = body or text_of(record.first(names.PREVIEW), depth)
        return message, contents


_steps = Memo[Names, list[Path]](lambda paths: [(*filter(None, it.split(".")),) for it in paths])


def _all(record: Record, paths: tuple[str, ...]) -> list[Any]:
    """What it has at the paths. The empty path is the record itself."""
    usable = [it for it in _steps[paths] if not it or it[0] in record] if paths else []
    return usable and [found for it in usable if (found := fields.follow(record.members, it))]


def _first(record: Record, paths: tuple[str, ...]) -> Any:
    return next(iter(_all(record, paths)), None)


def _text(record: Record, paths: tuple[str, ...], depth: int) -> str:
    """A list may hold one text in several formats, so each member is a passage of its own."""
    found = [it if isinstance(it, list) else [it] for it in _all(record, paths)]
    return joined([text_of(member, depth) for members in found for member in members])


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


def _service_of(keys: Keys) -> Service | None:
    own = set(map(plain_name, keys))
    return next((service for sign, service in _BY_SIGN if own >= sign), None)


service_of = per_shape(_service_of)


# Finds the results in a page of an API's answer, such as `{"total": 2, "articles": [...]}`.
# Cutting up a record that is one message would be worse than leaving a page whole. So a page has no
# id or text of its own, and either says that it is paged or holds nothing but a list of messages.

Results = list[dict[str, Any]] | None

_LISTS = (
    *("articles", "results", "items", "data", "value", "records", "rows", "hits", "docs"),
    *("documents", "entries", "posts", "stories", "news", "issues", "tickets", "messages"),
    *("emails", "conversations", "events", "children", "edges", "nodes", "examples", "result"),
)
_PAGING = re.compile(
    r"(?:total|num)(?:results|count|pages|articles|hits|elements|records|size|found)"
    r"|(?:next|prev|previous|current|per|last)page\w*|page(?:size|info|number|token)|\w*cursor"
    r"|paging|pagination|hasmore|startat|maxresults|odata(?:context|nextlink|count)|nexttoken"
)
_BOOKKEEPING = frozenset(
    "status statuscode ok success code message msg error errors total count page pages limit "
    "offset size start next previous after before meta metadata links kind etag object took "
    "timedout shards maxscore scrollid requestid query expand copyright dist modhash geofilter "
    "responseheader responsemetadata".split()
)
_OWN_TEXT = names.TEXT - {"content"}
_STANDS_ALONE = frozenset((*names.TITLE, *names.METADATA))
_LIST_OF_OBJECTS = re.compile(rb"\[\s*+\{")
_decode_top = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode  # leaves the values undecoded
_MAX_LEVELS = 3  # of wrappers, around the list or around a result
_STATUS_WORDS = 4  # a `message` any longer is the record's own text


def is_one_record(data: bytes) -> bool:
    """A quick test of JSON that starts with `{`. True if it is surely no page, feed or series."""
    try:
        keys = tuple(_decode_top(data)) if len(data) <= MAX_SMALL else None
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return keys is not None and not (_may_list_messages(keys) and _LIST_OF_OBJECTS.search(data))


def _may_list_messages(keys: Keys) -> bool:
    """Whether it could be a JSON Feed or a page."""
    return "items" in keys or "version" in keys or bool(_layouts[keys][0])


def page_results(value: Any, paths: Paths) -> Results:
    """None if `value` is no page, or if one of the configured `paths` starts at the page itself."""
    starts = {plain_name(path[0]) for own in paths.values() for path in own}
    is_aimed_at = isinstance(value, dict) and not starts.isdisjoint(map(plain_name, value))
    return None if is_aimed_at else _results(value, False, _MAX_LEVELS)


def _results(value: Any, is_paged: bool, levels: int) -> Results:
    if not isinstance(value, dict) or levels < 0:
        return None
    keys, has_paging = _layouts[tuple(value)]
    for key in keys:
        if results := _under(key, value[key], is_paged or has_paging, levels):
            text = Record(value).first(("message", "msg", "content"))
            return None if isinstance(text, str) and len(text.split()) > _STATUS_WORDS else results
    return None


def _layout(keys: Keys) -> tuple[list[Any], bool]:
    """The keys under which results may be, the likeliest first, and whether any is about paging."""
    paging = set(filter(_PAGING.fullmatch, map(plain_name, keys)))
    known = _BOOKKEEPING | paging
    others = {key: name for key, name in fields.plain_names[keys].items() if name not in known}
    is_message = any(it.endswith("id") or it in _OWN_TEXT for it in others.values())
    if is_message or (len(others) > 1 and not paging):
        return [], False
    usable = [key for key, name in others.items() if may_hold_text(name)]
    return sorted(usable, key=lambda key: others[key] not in _LISTS), bool(paging)


_layouts = per_shape(_layout)


def _under(key: Any, members: Any, is_paged: bool, levels: int) -> Results:
    if not isinstance(members, list):
        return _results(members, is_paged, levels - 1)
    is_usual = plain_name(key) in _LISTS
    if key == "edges":  # GraphQL wraps each result
        members = [edge.get("node") if isinstance(edge, dict) else None for edge in members]
    if not (is_usual or is_paged) or set(map(type, members)) != {dict}:
        return None
    if not ((is_usual and is_paged) or all(map(_is_result, members[:20]))):
        return None
    check_count(len(members), MAX_ITEMS, "the page", "results")
    return list(members)


def _is_result(value: Any, levels: int = _MAX_LEVELS, stands_alone: bool = False) -> bool:
    """It has text, and a title, id, sender or date. A paragraph or a turn in a chat has not."""
    if not isinstance(value, dict) or not levels:
        return False
    own = fields.plain_names[tuple(value)].values()
    stands_alone = stands_alone or not _STANDS_ALONE.isdisjoint(own)
    if service_of[tuple(value)] or (stands_alone and not names.TEXT.isdisjoint(own)):
        return True
    wrapped = Record(value).each(names.ENVELOPE)
    return any(_is_result(inner, levels - 1, stands_alone) for inner in wrapped)


_WORDS_BESIDE_A_TITLE = 4  # the fewest that a string of an unknown name needs to be read
_SIGNS_OF_A_MESSAGE = (*names.TITLE, *names.SENDER, "data")
# Two words and no colon between them open neither mail, JSON, a feed nor base64.
_PROSE = re.compile(r"(?!From )\w[^\s:]*+ ++[^\s:]", re.ASCII)


class JsonReader:
    """A message's id is empty if its record has none."""

    def __init__(self, paths: Paths, embedded: Callable[[bytes, int], Message | None]) -> None:
        """`embedded` reads what came in a string."""
        self._paths, self._embedded = paths, embedded

    def read(self, value: Any, depth: int) -> Message:
        """A feed or a page of results that was not split is read as one message."""
        if not (isinstance(value, dict) and _may_list_messages(tuple(value))):
            return self._record(value, depth)
        if (items := json_feed_items(value)) is not None:
            message = merged([self._record(item, depth) for item in items])
            message.feed = scalar(value.get("feed_url"))
            message.link = message.link and absolute(message.link, message.feed)
            message.id = message.id or (content_id(msgspec.json.encode(message)) if items else "")
            return message
        if results := page_results(value, self._paths):
            return merged([self._record(result, depth + 1) for result in results])
        return self._record(value, depth)

    def _record(self, value: Any, depth: int) -> Message:
        """What the paths find takes the place of what the usual names give."""
        if not self._paths:
            return self._by_names(value, depth, guess=True)
        found = {field: fields.at_paths(value, paths) for field, paths in self._paths.items()}
        # A record with none of the text paths is of another shape, such as a line of training data.
        fits = found.get("title") is not None or found.get("body") is not None
        has_body = fits and "body" in found
        message = self._by_names(value, depth, guess=not (has_body and isinstance(value, dict)))
        if fits and "title" in found:
            message.title = one_line(text_of(found["title"]))
            message.body = "" if message.body == message.title else message.body
        if has_body:
            message.body = text_of(found["body"])
        if found.get("sender") is not None:
            message.sender_name, message.sender = fields.mailbox(found["sender"])
        message.id = scalar(found.get("id")) or message.id
        message.date = scalar(found.get("date")) or message.date
        return message

    def _by_names(self, value: Any, depth: int, guess: bool) -> Message:
        """With `guess`, text is also taken from where no known name says that it is."""
        fields.check_depth(depth)
        if isinstance(value, dict):
            record = Record(value)
            service = service_of[tuple(value)]
            found = service and self._of_service(service, record, depth)
            return found or self._object(record, depth, guess)
        if isinstance(value, list):
            return merged([self._by_names(member, depth + 1, guess) for member in value])
        if isinstance(value, str) and guess:
            return self._embedded(encode(value), depth) or Message("", body=text_of(value))
        return Message("")

    def _object(self, record: Record, depth: int, guess: bool) -> Message:
        message = fields.without_body(record)
        # A record with a title and a body is a message itself. Any other may be an envelope.
        may_wrap = not message.title or record.first(names.BODY) is None
        if may_wrap and (inner := self._contents(record, depth)):
            return _completed(inner, message)
        message.body = fields.named_body(record, depth)
        if guess and not message.body and "body" not in record.names.values():
            message.body = fields.other_text(
                record, depth, _WORDS_BESIDE_A_TITLE if message.title else 2
            )
        return message

    def _of_service(self, service: Service, record: Record, depth: int) -> Message | None:
        """None for a record that has nothing at the service's paths, and so only resembles one."""
        outer, contents = service.read(record, depth)
        if not (outer and contents):
            return outer
        if isinstance(contents, bytes):
            inner = self._embedded(contents, depth + 1) or read_document(contents)
        else:
            inner = self._by_names(contents, depth + 1, guess=True)
        if service.keeps_id:
            inner.id = outer.id or inner.id
        return _completed(inner, outer)

    def _contents(self, record: Record, depth: int) -> Message | None:
        """The message in an envelope, such as Kafka Connect's, Debezium's or a CloudEvent."""
        has_body = str in map(type, record.each(names.ANY_BODY))
        wrappers = record.has(names.ENVELOPE)
        if not has_body:
            others = map(
                record.names.__getitem__, reversed(fields.text_keys[tuple(record.members)])
            )
            wrappers += [name for name in others if name not in wrappers]
        for name in wrappers:
            value, inner = record.get(name), None
            if isinstance(value, str) and name in names.ENVELOPE:
                is_text = name == "payload" and not has_body
                inner = self._in_string(value, record.get("schema"), is_text, depth)
            elif not has_body and _is_message(value, name):
                inner = self._by_names(value, depth + 1, guess=False)
            if inner and (inner.body or (inner.title and not record.each(names.TITLE))):
                return inner
        return None

    def _in_string(self, string: str, schema: Any, is_text: bool, depth: int) -> Message | None:
        """Mail or JSON in a string, perhaps in base64. With `is_text`, anything else is a body."""
        is_bytes = isinstance(schema, dict) and schema.get("type") == "bytes"  # as Connect says it
        if is_bytes or not _PROSE.match(string):
            data = string_bytes(string, is_bytes)
            if inner := self._embedded(data, depth):
                return inner
            string = decode(data) if is_bytes else string
        return Message("", body=text_of(string)) if is_text else None


def _is_message(value: Any, name: str) -> bool:
    """`body: {"text": ...}` is a text field, and `source: {"title": ...}` a publisher."""
    if name in names.ENVELOPE and name not in names.ANY_BODY and name != "source":
        return isinstance(value, dict | list)
    if not isinstance(value, dict):
        return False
    record = Record(value)
    if name in names.ANY_BODY:
        return bool(record.each(_SIGNS_OF_A_MESSAGE))
    return bool(record.each(names.FULL_TEXT) and (name == "source" or record.each(names.TITLE)))


def _completed(message: Message, envelope: Message) -> Message:
    """What a message lacks is taken from its envelope."""
    pairs = zip(astuple(message), astuple(envelope), strict=True)
    return Message(*[own or outer for own, outer in pairs])
