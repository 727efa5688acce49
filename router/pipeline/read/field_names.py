"""The usual names of a JSON message's fields, likeliest first, as `plain_name` spells them."""

from functools import lru_cache

LONGEST = 64  # the characters of a name that count

TITLE = ("title", "subject", "headline", "heading")
FULL_TEXT = (
    *("body", "text", "content", "message", "article", "articlebody", "fulltext", "selftext"),
    *("contenttext", "bodytext", "textbody", "plaintext", "bodyplain", "plainbody", "textplain"),
    *("plain", "messagebody", "emailbody", "msg"),
)
# Every one of these that a record has is read, because a summary and a full text both count.
BODY = ("summary", "description", "abstract", "lead", "teaser", "subtitle", *FULL_TEXT)
HTML = ("html", "contenthtml", "bodyhtml", "htmlbody", "texthtml", "htmlcontent", "contentencoded")
PREVIEW = ("snippet", "excerpt", "bodypreview", "preview")
ID = ("id", "messageid", "guid", "uuid")
SENDER = ("from", "sender", "fromaddress", "fromemail", "senderemail", "author", "authors")
SENDER_NAME = ("fromname", "sendername", "creator", "byline")
RECIPIENTS = ("to", "cc", "recipients", "recipient", "torecipients", "ccrecipients")
DATE = (
    *("date", "datepublished", "published", "publishedat", "pubdate", "sentat", "sentdatetime"),
    *("createdat", "created", "timestamp", "datemodified", "updated"),
)
LINK = ("url", "link", "externalurl", "weburl", "permalink")
# Inside a field that is an object, as WordPress, Microsoft Graph and Avro's JSON write them.
INNER_TEXT = ("rendered", "string", "value", "main", "#text", "$t", *BODY, *HTML)
ADDRESS = ("email", "address", "emailaddress")
# Kafka Connect, Debezium, CloudEvents and their like put the message in one of these.
ENVELOPE = (
    *("payload", "after", "fulldocument", "data", "value", "detail", "source", "record", "item"),
    *("entry", "message", "email", "mail", "article", "post", "story", "document", "doc", "event"),
    *("fields", "attributes", "body", "content", "raw", "eml", "rawemail", "mime"),
)

_LABEL_MARKS = (
    *("topic", "label", "categor", "tag", "class", "folder", "mailbox", "newsgroup", "section"),
    *("keyword", "target", "genre", "intent", "queue", "department", "feed", "channel", "group"),
)
_NOT_TEXT = frozenset(
    (*ID, *SENDER, *SENDER_NAME, *RECIPIENTS, *DATE, *LINK, "bcc", "listid", "headers", "schema")
).union(("source", "before", "attachments", "attachment", "type", "kind", "status", "useragent"))


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    return name.lower().translate(dict.fromkeys(b"_-: @\t")).removeprefix("\ufeff")


def plain_name(name: object) -> str:
    """`Body_Text`, `bodyText` and `body-text` are one name."""
    return _plain(str(name)[:LONGEST])


def may_hold_text(name: str) -> bool:
    """Whether a field of an unknown kind of record may be read. A label never may."""
    return name not in _NOT_TEXT and not any(mark in name for mark in _LABEL_MARKS)
