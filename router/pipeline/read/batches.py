"""Reads a stream's batches. JSON records of a familiar outline never become Python objects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, starmap
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from router.message import Message, Refusal, content_id
from router.pipeline.read.encoded import FIELDS, ID, Encoded
from router.pipeline.read.json.parsing import MAX_SMALL
from router.pipeline.read.json.templates.filling import NO_TEMPLATE, fill
from router.pipeline.read.json.templates.outlines import KINDS, take_apart
from router.pipeline.read.json.templates.probing import template_of
from router.pipeline.read.mail.scanning import scan_heads
from router.pipeline.read.reader import Reader

if TYPE_CHECKING:
    from router.config.reading import Reading

Result = TypeVar("Result")

CHUNK = 1024  # records whose text stays in the processor's cache
_MAX_OUTLINE, _MAX_BRACKETS = 4096, 100  # its bytes, and its objects and lists
_OUTLINES_KEPT = 1024
_RECORDS_A_VALUE = 4  # to be seen before an outline is probed, so that probing is a small share


@dataclass(eq=False)
class Batch(Sequence[Message | Refusal]):
    """The messages of a batch. Those that templates filled are made only if they are asked for."""

    read: list[Message | Refusal]
    places: Sequence[int] = ()  # of those that were read, among all
    filled: Sequence[tuple[list[str], Encoded]] = ()  # ids and fields, a chunk at a time

    def in_order(self, of_filled: list[Result], of_read: list[Result]) -> list[Result]:
        if not (of_filled and of_read):
            return of_filled or of_read
        merged: list[Result] = []
        taken = 0
        for count, (place, result) in enumerate(zip(self.places, of_read, strict=True)):
            merged += of_filled[taken : (taken := place - count)]
            merged.append(result)
        return merged + of_filled[taken:]

    def each(
        self,
        of_filled: Callable[[Encoded], list[Result]],
        of_read: Callable[[list[Any]], list[Result]],
    ) -> list[Result]:
        """A result for each message, from whichever form it is in."""
        results: list[Result] = []
        for _, encoded in self.filled:
            results += of_filled(encoded)
        return self.in_order(results, of_read(self.read) if self.read else [])

    def column(self, field: int) -> list[str]:
        """One field of every message, other than its id. None may be a refusal."""
        of_one = attrgetter(Message.__struct_fields__[field])
        return self.each(lambda it: it.column(field), lambda it: list(map(of_one, it)))

    @cached_property
    def _messages(self) -> list[Message | Refusal]:
        made: list[Message | Refusal] = []
        for ids, encoded in self.filled:
            made += map(Message, ids, *map(encoded.column, FIELDS[1:]))
        return self.in_order(made, self.read)

    def __len__(self) -> int:
        return len(self.read) + sum(len(ids) for ids, _ in self.filled)

    def __iter__(self) -> Iterator[Message | Refusal]:
        return iter(self._messages)

    def __getitem__(self, index: Any) -> Any:
        return self._messages[index]


class BatchReader:
    """Gives the messages that `Reader.read_many` gives. Threads may share one."""

    def __init__(
        self, settings: "Reading | None" = None, records_a_value: int = _RECORDS_A_VALUE
    ) -> None:
        self.reader, self._records_a_value = Reader(settings), records_a_value
        self.known: dict[bytes, bytes] = {}  # templates, for the outlines seen often enough
        self.awaited: dict[bytes, int] = {}  # for the others, how many more records each needs

    @staticmethod
    def compile() -> None:
        BatchReader(records_a_value=0).read([b'{"id": "Compile", "title": "the kernels"}'])
        # Once glibc has freed so large a block, it keeps a batch's buffers for the next one.
        # Faulting them in again costs a fifth of a record's time.
        np.empty(8 << 20, np.uint8)

    def read(self, raws: Sequence[Any]) -> Batch:
        records = [
            raw
            if type(raw) is bytes and 0 < len(raw) <= MAX_SMALL and raw[0] == 0x7B
            else _text(raw)
            for raw in raws
        ]
        if not any(records):
            return Batch(self.reader.cut(self._read_each(raws)))
        filled, places = [], []
        for first in range(0, len(records), CHUNK):
            groups, values = take_apart(chunk := records[first : first + CHUNK])
            templates = list(starmap(self.template, groups.counted()))
            encoded, fits = fill(templates, groups.numbers, values)
            places += (first + np.flatnonzero(~fits)).tolist()
            if ids := encoded.column(ID):
                if not all(ids):
                    pairs = zip(ids, compress(chunk, fits.tolist()), strict=True)
                    ids = [own or content_id(record) for own, record in pairs]
                filled.append((ids, encoded))
        batch = Batch(self._read_each([raws[place] for place in places]), places, filled)
        return Batch(self.reader.cut(list(batch))) if self.reader.ignored else batch

    def _read_each(self, raws: Sequence[Any]) -> list[Message | Refusal]:
        return list(map(self.reader.read_whole, raws, scan_heads(raws)))

    def template(self, outline: bytes, records: int) -> bytes:
        if found := self.known.get(outline):
            return found
        if not 0 < len(outline) <= _MAX_OUTLINE or sum(map(outline.count, b"{[")) > _MAX_BRACKETS:
            return NO_TEMPLATE
        awaited = self.awaited.pop(outline, None)
        if awaited is None:
            awaited = self._records_a_value * (4 + sum(map(outline.count, KINDS)))
        kept = self.awaited if awaited > records else self.known
        if len(kept) >= _OUTLINES_KEPT:
            kept.clear()
        if awaited > records:
            self.awaited[outline] = awaited - records
            return NO_TEMPLATE
        found = self.known[outline] = template_of(outline, self.reader.read_whole)
        return found


def _text(raw: object) -> bytes:
    if type(raw) is str and raw[:1] == "{" and len(raw) <= MAX_SMALL:
        return raw.encode(errors="surrogatepass")  # half a character stays invalid
    return b""
