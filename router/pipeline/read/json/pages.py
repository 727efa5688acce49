"""Finds the results in a page of an API's answer, such as `{"total": 2, "articles": [...]}`.

Cutting up a record that is one message would be worse than leaving a page whole. So a page has no
id or text of its own, and either says that it is paged or holds nothing but a list of messages.
"""

import re
from typing import Any

import msgspec

from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.json import fields
from router.pipeline.read.json.fields import Keys, Paths, Record, per_shape
from router.pipeline.read.json.parsing import MAX_SMALL
from router.pipeline.read.json.services import service_of
from router.pipeline.read.limits import MAX_ITEMS, check_count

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
    return keys is not None and not (may_list_messages(keys) and _LIST_OF_OBJECTS.search(data))


def may_list_messages(keys: Keys) -> bool:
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


@per_shape
def _layouts(keys: Keys) -> tuple[list[Any], bool]:
    """The keys under which results may be, the likeliest first, and whether any is about paging."""
    paging = set(filter(_PAGING.fullmatch, map(plain_name, keys)))
    known = _BOOKKEEPING | paging
    others = {key: name for key, name in fields.plain_names[keys].items() if name not in known}
    is_message = any(it.endswith("id") or it in _OWN_TEXT for it in others.values())
    if is_message or (len(others) > 1 and not paging):
        return [], False
    usable = [key for key, name in others.items() if may_hold_text(name)]
    return sorted(usable, key=lambda key: others[key] not in _LISTS), bool(paging)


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
