"""What a message says beside its text: the fields that rules name, and what ties it to a thread."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from router.pipeline.read import field_names as names
from router.pipeline.read.binary import unwrapped
from router.pipeline.read.documents import read_form
from router.pipeline.read.json.fields import (
    Keys,
    Path,
    Record,
    at_paths,
    per_shape,
    plain_names,
    scalar,
)
from router.pipeline.read.json.parsing import parse_json, small_object
from router.pipeline.read.json.services import SERVICES, string_bytes
from router.pipeline.read.limits import MAX_ID, Unreadable
from router.pipeline.read.mail.headers import header_fields, with_line_feeds
from router.storage.text import encode

_THREAD_ID = ("threadid", "conversationid", "xgmthrid")
_OWN_ID = ("internetmessageid", "messageid")
_MAIL_IDS = {"inreplyto", "references", *_OWN_ID}
_WRAPPERS = tuple(dict.fromkeys(chain(names.ENVELOPE, *(it.contents for it in SERVICES.values()))))
_MAX_LEVELS = 6  # of envelopes
_MAX_PARENTS = 50
_BRACKETED = re.compile(r"<([^<>]++)>")
_PARENT_HEADER_OR_END = re.compile(
    rb"\n(?:\r?\n|(?=[IiRr])(?i:(in-reply-to)|references)[ \t]*+:(.*+(?:\n[ \t].*+|)*+))"
)
_WRAPS_A_MESSAGE = re.compile(r"\{|[\w-]++:|From |[\w+/-]{24}", re.ASCII)  # JSON, mail or base64


class RawRecords:
    """A batch of raw messages, decoded only on demand, and once however many fields are wanted."""

    def __init__(self, raws: Sequence[bytes | str]) -> None:
        self.values = list(map(_decoded, raws))

    def values_at(self, path: Path) -> list[list[str]]:
        """For each record, the values at the path as text. Mail and plain text have none."""
        return [_leaves(at_paths(value, (path,))) for value in self.values]


def _decoded(raw: bytes | str) -> Any:
    """The value of JSON or a form, or else the bytes."""
    if value := small_object(raw):
        return value
    with suppress(Unreadable):
        data = unwrapped(encode(raw) if isinstance(raw, str) else raw or b"")
        is_json = data[:64].lstrip().startswith((b"{", b"["))
        return (parse_json(data) if is_json else read_form(with_line_feeds(data))) or data
    return None


def _leaves(found: Any) -> list[str]:
    leaves, pending = [], [found]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict):
            pending += value.values() if len(value) == 1 else ()  # as Avro's {"string": "P1"}
        elif value is not None:
            leaves.append(str(value).lower() if isinstance(value, bool) else scalar(value))
    return leaves


class Links(NamedTuple):
    thread_id: str  # a record's own name for its thread
    parents: Sequence[str] = ()  # Message-IDs, the nearest first
    message_id: str = ""  # in JSON, which need not be the record's id


def thread_links(records: RawRecords, id_paths: tuple[Path, ...] = ()) -> list[Links | None]:
    """`id_paths` say where a record names its thread, if not under a usual name."""
    found = [_links(value, _MAX_LEVELS) for value in records.values]
    for index, value in enumerate(records.values if id_paths else ()):
        if stated := scalar(at_paths(value, id_paths)):
            found[index] = (found[index] or Links(""))._replace(thread_id=stated[:MAX_ID])
    return found


def _links(value: Any, levels: int) -> Links | None:
    if isinstance(value, bytes):
        return _of_mail(value)
    if levels and isinstance(value, str) and _WRAPS_A_MESSAGE.match(value):
        return _links(_decoded(string_bytes(value)), levels - 1)
    if not (levels and isinstance(value, dict)):
        return None
    has_own, headers, wrappers = _layouts[tuple(value)]
    found = _of_record(Record(value)) if has_own else None
    for key in headers + wrappers:
        inner = header_fields(value[key]) if key in headers else value[key]
        found = _merged(found, _links(inner, levels - 1))
    return found


@per_shape
def _layouts(keys: Keys) -> tuple[bool, list[Any], list[Any]]:
    """Whether a key names a thread or a mail, and the keys of headers and of wrapped messages."""
    own = plain_names[keys]
    headers, wrappers = (
        [key for name in wanted for key in keys if own[key] == name]
        for wanted in (names.HEADERS, _WRAPPERS)
    )
    return not _MAIL_IDS.union(_THREAD_ID).isdisjoint(own.values()), headers, wrappers


def _of_record(record: Record) -> Links | None:
    thread_id = scalar(record.first(_THREAD_ID))[:MAX_ID]
    if _MAIL_IDS.isdisjoint(record.names.values()):
        return Links(thread_id) if thread_id else None
    parents = _parents(_as_header(record.get("inreplyto")), _as_header(record.get("references")))
    own_id = next(_ids(scalar(record.first(_OWN_ID))), "")
    return Links(thread_id, parents, own_id)


def _of_mail(data: bytes) -> Links | None:
    headers = ["", ""]
    # The line feed lets the first header be found as the others are.
    for found in _PARENT_HEADER_OR_END.finditer(b"\n" + with_line_feeds(data[: 1 << 17]).lstrip()):
        if found[2] is None:
            break
        headers[not found[1]] = found[2].decode(errors="replace")
    return Links("", _parents(*headers)) if any(headers) else None


def _as_header(value: Any) -> str:
    return " ".join(map(scalar, value)) if isinstance(value, list) else scalar(value)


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
