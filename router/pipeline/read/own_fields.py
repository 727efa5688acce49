"""What a message says beside its text: the fields that rules name, and what ties it to a thread."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

from router.pipeline.read import field_names as names
from router.pipeline.read.binary import unwrapped
from router.pipeline.read.forms import read_form
from router.pipeline.read.json.fields import scalars
from router.pipeline.read.json.parsing import parse_json, small_objects
from router.pipeline.read.json.services import SERVICES, string_bytes
from router.pipeline.read.json.shapes import Column, Path, Rows, at_paths, by_shape, replace_where
from router.pipeline.read.limits import MAX_ID, Unreadable
from router.pipeline.read.mail.headers import header_fields, with_line_feeds
from router.storage.text import encode, without_surrogates


class RawRecords:
    """A batch of raw messages, decoded only on demand, and once however many fields are wanted."""

    def __init__(self, raws: Sequence[bytes | str]) -> None:
        quick = small_objects(list(raws))
        self.values = [value or _decoded(raw) for value, raw in zip(quick, raws, strict=True)]

    def values_at(self, path: Path) -> list[list[str]]:
        """For each record, the values at the path as text. Mail and plain text have none."""
        return [list(_leaves(found)) for found in at_paths(self.values, (path,))]


def _decoded(raw: bytes | str) -> Any:
    """The value of JSON or a form, or else the bytes."""
    with suppress(Unreadable):
        data = unwrapped(encode(raw) if isinstance(raw, str) else raw or b"")
        is_json = data[:64].lstrip().startswith((b"{", b"["))
        return (parse_json(data) if is_json else read_form(with_line_feeds(data))) or data
    return None


def _leaves(found: Any) -> Iterator[str]:
    pending = [found]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, bool):
            yield str(value).lower()
        elif isinstance(value, dict):
            pending += value.values() if len(value) == 1 else ()  # as Avro's {"string": "P1"}
        elif value is not None:
            yield without_surrogates(str(value)).strip()


_THREAD_ID = ("threadid", "conversationid", "xgmthrid")
_PARENTS = ("inreplyto", "references")
_OWN_ID = ("internetmessageid", "messageid")
_WRAPPERS = tuple(dict.fromkeys(chain(names.ENVELOPE, *(it.contents for it in SERVICES.values()))))
_MAX_LEVELS = 6  # of envelopes
_MAX_PARENTS = 50
_BRACKETED = re.compile(r"<([^<>]++)>")
_PARENT_HEADER_OR_END = re.compile(
    rb"\n(?:\r?\n|(?=[IiRr])(?i:(in-reply-to)|references)[ \t]*+:(.*+(?:\n[ \t].*+|)*+))"
)
_WRAPS_A_MESSAGE = re.compile(r"\{|[\w-]++:|From |[\w+/-]{24}", re.ASCII)  # JSON, mail or base64


class Links(NamedTuple):
    thread_id: str  # a record's own name for its thread
    parents: Sequence[str] = ()  # Message-IDs, the nearest first
    message_id: str = ""  # in JSON, which need not be the record's id


def thread_links(records: RawRecords, id_paths: tuple[Path, ...] = ()) -> list[Links | None]:
    """`id_paths` say where a record names its thread, if not under a usual name."""
    values = records.values
    found = _links(values, _MAX_LEVELS)
    if id_paths:
        stated = scalars(at_paths(values, id_paths))
        return [
            (it or Links(""))._replace(thread_id=own[:MAX_ID]) if own else it
            for it, own in zip(found, stated, strict=True)
        ]
    return found


@by_shape
def _links(values: Column, levels: int) -> list[Links | None]:
    if isinstance(values[0], bytes):
        return list(map(_of_mail, values))
    if isinstance(values[0], str) and levels:
        found: list[Links | None] = [None] * len(values)
        read = partial(_in_strings, levels=levels - 1)
        replace_where(found, list(map(_WRAPS_A_MESSAGE.match, values)), values, read)
        return found
    if not (isinstance(values, Rows) and levels):
        return [None] * len(values)
    found = _of_records(values)
    headers = (list(map(header_fields, column)) for column in values.each(names.HEADERS))
    for column in (*headers, *values.each(_WRAPPERS)):
        if any(inner := _links(column, levels - 1)):
            found = list(map(_merged, found, inner))
    return found


def _in_strings(strings: list[str], levels: int) -> list[Links | None]:
    return _links(RawRecords(list(map(string_bytes, strings))).values, levels)


def _of_records(rows: Rows) -> list[Links | None]:
    if not rows.shape.among[(*_THREAD_ID, *_PARENTS, *_OWN_ID)]:
        return [None] * len(rows)
    thread_ids = [it[:MAX_ID] for it in scalars(rows.first(_THREAD_ID))]
    if not rows.shape.among[(*_PARENTS, *_OWN_ID)]:
        return list(map(tuple.__new__, repeat(Links), zip(thread_ids, repeat(()), repeat(""))))
    parents = map(_parents, *(map(_as_header, rows.first((name,))) for name in _PARENTS))
    own_ids = (next(_ids(it), "") for it in scalars(rows.first(_OWN_ID)))
    return list(map(Links, thread_ids, parents, own_ids))


def _of_mail(data: bytes) -> Links | None:
    headers = ["", ""]
    # The line feed lets the first header be found as the others are.
    for found in _PARENT_HEADER_OR_END.finditer(b"\n" + with_line_feeds(data[: 1 << 17]).lstrip()):
        if found[2] is None:
            break
        headers[not found[1]] = found[2].decode(errors="replace")
    return Links("", _parents(*headers)) if any(headers) else None


def _as_header(value: Any) -> str:
    if value is None:
        return ""
    return " ".join(scalars(value if isinstance(value, list) else [value]))


def _parents(in_reply_to: str, references: str) -> list[str]:
    ids = [*_ids(in_reply_to), *reversed(list(_ids(references)))]
    return ids if len(ids) <= _MAX_PARENTS else [*ids[: _MAX_PARENTS - 1], ids[-1]]


def _ids(header: str) -> Iterator[str]:
    """Spelled as `Message.id` is. Old programs write "Your message of Monday", which is no id."""
    if "<" in header:
        return ("".join(it[:MAX_ID].split()) for it in _BRACKETED.findall(header))
    words = header.replace(",", " ").split()
    return (it[:MAX_ID] for it in words if len(words) == 1 or "@" in it)


def _merged(outer: Links | None, inner: Links | None) -> Links | None:
    if outer is None or inner is None:
        return outer or inner
    return Links(
        outer.thread_id or inner.thread_id,
        inner.parents or outer.parents,
        inner.message_id or outer.message_id,
    )
