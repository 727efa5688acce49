"""Which opening tags must look alike: those with one name, and the same attributes of style.

A page has hundreds of tags that differ only in a link or a size, and CSS is slow to work out.
"""

import numpy as np
from numpy.typing import NDArray

from router.kernels.compiled import inlined, kernel
from router.pipeline.read.html.tags import ATTRIBUTES_OF_STYLE

_EQUALS, _DOUBLE_QUOTE, _QUOTE, _SLASH = b"=\"'/"
_MULTIPLIER = 0x100000001B3
_SEED = 7
# What the same pattern in `css` takes for a space, and for a letter of a name.
_SPACE = np.array([chr(byte).isspace() for byte in range(256)])
_IN_NAME = ~_SPACE & np.array([byte not in b"=/\"'" for byte in range(256)])
_NAMES = np.array([int.from_bytes(name.encode()) for name in ATTRIBUTES_OF_STYLE])
_LONGEST_NAME = max(map(len, ATTRIBUTES_OF_STYLE))


@kernel
def fingerprint(
    lowered: bytes, starts: NDArray[np.int32], ends: NDArray[np.int32], marks: NDArray[np.int64]
) -> None:
    for tag in range(len(marks)):
        at, end = starts[tag] + 1, ends[tag] - 1
        mark = _SEED
        for index in range(at, end):
            if _SPACE[lowered[index]] or lowered[index] == _SLASH:
                break
            mark = (mark ^ lowered[index]) * _MULTIPLIER
        while at < end:
            if not _IN_NAME[lowered[at]]:
                at += 1
                continue
            start, name = at, 0
            while at < end and _IN_NAME[lowered[at]]:
                name, at = name << 8 | lowered[at], at + 1
            counts = at - start <= _LONGEST_NAME and _is_of_style(name)
            at = _after_value(lowered, at, end)
            if counts:
                mark *= _MULTIPLIER  # parts it from what came before
                for index in range(start, at):
                    mark = (mark ^ lowered[index]) * _MULTIPLIER
        marks[tag] = mark


@inlined
def _is_of_style(name: int) -> bool:
    found = False
    for index in range(len(_NAMES)):
        found |= _NAMES[index] == name
    return found


@inlined
def _after_value(lowered: bytes, name_end: int, end: int) -> int:
    at = _after_space(lowered, name_end, end)
    if at == end or lowered[at] != _EQUALS:
        return name_end
    at = _after_space(lowered, at + 1, end)
    if at < end and lowered[at] in (_DOUBLE_QUOTE, _QUOTE):
        quote, at = lowered[at], at + 1
        while at < end and lowered[at] != quote:
            at += 1
        return min(at + 1, end)
    while at < end and not _SPACE[lowered[at]]:
        at += 1
    return at


@inlined
def _after_space(lowered: bytes, at: int, end: int) -> int:
    while at < end and _SPACE[lowered[at]]:
        at += 1
    return at
