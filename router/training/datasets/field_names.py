"""What the columns of tables and the keys of JSON records are usually called."""

import difflib
import re
from collections.abc import Sequence

from router.errors import RouterError
from router.labels import clean

# Best first. Two names of one rank leave a choice that only the user can make.
_TOPIC_RANKS = (
    ("topics", "topic"),
    ("labels", "label"),
    (
        *("categories", "category", "classes", "class", "classindex", "classname", "target"),
        *("folder", "labelname", "labeltext", "topicname", "categoryname", "kategorie"),
        *("catégorie", "categoría", "categoria", "thema", "tema", "分类", "类别", "标签"),
    ),
    ("tags", "tag", "section", "department", "queue", "intent", "newsgroup", "newsgroups"),
)
_SURE_RANKS = 2  # the others may just as well be the sender's own metadata
TOPIC = frozenset(name for rank in _TOPIC_RANKS for name in rank)
TITLE = ("title", "subject", "headline", "titel", "betreff", "titre", "objet", "asunto", "标题")
BODY = (
    *("body", "text", "content", "message", "bodytext", "emailtext", "emailbody", "messagebody"),
    *("fulltext", "article", "document", "html", "inhalt", "nachricht", "texte", "texto", "内容"),
)
ABSTRACT = ("description", "shortdescription", "summary", "abstract", "snippet")
SENDER = ("from", "sender", "fromaddress", "senderemail", "author")
DATE = ("date", "published", "publishedat", "pubdate", "timestamp", "datetime", "createdat", "sent")
ID = ("id", "messageid", "guid")
NOT_TEXT = ("file", "filename", "path", "filepath", "url", "link", "to", "cc")


def key(name: str) -> str:
    """`Message-ID`, `message_id` and ` Message Id ` are one name."""
    return re.sub(r"[\W_]+", "", clean(name).casefold())


def is_plural(name: str) -> bool:
    return key(name) in ("topics", "labels", "categories", "classes", "tags", "newsgroups")


def topic_field(names: Sequence[str], where: str, *, only_sure: bool = False) -> str | None:
    for rank in _TOPIC_RANKS[: _SURE_RANKS if only_sure else None]:
        found = [name for name in names if key(name) in rank]
        if len(found) > 1:
            raise RouterError(
                f"{where}: the topics could be in {listing(found, ' or ')}; "
                "choose with --topic-column"
            )
        if found:
            return found[0]
    return None


def named(wanted: str, names: Sequence[str], where: str) -> str:
    """The name that the user means, whatever its letter case."""
    for matches in ([n for n in names if n == wanted], [n for n in names if key(n) == key(wanted)]):
        if len(matches) > 1:
            raise RouterError(f"{where}: {wanted!r} is there {len(matches)} times")
        if matches:
            return matches[0]
    nearest = difflib.get_close_matches(wanted, names, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"there are {listing(names)}"
    raise RouterError(f"{where}: has no {wanted!r}; {advice}")


def listing(names: Sequence[str], between: str = ", ") -> str:
    shown = between.join(repr(name[:40]) for name in names[:12])
    return f"{shown}, ..." if len(names) > 12 else shown or "none"
