"""A Reuters story as the records that real streams carry. All but its text is made up."""

import html
import re
from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

Record = dict[str, Any]
_TAG = re.compile(r"<[^>]*>")
_GIVEN = "Ada Bruno Chen Dara Emil Farah Gita Hugo Ines Jonas Kemi Lars".split()
_FAMILY = "Abara Berg Costa Dunn Eze Frey Gupta Holm Ito Jung Kaya Lund Mora".split()


class Story(msgspec.Struct):
    id: str
    title: str
    body: str

    @property
    def number(self) -> int:
        return int(self.id)

    @property
    def author(self) -> str:
        """One of 156, as in a newsroom."""
        return f"{_GIVEN[self.number % len(_GIVEN)]} {_FAMILY[self.number % len(_FAMILY)]}"

    @property
    def address(self) -> str:
        """Never the same twice, which is the worst case for a helpdesk."""
        return f"{self.author.lower().replace(' ', '.')}{self.id}@firm{self.number % 97}.example"

    @property
    def url(self) -> str:
        return f"https://news.example/business/{self.id}"

    @property
    def time(self) -> str:
        return f"{datetime.fromtimestamp(1_700_000_000 + 61 * self.number, UTC):%FT%TZ}"


class Shape(NamedTuple):
    """The paths tell a peer where the text is. The router is told nothing."""

    record: Callable[[Story], Record]
    title: str = "title"
    body: str = "body"
    is_html: bool = False

    def __call__(self, story: bytes) -> bytes:
        """Rewrite a story of `corpora.reuters_r90` in this shape."""
        return msgspec.json.encode(self.record(msgspec.json.decode(story, type=Story)))

    def peer_reader(self) -> Callable[[bytes], tuple[str, str]]:
        """What a peer's user would write: a typed decoder of the title and the body alone."""
        *wrappers, title = self.title.split(".")
        kind = msgspec.defstruct("Text", [(title, str), (self.body.split(".")[-1], str)], gc=False)
        for key in reversed(wrappers):
            kind = msgspec.defstruct("Envelope", [(key, kind)], gc=False)
        decode, fields = msgspec.json.Decoder(kind).decode, attrgetter(self.title, self.body)

        def without_tags(raw: bytes) -> tuple[str, str]:
            title, body = fields(decode(raw))
            return title, html.unescape(_TAG.sub(" ", body))

        return without_tags if self.is_html else lambda raw: fields(decode(raw))


def _news(it: Story) -> Record:
    byline = {"author": it.author, "url": it.url, "published_at": it.time}
    return {"id": it.id, "title": it.title, "body": it.body, **byline}


def _news_api(it: Story) -> Record:
    return {
        "id": it.number,
        "source": {"id": None, "name": "Example Wire"},
        "author": it.author if it.number % 5 else None,
        "title": it.title,
        "description": None,
        "url": it.url,
        "urlToImage": f"{it.url}.jpg",
        "publishedAt": it.time,
        "content": it.body,
    }


def _ticket(it: Story) -> Record:
    return {
        "id": it.number,
        "subject": it.title,
        "description": it.body,
        "from": {"name": it.author, "email": it.address},
        "status": "new",
        "priority": "high" if it.number % 7 == 0 else None,
        "assignee_id": None,
        "tags": ["web", "emea"],
        "created_at": it.time,
    }


def _connect(it: Story) -> Record:
    payload = _news(it)
    fields = [{"type": "string", "optional": True, "field": name} for name in payload]
    return {"schema": {"type": "struct", "fields": fields, "optional": False}, "payload": payload}


def _html(it: Story) -> Record:
    paragraphs = html.escape(it.body, quote=False).split("\n    ")
    return _news(it) | {"body": "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)}


news = Shape(_news)
news_api = Shape(_news_api, body="content")
ticket = Shape(_ticket, "subject", "description")
connect = Shape(_connect, "payload.title", "payload.body")
minimal = Shape(msgspec.structs.asdict)
without_id = Shape(lambda it: {"title": it.title, "body": it.body})
html_news = Shape(_html, is_html=True)


def _renamed(it: Story) -> Record:
    sender = f"{it.author} <{it.address}>"
    return {"messageId": it.url, "sender": sender, "headline": it.title, "text": it.body}


def _wrapped(shape: Shape, key: str, others: Record) -> Shape:
    return Shape(
        lambda it: {**others, key: shape.record(it)}, f"{key}.{shape.title}", f"{key}.{shape.body}"
    )


_BARE = (news, news_api, ticket, minimal, Shape(_renamed, "headline", "text"))
_ENVELOPES: dict[str, Record] = {
    "data": {"specversion": "1.0", "type": "story.filed", "source": "/desk"},
    "after": {"op": "c", "before": None, "ts_ms": 1_700_000_000_000},
    "detail": {"detail-type": "Filed", "region": "eu-west-1", "resources": []},
}
# Five records, each bare and in the envelopes of CloudEvents, Debezium and EventBridge.
MIXED = (*_BARE, *(_wrapped(shape, *each) for each in _ENVELOPES.items() for shape in _BARE))

# Ten rules for `ticket`. Between them they change about 5% of the decisions.
TICKET_RULES = [
    {"name": "key account", "when": {"domain": "firm7.example"}, "priority": "high"},
    {"name": "partners", "when": {"domain": ["firm11.example", "firm12.example"]}, "add": "trade"},
    {"name": "one customer", "when": {"sender": "ada.berg*@*"}, "raise_priority": 0.2},
    {"name": "robots", "when": {"sender": ["noreply@*", "mailer-daemon@*"]}, "force": "robots"},
    {"name": "by name", "when": {"sender": "Kemi Holm"}, "priority": "high"},
    {"name": "corrections", "when": {"subject": ["corrected", "correction"]}, "priority": "low"},
    {"name": "mergers", "when": {"subject": ["merger", "takeover bid"]}, "add": "acq"},
    {"name": "dividends", "when": {"subject": "dividend"}, "force": "earn"},
    {"name": "outages", "when": {"subject": ["outage", "service down"]}, "priority": "high"},
    {
        "name": "a supplier's losses",
        "when": {"domain": "firm3.example", "subject": "loss"},
        "force": "earn",
    },
]
