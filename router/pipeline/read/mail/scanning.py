"""Finds the fields of many mails at once. What is not tidy is left to `headers.read_head`."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from router.kernels.arrays import Bytes, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import BLOCK, bytes_equal, eight_bytes, first_bit
from router.kernels.utf8 import append, append_byte, phrase_at, phrases
from router.pipeline.read.binary import HEADER_BLOCK
from router.pipeline.read.encoded import START, STOP
from router.pipeline.read.limits import MAX_BYTES
from router.pipeline.read.mail.headers import FIRST_LINE_BYTES, USED, Head

_CHUNK, _FEWEST = 128, 8  # mails that stay in the processor's cache, and that repay a call
_HEAD_BYTES = 1 << 15
_NAMES = phrases(",".join(f"{name.decode()}:" for name in USED))
_ENVELOPE, _FIVE_BYTES = int.from_bytes(b"From ", "little"), 2**40 - 1
_TAB, _LINE_FEED, _RETURN, _SPACE, _COLON, _TILDE = b"\t\n\r :~"
_IN_NAME = np.array([_SPACE < byte <= _TILDE and byte != _COLON for byte in range(256)])


def scan_heads(raws: Sequence[Any]) -> Iterator[tuple[Head, int] | None]:
    """For each that needs no unwrapping, what `read_head` gives from its first header, or None."""
    for first in range(0, len(raws), _CHUNK):
        starts = [
            raw[:_HEAD_BYTES]
            if type(raw) is bytes and raw[:2].isalpha() and len(raw) <= MAX_BYTES
            else b""
            for raw in raws[first : first + _CHUNK]
        ]
        if (count := len(starts)) < _FEWEST or not any(map(HEADER_BLOCK.match, starts)):
            yield from repeat(None, count)  # so only a stream of mail compiles the kernel
            continue
        data = np.frombuffer(b"\0".join([*starts, bytes(BLOCK)]), np.uint8)
        sizes, bodies = np.fromiter(map(len, starts), np.int64), np.zeros(count, np.int64)
        spans = np.zeros((count, len(USED) + 1, 2), np.int64)  # a first row for all other fields
        out = np.empty(len(data) + len(USED) * count, np.uint8)
        values = iter(out[: _scan(data, sizes, spans, out, bodies)].tobytes().split(b"\0"))
        heads = map(tuple.__new__, repeat(Head), zip(*[values] * len(USED), strict=False))
        yield from [(next(heads), body) if body else None for body in bodies.tolist()]


@kernel
def _scan(data: Bytes, sizes: Longs, spans: Longs, out: Bytes, bodies: Longs) -> int:
    """Copy out each tidy mail's values, with a zero byte after each. Return where they end."""
    start = end = 0
    for mail in range(len(sizes)):
        body = _find_fields(data, start, spans[mail])
        bodies[mail] = body - start if body else 0
        for field in range(1, spans.shape[1] if body else 0):
            end = append(out, end, data, (spans[mail, field, START], spans[mail, field, STOP]))
            end = append_byte(out, end, 0)
        start += sizes[mail] + 1
    return end


@inlined
def _find_fields(data: Bytes, at: int, spans: Longs) -> int:
    """Return where the body starts, or 0 if the mail is not tidy."""
    stop = _line_end(data, at)
    if not data[stop] or stop - at >= FIRST_LINE_BYTES:
        return 0
    if eight_bytes(data, at) & _FIVE_BYTES == _ENVELOPE and _IN_NAME[data[at + 5]]:
        at = stop + 1
    while _IN_NAME[data[at]]:
        field = 1 + phrase_at(data, at, _NAMES)[0]
        while _IN_NAME[data[at]]:
            at += 1
        stop = _value_end(data, at) if data[at] == _COLON else 0
        if not stop:
            return 0
        if not spans[field, STOP]:
            spans[field, START], spans[field, STOP] = at + 1, stop
        at = stop
    at += data[at] == _RETURN
    return at + 1 if data[at] == _LINE_FEED else 0


@inlined
def _value_end(data: Bytes, at: int) -> int:
    """After its last folded line. 0 if it is cut short, or a line has nothing but spaces."""
    while data[at] != _RETURN and data[at] != _LINE_FEED:
        at = line = _line_end(data, at) + 1
        if not data[line - 1]:
            return 0
        while data[at] == _SPACE or data[at] == _TAB:
            at += 1
        if at == line:
            return at
    return 0


@inlined
def _line_end(data: Bytes, at: int) -> int:
    """The next line feed, or the zero byte that follows each mail."""
    while not bytes_equal(data, at, _LINE_FEED) | bytes_equal(data, at, 0):
        at += BLOCK
    return at + int(first_bit(bytes_equal(data, at, _LINE_FEED) | bytes_equal(data, at, 0)))
