"""What a record says beside its text: the fields that rules name.

These are read from the raw record on demand, so a router that does not use them pays nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from router.pipeline.read.forms import read_form
from router.pipeline.read.json.parsing import parse_json, small_objects
from router.pipeline.read.json.paths import Path, at_paths
from router.pipeline.read.limits import Unreadable
from router.pipeline.read.mail.headers import with_line_feeds
from router.pipeline.read.text.charsets import encode, without_surrogates
from router.pipeline.read.text.wrapping import unwrapped


class RawRecords:
    """A batch of raw messages, decoded once however many fields are asked for."""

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
