"""Raw messages to the packed text of those that are plain stories."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import called, inlined, kernel
from router.kernels.instructions import BLOCK
from router.model.contents import FIELDS
from router.pipeline.classify import texts
from router.pipeline.classify.stories import keys
from router.pipeline.classify.stories.plainness import is_plain, opens_as_prose
from router.pipeline.classify.stories.strings import DOUBT, QUOTE, copy_string
from router.pipeline.classify.stories.values import (
    CLOSE,
    COLON,
    COMMA,
    OPEN,
    after_sign,
    after_value,
    after_whole_number,
)
from router.pipeline.read.limits import MAX_ID

STORIES = 4096  # in one scan. Each stage then finds its own tables in the cache
_LONGEST = 1 << 16  # a longer one gains little, and a batch is copied twice
_PADDING = bytes(2 * BLOCK)
_LINE_FEED = ord("\n")
_ONCE = keys.ID | keys.TITLE | keys.BODY


class Stories(NamedTuple):
    ids: list[str]
    texts: texts.Texts
    others: list[int]  # the places of the messages that are left to the reader


class _Copy(NamedTuple):
    """Where a story's id and text end, once they are copied."""

    ids: int
    title: int
    body: int


def scan(raws: Sequence[object]) -> Stories:
    pieces = [
        raw if type(raw) is bytes and 0 < len(raw) < _LONGEST and raw[0] == OPEN else _other(raw)
        for raw in raws
    ]
    if not any(pieces):  # a program that meets no JSON need never compile the kernel
        return Stories([], texts.pack([]), list(range(len(raws))))
    lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
    pieces.append(_PADDING)
    data = np.frombuffer(b"\0".join(pieces), np.uint8)
    out, bounds = (
        np.empty(len(data) + texts.PADDING, np.uint8),
        np.empty(FIELDS * len(raws) + 1, np.int64),
    )
    ids = np.empty(min(len(data), (MAX_ID + 1) * len(raws)), np.uint8)
    count, ids_end = _scan(data, lengths, out, bounds, ids)
    out.flags.writeable = False  # as `pack` leaves it, so that one compiled kernel serves both
    return Stories(
        str(ids[:ids_end].data, "ascii").split(),
        texts.Texts(out, bounds[: FIELDS * count + 1]),
        np.flatnonzero(lengths == DOUBT).tolist() if count < len(raws) else [],
    )


def _other(raw: object) -> bytes:
    if type(raw) is str and raw.startswith("{") and len(raw) < _LONGEST:
        return raw.encode(errors="surrogatepass")  # a surrogate stays invalid
    return b""


@kernel
def _scan(data: Bytes, lengths: Longs, out: Bytes, bounds: Longs, ids: Bytes) -> tuple[int, int]:
    """Return how many were taken, and where their ids end. Others' lengths become DOUBT."""
    at = count = ids_end = bounds[0] = 0
    for message in range(len(lengths)):
        end, first = at + lengths[message], count * FIELDS
        start = bounds[first] + texts.TITLE  # each empty field is one line feed
        copy = _story(data, at, end, out, start, ids, ids_end)
        if copy.ids == DOUBT:
            lengths[message] = DOUBT
        else:
            for field in range(texts.TITLE):
                out[bounds[first + field]] = _LINE_FEED
                bounds[first + field + 1] = bounds[first + field] + 1
            out[copy.body + 1] = _LINE_FEED
            bounds[first + texts.BODY] = copy.title + 1
            bounds[first + texts.RECIPIENT_TAGS] = copy.body + 1
            bounds[first + FIELDS] = copy.body + 2
            count, ids_end = count + 1, copy.ids
        at = end + 1
    out[bounds[count * FIELDS] : bounds[count * FIELDS] + texts.PADDING] = _LINE_FEED
    return count, ids_end


@called
def _story(
    data: Bytes, at: int, end: int, out: Bytes, start: int, ids: Bytes, ids_end: int
) -> _Copy:
    """The title and the body go to `out[start:]`, each with a line feed."""
    met, title_end, body_end, early_body, free = 0, start, 0, DOUBT, start
    following = after_sign(data, at, OPEN)
    while following != DOUBT:
        at, key_end = copy_string(data, following, out, free)
        meaning = keys.meaning_of(out, free, key_end)
        at = after_sign(data, at, COLON)
        if at == DOUBT or meaning & (keys.FOR_THE_READER | met & _ONCE):
            return _Copy(DOUBT, 0, 0)
        met |= meaning
        if meaning == keys.ID:
            at, ids_end = _copy_id(data, at, out, free, ids, ids_end)
        elif meaning == keys.TITLE:
            at, title_end = _copy_text(data, at, out, free)
            free = title_end + 1
        elif meaning == keys.BODY and met & keys.TITLE:
            at, body_end = _copy_text(data, at, out, free)
            free = body_end + 1
        else:
            early_body = at if meaning == keys.BODY else early_body
            at = after_value(data, at, out, free)
        following = after_sign(data, at, COMMA)

    if after_sign(data, at, CLOSE) != end or not (met & keys.ID and met & keys.BODY):
        return _Copy(DOUBT, 0, 0)
    if early_body != DOUBT:
        out[title_end] = _LINE_FEED
        at, body_end = _copy_text(data, early_body, out, title_end + 1)
    # Without a title or a body, the reader looks for a message in what else there is.
    has_title, has_body = title_end > start, body_end > title_end + 1
    is_clear = (has_title and has_body) or (
        not met & keys.UNKNOWN and (has_title or opens_as_prose(out, title_end + 1))
    )
    return _Copy(ids_end if at != DOUBT and is_clear else DOUBT, title_end, body_end)


@inlined
def _copy_text(data: Bytes, at: int, out: Bytes, start: int) -> tuple[int, int]:
    at, stop = copy_string(data, at, out, start)
    out[stop] = _LINE_FEED
    return at if at != DOUBT and is_plain(out, start, stop) else DOUBT, stop


@inlined
def _copy_id(data: Bytes, at: int, spare: Bytes, free: int, ids: Bytes, to: int) -> tuple[int, int]:
    """An id must be a whole number, or visible ASCII."""
    if data[at] == QUOTE:
        at, stop = copy_string(data, at, spare, free)
    else:
        start, at, stop = at, after_whole_number(data, at), free
        for place in range(start, at):
            spare[stop], stop = data[place], stop + 1
    if not 0 < stop - free <= MAX_ID:
        return DOUBT, to
    for place in range(free, stop):
        ids[to], to = spare[place], to + 1
        at = at if 0x20 < spare[place] < 0x7F else DOUBT
    ids[to] = _LINE_FEED
    return at, to + 1
