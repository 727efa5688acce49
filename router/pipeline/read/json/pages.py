"""Finds the results in a page of an API's answer, such as `{"total": 2, "articles": [...]}`.

Cutting up a record that is one message would be worse than leaving a page whole. So a page has no
id or text of its own, and either says that it is paged or holds nothing but a list of messages.
"""

import re
from functools import partial
from operator import not_
from typing import Any, NamedTuple

from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.json.parsing import top_keys
from router.pipeline.read.json.services import service_of
from router.pipeline.read.json.shapes import Column, Rows, by_shape, replace_where, shape_of
from router.pipeline.read.limits import MAX_ITEMS, Memo, Unreadable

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
    (
        *("status", "statuscode", "ok", "success", "code", "message", "msg", "error", "errors"),
        *("total", "count", "page", "pages", "limit", "offset", "size", "start", "next"),
        *("previous", "after", "before", "meta", "metadata", "links", "kind", "etag", "object"),
        *("took", "timedout", "shards", "maxscore", "scrollid", "requestid", "query", "expand"),
        *("copyright", "dist", "modhash", "geofilter", "responseheader", "responsemetadata"),
    )
)
_STANDS_ALONE = frozenset((*names.TITLE, *names.METADATA))
_LIST_OF_OBJECTS = re.compile(rb"\[\s*+\{")
_MAX_LEVELS = 3  # of wrappers, around the list or around a result
_STATUS_WORDS = 4  # a `message` any longer is the record's own text


class _Layout(NamedTuple):
    keys: list[Any]  # under which the results may be, the likeliest first
    is_paged: bool


def _layout(keys: tuple[Any, ...]) -> _Layout:
    plain = {key: plain_name(key) for key in keys}
    paging = set(filter(_PAGING.fullmatch, plain.values()))
    others = {key: it for key, it in plain.items() if it not in _BOOKKEEPING and it not in paging}
    is_message = any(it.endswith("id") or it in names.TEXT - {"content"} for it in others.values())
    if is_message or (len(others) > 1 and not paging):
        return _Layout([], False)
    usable = [key for key, name in others.items() if may_hold_text(name)]
    return _Layout(sorted(usable, key=lambda key: others[key] not in _LISTS), bool(paging))


_layouts = Memo[tuple[Any, ...], _Layout](_layout, size=lambda keys: len(repr(keys)), most=2048)


def is_one_record(data: bytes) -> bool:
    """A quick test of JSON that starts with `{`. True if it is surely no page, feed or series."""
    keys = top_keys(data)
    if keys is None:
        return False
    return not ("items" in keys or _layouts[keys].keys) or not _LIST_OF_OBJECTS.search(data)


@by_shape
def page_results(
    values: Column, is_paged: bool = False, levels: int = _MAX_LEVELS
) -> list[Results]:
    """For each value, its results, or None if it is not a page."""
    found: list[Results] = [None] * len(values)
    if not isinstance(values, Rows):
        return found
    layout = _layouts[values.shape.keys]
    for key in layout.keys:
        look = partial(_under, key=key, is_paged=is_paged or layout.is_paged, levels=levels)
        replace_where(found, list(map(not_, found)), values.at(key), look)
    if not any(found):
        return found
    texts = values.first(("message", "msg", "content"))
    return [
        None if isinstance(text, str) and len(text.split()) > _STATUS_WORDS else results
        for results, text in zip(found, texts, strict=True)
    ]


@by_shape
def _under(values: Column, key: Any, is_paged: bool, levels: int) -> list[Results]:
    if not isinstance(values[0], list):
        return page_results(values, is_paged, levels - 1) if levels else [None] * len(values)
    is_usual = plain_name(key) in _LISTS
    if not (is_usual or is_paged):
        return [None] * len(values)
    if key == "edges":  # GraphQL wraps each result
        values = [[_node(edge) for edge in edges] for edges in values]
    return [it if _are_results(it, is_sure=is_usual and is_paged) else None for it in values]


def _node(edge: Any) -> Any:
    return edge.get("node") if isinstance(edge, dict) else None


def _are_results(members: list[Any], is_sure: bool) -> bool:
    if set(map(type, members)) != {dict}:
        return False
    if not (is_sure or all(map(_is_message, members[:20]))):
        return False
    if len(members) > MAX_ITEMS:
        raise Unreadable("too_many_parts", f"the page has more than {MAX_ITEMS:,} results")
    return True


def _is_message(value: Any, levels: int = _MAX_LEVELS, stands_alone: bool = False) -> bool:
    """It has text, and a title, id, sender or date. A paragraph or a turn in a chat has not."""
    if not isinstance(value, dict) or not levels:
        return False
    shape = shape_of(value)
    stands_alone = stands_alone or not _STANDS_ALONE.isdisjoint(shape.spellings)
    if service_of(shape) or (stands_alone and not names.TEXT.isdisjoint(shape.spellings)):
        return True
    wrapped = (value[shape.spellings[it][0]] for it in shape.among[names.ENVELOPE])
    return any(_is_message(inner, levels - 1, stands_alone) for inner in wrapped)
