"""The usual names of a record's fields, in JSON and in tables, for routing and for training.

Each tuple is in order of preference, and spelled as `plain_name` spells it.
"""

import re

from router.pipeline.read.limits import Memo
from router.unicode import normalized

TITLE = (
    *("title", "subject", "headline", "heading"),
    *("titel", "betreff", "titre", "objet", "asunto", "标题"),
)
ABSTRACT = ("summary", "shortdescription", "description", "abstract", "lead", "teaser", "subtitle")
FULL_TEXT = (
    *("body", "text", "content", "message", "article", "articlebody", "fulltext", "selftext"),
    *("contenttext", "bodytext", "textbody", "plaintext", "bodyplain", "plainbody", "textplain"),
    *("plain", "messagebody", "emailbody", "emailtext", "msg"),
    *("inhalt", "nachricht", "texte", "texto", "内容"),
)
# Every one of these that a record has is read, because a summary and a full text both count.
BODY = (*ABSTRACT, *FULL_TEXT)
HTML = ("html", "contenthtml", "bodyhtml", "htmlbody", "texthtml", "htmlcontent", "contentencoded")
ANY_BODY = (*BODY, *HTML)
PREVIEW = ("snippet", "excerpt", "bodypreview", "preview")  # read only if there is no body
TEXT = frozenset((*TITLE, *ANY_BODY, *PREVIEW))
ID = ("id", "messageid", "guid", "uuid")
SENDER = ("from", "sender", "fromaddress", "fromemail", "senderemail", "author", "authors")
SENDER_NAME = ("fromname", "sendername", "creator", "byline")
RECIPIENTS = ("to", "cc", "recipients", "recipient", "torecipients", "ccrecipients")
LIST_ID = ("listid",)
DATE = (
    *("date", "datepublished", "published", "publishedat", "pubdate", "sentat", "sentdatetime"),
    *("createdat", "created", "timestamp", "datemodified", "updated", "datetime", "sent"),
)
LINK = ("url", "link", "externalurl", "weburl", "permalink")
HEADERS = ("headers", "messageheaders", "internetmessageheaders")
METADATA = (*ID, *SENDER, *SENDER_NAME, *RECIPIENTS, *LIST_ID, *DATE, *LINK)

# Inside a field that is an object, as WordPress, Microsoft Graph and Avro's JSON write them.
INNER_TEXT = ("rendered", "string", "value", "main", "#text", "$t", *ANY_BODY)
INNER_ADDRESS = ("email", "address", "emailaddress", "value", "string")
INNER_NAME = ("name", "displayname", "username")
# Kafka Connect, Debezium, CloudEvents and their like put the message in one of these.
ENVELOPE = (
    *("payload", "after", "fulldocument", "data", "value", "detail", "source", "record", "item"),
    *("entry", "message", "email", "mail", "article", "post", "story", "document", "doc", "event"),
    *("fields", "attributes", "body", "content", "raw", "eml", "rawemail", "mime"),
)

# Where labelled data keeps its topics. Names of one rank are equally likely.
TOPIC_RANKS = (
    ("topics", "topic"),
    ("labels", "label"),
    (
        *("categories", "category", "classes", "class", "classindex", "classname", "target"),
        *("folder", "labelname", "labeltext", "topicname", "categoryname", "kategorie"),
        *("catégorie", "categoría", "categoria", "thema", "tema", "分类", "类别", "标签"),
        *("cats", "accept"),
    ),
    ("tags", "tag", "section", "department", "queue", "intent", "newsgroup", "newsgroups"),
    ("group", "team", "assignmentgroup", "assignedgroup", "components", "component"),
)
TOPIC = frozenset(name for rank in TOPIC_RANKS for name in rank)

_LABEL_PART = re.compile(
    "topic|label|categor|tag|class|folder|mailbox|newsgroup|section|keyword|target|genre|intent|"
    "queue|department|feed(?!back)|channel|group|annotat|prediction|taxonomy|component"
)
_NOT_TEXT = TOPIC.union(
    METADATA,
    ("bcc", "headers", "schema", "source", "before", "attachments", "attachment"),
    ("type", "kind", "status", "useragent", "choices"),
    ("router", "original", "originalbase64"),  # of an enriched record
)
_LONGEST = 64  # the characters of a name that count
_PUNCTUATION = re.compile(r"(?!^[#$])[\W_]")  # "#text" and "$id" are not "text" and "id"
_plain_names = Memo[str, str](lambda it: _PUNCTUATION.sub("", normalized("NFC", it).casefold()))


def plain_name(name: object) -> str:
    """`Body_Text`, `bodyText` and `body-text` are one name."""
    return _plain_names[str(name)[:_LONGEST]]


def may_hold_text(name: str) -> bool:
    """Whether a field of an unknown kind of record may be read. A label never may."""
    return name not in _NOT_TEXT and not _LABEL_PART.search(name)
