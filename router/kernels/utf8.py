"""Text in kernels: UTF-8 in an array, with a spare block after it."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.instructions import BLOCK, bytes_equal, copy_block, first_bit

Span = tuple[int, int]  # a start and a stop
LOWER = np.array(list(bytes(range(256)).lower()), np.uint8)


@inlined
def code_point(data: Bytes, at: int) -> tuple[int, int]:
    """Of the character at `at`, which is not ASCII, and where the next starts. UTF-8 is valid."""
    point = int(data[at])
    size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0x7F >> size
    for following in range(at + 1, at + size):
        point = point << 6 | data[following] & 0x3F
    return point, at + size


@inlined
def append(out: Bytes, end: int, data: Bytes, span: Span) -> int:
    """Copy part of `data` to out[end:], and return the new end. It may spoil a block after it."""
    start, stop = span
    for at in range(0, stop - start, BLOCK):
        copy_block(data, start + at, out, end + at)
    return end + stop - start


@inlined
def append_byte(out: Bytes, end: int, byte: int) -> int:
    out[end] = byte
    return end + 1


@inlined
def matches(data: Bytes, one: int, other: int, size: int) -> int:
    """How many of the first `size` bytes from two places are the same."""
    same = 0
    while same < size and data[one + same] == data[other + same]:
        same += 1
    return same


def phrases(text: str) -> Bytes:
    """From up to 32 with commas: a block of their first bytes, one of their second, and so on."""
    rows = [it.strip().encode() for it in text.split(",")]
    table = np.zeros((1 + max(map(len, rows)), BLOCK), np.uint8)
    for column, row in enumerate(rows):
        table[: len(row), column] = list(row)
    return table.ravel()


@inlined
def phrase_at(data: Bytes, at: int, table: Bytes) -> tuple[int, int]:
    """The number of the longest phrase at `at` and its end, or else -1 and `at`.

    All the phrases are tried at once. ASCII may be in capitals.
    """
    found, size, alive = (-1, at), 0, ~bytes_equal(table, 0, 0)
    while alive:
        alive &= bytes_equal(table, size * BLOCK, LOWER[data[at + size]])
        size += 1
        ended = alive & bytes_equal(table, size * BLOCK, 0)
        if ended:
            found, alive = (int(first_bit(ended)), at + size), alive ^ ended
    return found


@called
def after_phrase(data: Bytes, at: int, table: Bytes) -> int:
    return phrase_at(data, at, table)[1]
