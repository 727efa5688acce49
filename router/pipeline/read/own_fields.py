"""What a record says beside its text: the fields that rules name, and its place in a thread.

These are read from the raw record on demand, so a router that does not use them pays nothing.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import plain_name
from router.pipeline.read.forms import read_form
from router.pipeline.read.json.envelopes import string_bytes
from router.pipeline.read.json.parsing import parse_json, small_objects
from router.pipeline.read.json.paths import Path, at_paths
from router.pipeline.read.json.services import SERVICES
from router.pipeline.read.json.values import scalar
from router.pipeline.read.limits import Unreadable
from router.pipeline.read.mail.addresses import bracketed
from router.pipeline.read.mail.headers import header_fields
from router.pipeline.read.text.charsets import encode, without_surrogates
from router.pipeline.read.text.wrapping import unwrapped

_THREAD_ID = ("threadid", "conversationid", "xgmthrid")
_PARENTS = ("inreplyto", "references")
_OWN_ID = ("internetmessageid", "messageid")
_WRAPPERS = dict.fromkeys(chain(names.ENVELOPE, *(it.contents for it in SERVICES.values())))
_BRACKETED = re.compile(r"<([^<>]++)>")
_MAX_LEVELS = 6  # of envelopes
_MAX_PARENTS = 100


class Thread(NamedTuple):
    id: str  # the record's own name for its thread, such as `thread_id`; or empty
    parents: list[str]  # the Message-IDs in In-Reply-To and References, the nearest first
    message_id: str  # its Message-ID, which in JSON need not be the record's id; or empty


class RawRecords:
    """A batch of raw messages, decoded once however many fields are asked for."""

    def __init__(self, raws: Sequence[bytes | str]) -> None:
        quick = small_objects(list(raws))
        self._values = [value or _decoded(raw) for value, raw in zip(quick, raws, strict=True)]

    def values_at(self, path: Path) -> list[list[str]]:
        """For each record, the values at the path as text. Mail and plain text have none."""
        return [list(_leaves(found)) for found in at_paths(self._values, (path,))]

    def threads(self) -> list[Thread]:
        return list(map(_thread, self._values))


def _decoded(raw: bytes | str) -> Any:
    """The value of JSON or a form, or else the bytes."""
    with suppress(Unreadable):
        data = unwrapped(encode(raw) if isinstance(raw, str) else raw or b"")
        is_json = data[:64].lstrip().startswith((b"{", b"["))
        return (parse_json(data) if is_json else read_form(data)) or data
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


def _thread(value: Any) -> Thread:
    found: dict[str, Any] = {}
    for level in _levels(value, _MAX_LEVELS):
        found |= {
            name: it for name in (*_THREAD_ID, *_PARENTS, *_OWN_ID) if (it := level.get(name))
        }
    thread_id, own_id = (
        next((scalar(found[name]) for name in wanted if name in found), "")
        for wanted in (_THREAD_ID, _OWN_ID)
    )
    parents = [it for name in _PARENTS for it in reversed(_message_ids(found.get(name)))]
    return Thread(thread_id, list(dict.fromkeys(parents))[:_MAX_PARENTS], _bare(bracketed(own_id)))


def _message_ids(value: Any) -> list[str]:
    text = " ".join(_leaves(value))
    return list(filter(None, map(_bare, _BRACKETED.findall(text) or text.split())))


def _bare(message_id: str) -> str:
    return "".join(message_id.split())


def _levels(value: Any, room: int) -> Iterator[dict[str, Any]]:
    """The fields of a record, of its headers and of what it wraps, by plain name. Outer first."""
    if isinstance(value, bytes):
        yield _by_plain_name(header_fields(value))
    elif isinstance(value, dict) and room:
        level = _by_plain_name(value)
        yield level
        for name in filter(level.get, names.HEADERS):
            yield _by_plain_name(header_fields(level[name]))
        for name in filter(level.get, _WRAPPERS):
            inner = level[name]
            inner = _decoded(string_bytes(inner)) if isinstance(inner, str) else inner
            yield from _levels(inner, room - 1)


def _by_plain_name(fields: dict[Any, Any]) -> dict[str, Any]:
    return {plain_name(key): value for key, value in fields.items()}
