"""Finds the columns of tables and the keys of JSON records by their names."""

import difflib
from collections.abc import Sequence

from router.errors import RouterError
from router.pipeline.read import field_names as usual
from router.pipeline.read.field_names import DATE, ID, SENDER, TITLE, TOPIC, TOPIC_RANKS, plain_name

__all__ = ["DATE", "ID", "SENDER", "TITLE", "TOPIC"]

_SURE_RANKS = 2  # the others may just as well be the sender's own metadata
BODY = (*usual.BODY, *usual.HTML)
ABSTRACT = (*usual.PREVIEW, "document")  # the text of a table that has no body
NOT_TEXT = (*usual.METADATA, "file", "filename", "path", "filepath")


def key(name: str) -> str:
    """`Message-ID`, `message_id` and ` Message Id ` are one name. A header may open with `#`."""
    return plain_name(name).lstrip("#$")


def is_plural(name: str) -> bool:
    return key(name) in ("topics", "labels", "categories", "classes", "tags", "newsgroups")


def topic_field(names: Sequence[str], where: str, *, only_sure: bool = False) -> str | None:
    for rank in TOPIC_RANKS[: _SURE_RANKS if only_sure else None]:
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
